"""Tell a worker that is stuck, which a restart may mend, from one that is recovering or waiting for Kafka."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition

from trueup.log.shards import Shard
from trueup.worker.context import Context
from trueup.worker.meters import ShardMeter
from trueup.worker.shards import Shards

log = logging.getLogger(__name__)

State = Literal["starting", "joining", "recovering", "ready", "no_kafka", "stuck", "stopping"]

_LOOK_SECONDS = 1.0
_ANSWER_SECONDS = 5.0


class Verdict(NamedTuple):
    state: State
    why: str


class ShardView(NamedTuple):
    shard: Shard
    role: Literal["owner", "standby"]
    ready: bool
    lag: int | None
    """Offsets between an owner's position and the end of its input, if both are known."""
    meter: ShardMeter


class Health:
    """It watches on the worker's loop. Other threads ask it, and so get an answer while that loop is blocked."""

    def __init__(self, stuck_after: float) -> None:
        self.context: Context | None = None
        self._shards: Shards | None = None
        self._stuck_after = stuck_after
        self._ends: dict[Shard, int] = {}
        self._turned_at = self._assigned_at = time.monotonic()
        self._answering_since: float | None = None
        self._idle_at: dict[Shard, float] = {}
        self._asked = self._stopping = False

    @contextmanager
    def watching(self, context: Context, shards: Shards) -> Iterator[None]:
        self._turned_at = time.monotonic()
        self.context, self._shards = context, shards
        tasks = [asyncio.create_task(job) for job in (self._beat(), self._watch_kafka(context, shards))]
        try:
            yield
        finally:
            self._stopping = True
            for task in tasks:
                task.cancel()

    async def _beat(self) -> None:
        while True:
            self._turned_at = time.monotonic()
            await asyncio.sleep(_LOOK_SECONDS / 2)

    async def _watch_kafka(self, context: Context, shards: Shards) -> None:
        """Over a connection of its own, since the worker's consumer may be the part that is stuck."""
        # Not `while True`: aiokafka can swallow a cancellation.
        while not self._stopping:
            try:
                async with context.connection.consumer() as consumer:
                    while not self._stopping:
                        await self._look(context, shards, consumer)
                        await asyncio.sleep(_LOOK_SECONDS)
            except Exception as error:  # Whatever it is, the next look may succeed.
                log.debug("Kafka did not say where the partitions end: %r", error)
            self._asked, self._answering_since, self._ends = True, None, {}
            await asyncio.sleep(_LOOK_SECONDS)

    async def _look(self, context: Context, shards: Shards, consumer: AIOKafkaConsumer) -> None:
        owned = [shard for shard, replica in shards.replicas.items() if replica.role == "owner"]
        sources = {
            TopicPartition(context.source(shard.stage), shard.partition): shard
            for shard in owned or [Shard("cluster", 0)]
        }
        # Taken before the committed ends, so that a partition that merely grows has nothing hidden.
        log_ends = {shard: context.meters.shards[shard].uncommitted_end for shard in owned}
        async with asyncio.timeout(_ANSWER_SECONDS):
            ends = await consumer.end_offsets(list(sources))
        now = time.monotonic()
        self._ends = {sources[partition]: end for partition, end in ends.items()}
        for shard, end in log_ends.items():
            context.meters.shards[shard].hidden = max(0, end - self._ends[shard])
        self._asked, self._answering_since = True, self._answering_since or now
        if shards.assigned:
            self._assigned_at = now
        for view in self.views():
            if not _has_work(view):
                self._idle_at[view.shard] = now

    def views(self) -> list[ShardView]:
        if self.context is None or self._shards is None:
            return []
        views = []
        for shard, replica in sorted(self._shards.replicas.copy().items()):
            meter = self.context.meters.shards[shard]
            end, position = self._ends.get(shard), meter.position
            lag = None if end is None or position is None else max(0, end - position)
            if replica.role == "owner":
                views.append(ShardView(shard, "owner", replica.ready, lag, meter))
            else:
                views.append(ShardView(shard, "standby", meter.restored, None, meter))
        return views

    def verdict(self) -> Verdict:
        now, answering_since = time.monotonic(), self._answering_since
        if self._stopping:
            return Verdict("stopping", "it is leaving the group")
        if self._shards is not None and now - self._turned_at > self._stuck_after:
            return Verdict("stuck", f"its event loop has not run for {now - self._turned_at:.0f} s")
        if self._shards is None or not self._asked:
            return Verdict("starting", "it is connecting to Kafka")
        if answering_since is None:
            return Verdict("no_kafka", "Kafka does not answer for its partitions")
        # Only time in which Kafka answered counts against the worker.
        if not self._shards.assigned:
            if (waited := now - max(self._assigned_at, answering_since)) > self._stuck_after:
                return Verdict("stuck", f"it has waited {waited:.0f} s for its partitions")
            return Verdict("joining", "the group is sharing out the partitions")
        views = self.views()
        for view in filter(_has_work, views):
            still = now - max(view.meter.moved_at, self._idle_at.get(view.shard, 0), answering_since)
            if still > self._stuck_after:
                return Verdict("stuck", f"{view.shard} has work and has not moved for {still:.0f} s")
        if behind := [str(view.shard) for view in views if not view.ready]:
            return Verdict("recovering", f"it is restoring or taking over {' '.join(behind)}")
        return Verdict("ready", f"it owns {sum(view.role == 'owner' for view in views)} shards")


def _has_work(view: ShardView) -> bool:
    if view.role == "standby":
        return not view.ready or bool(view.meter.changelog_lag)
    return not view.ready or view.lag != 0
