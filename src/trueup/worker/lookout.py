"""Look ahead of the shards: at where their partitions end, and for the controls that have yet to reach them."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from aiokafka import AIOKafkaConsumer, TopicPartition

from trueup.kafka.aiokafka_patches import AS_PARSED
from trueup.kafka.topics import journal_has_grown
from trueup.log.reading import read_control
from trueup.log.shards import CLUSTER, Shard
from trueup.messages.controls import Control
from trueup.messages.times import from_millis
from trueup.worker.asking import Asker
from trueup.worker.context import Context
from trueup.worker.faust.overrides import count_partitions

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_LOOKS_KEPT_SECONDS = 10
_COMPLAINT_SECONDS = 5
_SCAN_RECORDS = 5000
# No record comes to tell of the transaction markers at a partition's end.
_SCAN_WAIT_MS = 5


@dataclass
class Subscription:
    """What the lookout has found for one shard."""

    next_offset: int | None
    """From where on the cluster topic has yet to be searched; None if the shard takes no controls."""
    controls: list[tuple[int, Control]] = field(default_factory=list)
    """Each with its offset, and with the broker's time as its `time`."""
    looked_at: float = -math.inf
    """All that Kafka had acknowledged at this time has been seen."""
    cluster_end: int = 0


class Lookout:
    """It reads uncommitted records, so that no producer's open transaction can hide a pause behind it."""

    def __init__(self, context: Context) -> None:
        self.cluster_end = 0
        self._context = context
        self._broker_ahead = 0.0
        self._cluster = self._source(CLUSTER)
        consumer = partial(context.connection.consumer, isolation_level="read_uncommitted", **AS_PARSED)
        # Two clients, since a broker answers a connection's requests in order, and a fetch waits for records.
        self._ends, self._records = Asker(consumer), Asker(consumer)
        self._subscriptions: dict[Shard, Subscription] = {}
        self._looks: deque[tuple[float, dict[TopicPartition, int]]] = deque()
        self._wanted, self._looked = asyncio.Event(), asyncio.Event()

    @contextmanager
    def subscribe(self, shard: Shard, next_offset: int | None) -> Iterator[Subscription]:
        subscription = self._subscriptions[shard] = Subscription(next_offset)
        try:
            yield subscription
        finally:
            del self._subscriptions[shard]

    async def look_since(self, shard: Shard, since: float) -> None:
        """Wait, however long it takes, until all that Kafka had acknowledged at that time has been seen."""
        subscription, complained = self._subscriptions[shard], False
        while subscription.looked_at < since:
            self._wanted.set()
            try:
                async with asyncio.timeout(_COMPLAINT_SECONDS):
                    await self._looked.wait()
            except TimeoutError:
                if not complained:
                    log.warning("%s: waiting to see whether %s holds a pause", shard, self._cluster.topic)
                complained = True

    def broker_time(self) -> int:
        """In Unix milliseconds. If this machine's clock is wrong, it errs towards later, which begins a pause early."""
        return round(1000 * (time.time() + self._broker_ahead))

    def is_recent(self, shard: Shard, offset: int, seconds: float) -> bool:
        """Whether that offset of the shard's input is known to have been written in the last so many seconds.

        It compares offsets, so the broker's clock need not agree with this one.
        """
        source, since = self._source(shard), time.monotonic() - seconds
        recent = takewhile(lambda look: look[0] >= since, reversed(self._looks))
        return any(ends.get(source, math.inf) <= offset for _, ends in recent)

    async def run(self) -> None:
        try:
            while True:
                self._wanted.clear()
                await self._look()
                self._looked.set()
                self._looked = asyncio.Event()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_SECONDS):
                        await self._wanted.wait()
        finally:
            await asyncio.gather(self._ends.aclose(), self._records.aclose())

    async def _look(self) -> None:
        began, served = time.monotonic(), dict(self._subscriptions)
        searching = [each for each in served.values() if each.next_offset is not None]
        sources = list({self._cluster, *map(self._source, served)})
        ends, partitions = await self._ends.ask(partial(self._ask_for_ends, sources))
        if partitions > self._context.layout.partitions:
            # A sync must not take effect while some of the records before it lie where no shard reads.
            raise journal_has_grown(
                self._context.source("events"), partitions, self._context.layout.partitions
            )
        self._looks.append((began, ends))
        for shard in served:
            self._context.meters.shards[shard].uncommitted_end = ends[self._source(shard)]
        while self._looks[0][0] < began - _LOOKS_KEPT_SECONDS:
            self._looks.popleft()
        end = self.cluster_end = ends[self._cluster]
        while (start := min((each.next_offset or 0 for each in searching), default=end)) < end:
            if await self._records.ask(partial(self._search, searching, start)) < start:
                # The topic was made anew in the meantime, so this end may never come.
                return
            if time.monotonic() - began > _COMPLAINT_SECONDS:
                # The shards wait for this long search, and a restart would only begin it again.
                for shard in served:
                    self._context.meters.shards[shard].moved_at = time.monotonic()
            await asyncio.sleep(0)
        for each in served.values():
            # A topic that has shrunk is another one, which was not searched from its start.
            if end >= each.cluster_end:
                each.looked_at, each.cluster_end = began, end

    async def _search(self, searching: list[Subscription], start: int, consumer: AIOKafkaConsumer) -> int:
        """Returns the offset that it has reached."""
        if not consumer.assignment():
            consumer.assign([self._cluster])
            consumer.seek(self._cluster, start)
        elif await consumer.position(self._cluster) != start:
            consumer.seek(self._cluster, start)
        fetched, reached = {}, start
        while reached == start:
            fetched = await consumer.getmany(timeout_ms=_SCAN_WAIT_MS, max_records=_SCAN_RECORDS)
            reached = await consumer.position(self._cluster)
        if records := fetched.get(self._cluster, ()):
            self._broker_ahead = max(0.0, records[-1].timestamp / 1000 - time.time())
        found = [
            (record.offset, control.model_copy(update={"time": from_millis(record.timestamp)}))
            for record in records
            if (control := read_control(record.value, record.headers))
        ]
        for each in searching:
            searched = each.next_offset or 0
            each.controls += [(offset, control) for offset, control in found if offset >= searched]
            each.next_offset = max(searched, reached)
        return reached

    async def _ask_for_ends(
        self, sources: list[TopicPartition], consumer: AIOKafkaConsumer
    ) -> tuple[dict[TopicPartition, int], int]:
        """And how many partitions the journal has. One question, since a new client knows no partition's leader."""
        ends = await consumer.end_offsets(sources)
        return ends, await count_partitions(consumer, self._context.source("events"), self._cluster)

    def _source(self, shard: Shard) -> TopicPartition:
        return TopicPartition(self._context.source(shard.stage), shard.partition)
