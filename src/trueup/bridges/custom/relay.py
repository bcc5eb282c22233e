"""Passes this copy's share of some topics on to the journal, and commits each offset only after that."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.structs import OffsetAndMetadata

from trueup.bridges.custom.backlog import Backlog
from trueup.bridges.custom.events import is_momentary, next_seq
from trueup.bridges.custom.progress import Progress
from trueup.bridges.custom.topics import Topics
from trueup.bridges.sdk import counted
from trueup.bridges.sdk.live import DeadLetter, Journal
from trueup.messages import Event, printable

log = logging.getLogger(__name__)

_BATCH = 4000
# After each of these, the committed offsets say where to go on.
_INTERRUPTIONS = (
    errors.CommitFailedError,
    errors.IllegalStateError,
    errors.NoOffsetForPartitionError,
    errors.OffsetOutOfRangeError,
)

Prepare = Callable[[list[Event]], list[Event]]


def now_millis() -> int:
    return time.time_ns() // 1_000_000


class _Turns(ConsumerRebalanceListener):  # type: ignore[misc]
    """A rebalance waits for the batch in hand, so that no other copy sends it again."""

    def __init__(self) -> None:
        self.busy = asyncio.Lock()
        self.current: object | None = None

    async def on_partitions_revoked(self, revoked: object) -> None:
        async with self.busy:
            self.current = None

    async def on_partitions_assigned(self, assigned: object) -> None:
        self.current = object()


async def relay(topics: Topics, max_age: float, journal: Journal, prepare: Prepare) -> None:
    """It ends only by raising `Gap`, or the journal's `Unreachable`."""
    options = {"auto_offset_reset": "none", "session_timeout_ms": 10_000, "heartbeat_interval_ms": 1000}
    async with (
        topics.kafka.admin() as admin,
        topics.kafka.consumer(group_id=topics.group, fetch_max_wait_ms=200, **options) as consumer,
    ):
        await topics.partitions(admin)
        turns, turn, share = _Turns(), None, None
        consumer.subscribe(list(topics.sources), listener=turns)
        while True:
            try:
                if turns.current is not turn:
                    turn, share = turns.current, None
                if turn is not None and share is None:
                    share = _Share(topics, consumer, round(max_age * 1000), journal, prepare)
                    await share.take_up(admin)
                batches = await consumer.getmany(timeout_ms=200, max_records=_BATCH)
                async with turns.busy:
                    if share is not None and turns.current is turn:
                        await share.pass_on(batches)
            except _INTERRUPTIONS:
                share = None
                await asyncio.sleep(0.1)


class _Share:
    """The partitions of one assignment."""

    def __init__(
        self, topics: Topics, consumer: AIOKafkaConsumer, max_age: int, journal: Journal, prepare: Prepare
    ) -> None:
        self._topics, self._consumer, self._journal, self._prepare = topics, consumer, journal, prepare
        self._max_age = max_age
        self._progress: dict[TopicPartition, Progress] = {}
        self._read_before: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._ends: dict[TopicPartition, int] = {}
        self._backlog: Backlog | None = Backlog(now_millis() - max_age)
        self._too_old = 0

    async def take_up(self, admin: AIOKafkaAdminClient) -> None:
        if not (partitions := sorted(self._consumer.assignment())):
            return
        committed = await admin.list_consumer_group_offsets(self._topics.group, partitions=partitions)
        firsts = await self._consumer.beginning_offsets(partitions)
        self._ends = await self._consumer.end_offsets(partitions)
        for each in partitions:
            offset, metadata = committed.get(each, (-1, ""))
            self._progress[each] = Progress.read(metadata)
            self._read_before[each] = min(offset, self._ends[each])
            start = firsts[each] if offset < 0 else self._resume(each, offset, firsts[each])
            if each not in self._consumer.assignment():
                raise errors.IllegalStateError
            self._consumer.seek(each, start)
        log.info("Reading %s of %s", counted(len(partitions), "partition"), self._topics)

    def _resume(self, partition: TopicPartition, offset: int, first: int) -> int:
        progress, skipped = self._progress[partition], self._topics.skipped(partition)
        if progress.failed and progress.failed.last > skipped:
            offset, progress.seq = progress.failed.first, progress.failed.seq_before
        progress.failed = None
        start = min(max(offset, first), self._ends[partition])
        if start != offset:
            log.warning("Kafka has deleted unread records of %s, partition %d", *partition)
            if self._topics.has_scheduler(partition.topic):
                progress.lost = max(offset, start - 1)
        if progress.lost is not None and progress.lost <= skipped:
            progress.lost = None
        return start

    async def pass_on(self, batches: Mapping[TopicPartition, list[ConsumerRecord]]) -> None:
        events: list[Event] = []
        letters: list[DeadLetter] = []
        for partition in sorted(batches, key=lambda each: not self._topics.has_scheduler(each.topic)):
            await self._translate(partition, batches[partition], events, letters)
        positions = {each: await self._consumer.position(each) for each in self._progress}
        if self._backlog is not None and all(positions[each] >= end for each, end in self._ends.items()):
            events, self._backlog = self._backlog.events(now_millis() - self._max_age), None
            if self._too_old:
                log.info(
                    "Left out %s older than max_age", counted(self._too_old, "heartbeat or inventory record")
                )
        if letters:
            cause = printable(letters[0].cause)
            log.warning("%s of %s, such as: %s", counted(len(letters), "dead letter"), self._topics, cause)
            await self._journal.dead_letters(letters)
        if self._backlog is None:
            await self._journal.publish(self._prepare(events))
            await self._commit(positions)

    async def _translate(
        self, partition: TopicPartition, records: list[Any], events: list[Event], letters: list[DeadLetter]
    ) -> None:
        progress, backlog, now = self._progress[partition], self._backlog, now_millis()
        read_before, skipped = self._read_before[partition], self._topics.skipped(partition)
        for raw in records:
            time, seq_before = raw.timestamp if raw.timestamp and raw.timestamp > 0 else now, progress.seq
            progress.seq = next_seq(seq_before, raw.timestamp or 0)
            for source, decoder in self._topics.sources[partition.topic]:
                # Only the scheduler's failures are tried again.
                if raw.offset < read_before and not source.is_scheduler:
                    continue
                _, made = await decoder.events(raw, progress.seq)
                if made.missed and source.is_scheduler and raw.offset > skipped:
                    progress.fail(raw.offset, seq_before)
                if made.cause and raw.offset >= read_before:
                    kept = (raw.key, raw.value, raw.headers) if source.keep_failed else (None, None, ())
                    letters.append(DeadLetter(raw.topic, raw.partition, raw.offset, made.cause, *kept))
                for event in made.events:
                    if now - time > self._max_age and is_momentary(event):
                        self._too_old += 1
                        if raw.offset >= self._ends[partition]:
                            # The node may be well, and only its clock wrong, so its silence must confirm nothing.
                            progress.late = now
                    elif backlog is None:
                        events.append(event)
                    else:
                        backlog.add(time, event)

    async def _commit(self, positions: dict[TopicPartition, int]) -> None:
        moved = {
            each: OffsetAndMetadata(offset, self._progress[each].model_dump_json(exclude_none=True))
            for each, offset in positions.items()
            if offset != self._committed.get(each)
        }
        if moved:
            await self._consumer.commit(moved)
            self._committed = positions
