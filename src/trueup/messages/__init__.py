"""The messages of trueup's contract, as pydantic models."""

from trueup.messages.codec import encode
from trueup.messages.events import (
    Ack,
    Event,
    Group,
    Heartbeat,
    Intent,
    Inventory,
    InventoryEntry,
    Job,
    Node,
    NoticeEvent,
    Pause,
    Policy,
    Reset,
    Start,
    Status,
    Sync,
    Tick,
)
from trueup.messages.outputs import Cause, Command, Finding
from trueup.messages.settings import JobSettings
from trueup.messages.text import printable

__all__ = [
    "Ack",
    "Cause",
    "Command",
    "Event",
    "Finding",
    "Group",
    "Heartbeat",
    "Intent",
    "Inventory",
    "InventoryEntry",
    "Job",
    "JobSettings",
    "Node",
    "NoticeEvent",
    "Pause",
    "Policy",
    "Reset",
    "Start",
    "Status",
    "Sync",
    "Tick",
    "encode",
    "printable",
]
