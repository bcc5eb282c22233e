"""An operator's connection: trueup's partitions, and reading them. It joins no group."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from trueup.core import Layout
from trueup.errors import TrueupError
from trueup.kafka.aiokafka_patches import ASKS_SOON
from trueup.kafka.connection import Connection
from trueup.kafka.partitioning import job_partitioner
from trueup.log.shards import CLUSTER, Shard

Offsets = dict[TopicPartition, int]
Batches = dict[TopicPartition, list[ConsumerRecord]]

_ANSWER_SECONDS = 10
_SILENCE_SECONDS = 30
_BATCH = 5000


@asynccontextmanager
async def open_link(connection: Connection) -> AsyncIterator["Link"]:
    """Any failure of Kafka within the block comes out as a TrueupError."""
    try:
        async with connection.admin() as admin, connection.consumer(**ASKS_SOON) as consumer:
            # Asking for a topic by name would make a default broker create it. One that lacks a leader still
            # counts: a pause must go out while part of Kafka is down.
            counts = {each["topic"]: len(each["partitions"]) for each in await admin.describe_topics()}
            yield Link(connection, admin, consumer, counts)
    except (KafkaError, TimeoutError) as error:
        cause = "no answer" if isinstance(error, TimeoutError) else error
        raise TrueupError(f"cannot use Kafka at {connection.brokers}: {cause}") from None


class Link:
    def __init__(
        self,
        connection: Connection,
        admin: AIOKafkaAdminClient,
        consumer: AIOKafkaConsumer,
        counts: Mapping[str, int],
    ) -> None:
        self.connection, self.admin, self.topics = connection, admin, connection.topics
        self._consumer, self._counts = consumer, counts
        self.require(self.topics.cluster, self.topics.events)
        partitions = counts[self.topics.events]
        self.layout = Layout(partitions, job_partitioner(partitions))
        self.shards = [CLUSTER, *(Shard("events", number) for number in range(partitions))]

    def has(self, topic: str) -> bool:
        return bool(self._counts.get(topic))

    def require(self, *topics: str) -> None:
        for topic in topics:
            if not self.has(topic):
                raise TrueupError(
                    f"no topic {topic} at {self.connection.brokers}, or no right to read it: "
                    "`trueup run` creates it"
                )

    def source(self, shard: Shard) -> TopicPartition:
        return TopicPartition(getattr(self.topics, shard.stage), shard.partition)

    def changelog(self, shard: Shard) -> TopicPartition:
        return TopicPartition(getattr(self.topics, f"{shard.stage}_changelog"), shard.partition)

    def shard_of(self, job: str) -> Shard:
        return Shard("events", self.layout.partition_of(job))

    async def starts(self, partitions: Iterable[TopicPartition]) -> Offsets:
        async with asyncio.timeout(_ANSWER_SECONDS):
            return dict(await self._consumer.beginning_offsets(self._existing(partitions)))

    async def ends(self, partitions: Iterable[TopicPartition]) -> Offsets:
        """Where what is committed ends."""
        async with asyncio.timeout(_ANSWER_SECONDS):
            return dict(await self._consumer.end_offsets(self._existing(partitions)))

    async def long_hidden(self, ends: Offsets, seconds: float) -> list[TopicPartition]:
        """Those partitions whose committed end is where a transaction has been open for that long."""
        async with (
            self.connection.consumer(isolation_level="read_uncommitted") as consumer,
            asyncio.timeout(_ANSWER_SECONDS),
        ):
            log_ends = await consumer.end_offsets(list(ends))
            recent = await consumer.offsets_for_times(
                dict.fromkeys(ends, round(1000 * (time.time() - seconds)))
            )
        return [
            each
            for each, end in ends.items()
            if end < (recent[each].offset if recent[each] else log_ends[each])
        ]

    async def offset_at(self, partition: TopicPartition, moment: int) -> int | None:
        async with asyncio.timeout(_ANSWER_SECONDS):
            found = (await self._consumer.offsets_for_times({partition: moment}))[partition]
        return None if found is None else int(found.offset)

    @asynccontextmanager
    async def tail(self, starts: Offsets, wait_ms: int = 20, **options: Any) -> AsyncIterator["Tail"]:
        options |= {"auto_offset_reset": "none", "fetch_max_wait_ms": wait_ms}
        async with self.connection.consumer(**options) as consumer:
            consumer.assign(list(starts))
            for partition, start in starts.items():
                consumer.seek(partition, start)
            yield Tail(consumer)

    async def read(
        self, partition: TopicPartition, start: int = 0, end: int | None = None
    ) -> AsyncIterator[list[ConsumerRecord]]:
        """What one partition still holds from `start` up to `end`, or else to where it ends now."""
        start = max(start, (await self.starts([partition]))[partition])
        last = (await self.ends([partition]))[partition]
        end = last if end is None else min(end, last)
        if start < end:
            async with self.tail({partition: start}) as tail:
                async for batches in tail.until({partition: end}):
                    yield [record for record in batches.get(partition, ()) if record.offset < end]

    def _existing(self, partitions: Iterable[TopicPartition]) -> list[TopicPartition]:
        listed = list(partitions)
        self.require(*(each.topic for each in listed))
        return listed


class Tail:
    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer

    async def poll(self, wait_ms: int = 20) -> Batches:
        batches: Batches = await self._consumer.getmany(timeout_ms=wait_ms, max_records=_BATCH)
        return batches

    async def position(self, partition: TopicPartition) -> int:
        return int(await self._consumer.position(partition))

    async def left(self, ends: Offsets) -> int:
        """How many offsets lie between here and those ends."""
        return sum([max(0, end - await self._consumer.position(each)) for each, end in ends.items()])

    async def until(self, ends: Offsets) -> AsyncIterator[Batches]:
        """Records at least up to these ends."""
        left, moved_at = await self.left(ends), time.monotonic()
        while left:
            yield await self.poll()
            before, left = left, await self.left(ends)
            if left < before:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > _SILENCE_SECONDS:
                raise TimeoutError

    async def keep_within(self, partition: TopicPartition, records: int) -> None:
        """Skip ahead, if the partition is written faster than it is read."""
        end = self._consumer.last_stable_offset(partition)
        if end is not None and end - await self._consumer.position(partition) > 2 * records:
            self._consumer.seek(partition, end - records)
