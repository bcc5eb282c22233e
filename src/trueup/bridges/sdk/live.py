"""The public kit for bridges: what reaches a running system."""

from trueup.bridges.sdk.http import json_lines, reaching
from trueup.bridges.sdk.programs import ProgramFailed, run_program
from trueup.bridges.sdk.sharing import Journal, SharedSystem
from trueup.bridges.sdk.system import ClusterIdentity, Gap, ListAgain, Plan, Sink, System
from trueup.bridges.sdk.topics import KafkaCluster, TopicReader
from trueup.client import Refused
from trueup.client.service import first_to_end
from trueup.files import read_text
from trueup.kafka.letters import DeadLetter

__all__ = [
    "ClusterIdentity",
    "DeadLetter",
    "Gap",
    "Journal",
    "KafkaCluster",
    "ListAgain",
    "Plan",
    "ProgramFailed",
    "Refused",
    "SharedSystem",
    "Sink",
    "System",
    "TopicReader",
    "first_to_end",
    "json_lines",
    "reaching",
    "read_text",
    "run_program",
]
