"""The rules, as two pure stages: no I/O, no clock and no randomness. The output is a function of the log."""

from trueup.core.engine.cluster_stage import ClusterStage
from trueup.core.engine.job_stage import JobStage
from trueup.core.engine.pipeline import MemoryShard, Pipeline, open_stage
from trueup.core.engine.records import Effects, Forward, Health, Layout, Record
from trueup.core.engine.stage import Stage
from trueup.core.state.codec import FORMAT_VERSION, INDEX_VERSION, READABLE_FORMATS
from trueup.core.state.store import Changes, MemoryStore, Store, StoreError
from trueup.core.state.table import Table, index_afresh, reindex

__all__ = [
    "FORMAT_VERSION",
    "INDEX_VERSION",
    "READABLE_FORMATS",
    "Changes",
    "ClusterStage",
    "Effects",
    "Forward",
    "Health",
    "JobStage",
    "Layout",
    "MemoryShard",
    "MemoryStore",
    "Pipeline",
    "Record",
    "Stage",
    "Store",
    "StoreError",
    "Table",
    "index_afresh",
    "open_stage",
    "reindex",
]
