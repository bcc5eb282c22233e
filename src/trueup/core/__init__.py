"""The rules, as two pure folds: no I/O, no clock and no randomness. The output is a function of the log."""

from trueup.core.engine.cluster_stage import ClusterStage
from trueup.core.engine.job_stage import JobStage
from trueup.core.engine.pipeline import Pipeline
from trueup.core.engine.records import Effects, Forward, Layout, Record
from trueup.core.engine.stage import RULES_VERSION, Stage
from trueup.core.state.codec import FORMAT_VERSION
from trueup.core.state.store import Changes, MemoryStore, Store
from trueup.core.state.table import Table, index_afresh, reindex

__all__ = [
    "FORMAT_VERSION",
    "RULES_VERSION",
    "Changes",
    "ClusterStage",
    "Effects",
    "Forward",
    "JobStage",
    "Layout",
    "MemoryStore",
    "Pipeline",
    "Record",
    "Stage",
    "Store",
    "Table",
    "index_afresh",
    "reindex",
]
