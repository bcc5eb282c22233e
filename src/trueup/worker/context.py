"""What every part of one worker shares."""

import asyncio
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trueup.core import Layout
from trueup.kafka.connection import Connection
from trueup.kafka.topics import Topics
from trueup.log.shards import Shard
from trueup.messages.events import Enforce, InputTopic, Policy
from trueup.messages.versions import NEWEST_RULES
from trueup.worker.meters import Meters


@dataclass(frozen=True)
class WorkerOptions:
    data_dir: Path
    partitions: int | None
    replication: int | None
    standbys: int
    session_timeout: float
    cache_mb: int
    metrics: str = "off"
    stuck_after: float = 120
    rules: int = NEWEST_RULES
    """The newest version that this worker lets its group switch to."""
    accept_data_loss: bool = False
    opening: tuple[Policy | Enforce, ...] = ()
    """What a new prefix begins under."""


@dataclass(frozen=True)
class Context:
    connection: Connection
    options: WorkerOptions
    topics: Topics
    layout: Layout

    @cached_property
    def meters(self) -> Meters:
        return Meters()

    @cached_property
    def turn(self) -> asyncio.Lock:
        """Shards with much to do take it in turn. Each then finds its rows in the CPU's cache."""
        return asyncio.Lock()

    @property
    def group(self) -> str:
        return self.connection.prefix

    @property
    def shards(self) -> list[Shard]:
        return [Shard("cluster", 0), *(Shard("events", number) for number in range(self.layout.partitions))]

    def source(self, stage: InputTopic) -> str:
        names = self.connection.topics
        return names.events if stage == "events" else names.cluster

    def changelog(self, stage: InputTopic) -> str:
        names = self.connection.topics
        return names.events_changelog if stage == "events" else names.cluster_changelog
