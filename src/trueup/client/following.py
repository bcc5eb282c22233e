"""Reads every partition of a topic, with no consumer group. Not public."""

import heapq
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from trueup.client.errors import Unreachable
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection, close
from trueup.kafka.topics import partition_counts

Bookmarks = Mapping[int, int]
"""The time of the last record read in each partition. Unlike an offset, it is still safe in a recreated topic."""

_BATCH = 1000


class Reader:
    def __init__(self, consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        self._consumer, self._partitions = consumer, partitions

    async def batches(self) -> AsyncIterator[list[Any]]:
        """Records as they come, for ever."""
        while True:
            if batch := await self._fetch(self._partitions, 1000):
                yield batch

    async def backlog(self) -> AsyncIterator[list[Any]]:
        """Records at least up to what is now the end of the topic."""
        ends = await self._consumer.end_offsets(self._partitions)
        while behind := [p for p, end in ends.items() if await self._consumer.position(p) < end]:
            if batch := await self._fetch(behind, 50):
                yield batch

    async def _fetch(self, partitions: list[TopicPartition], wait_ms: int) -> list[Any]:
        fetched = await self._consumer.getmany(*partitions, timeout_ms=wait_ms, max_records=_BATCH)
        return list(heapq.merge(*fetched.values(), key=lambda record: record.timestamp))


async def partition_count(connection: Connection, topic: str) -> int | None:
    with connecting():
        async with connection.admin() as admin:
            return (await partition_counts(admin)).get(topic)


async def require_topic(connection: Connection, topic: str) -> int:
    count = await partition_count(connection, topic)
    if count is None:
        raise connection.no_topic(topic)
    return count


@asynccontextmanager
async def reading(
    connection: Connection, topic: str, bookmarks: Bookmarks | None = None, since: int | None = None
) -> AsyncIterator[Reader]:
    """Read from the start, from a time, or from the bookmarks. The records at a bookmark are read again."""
    partitions = [TopicPartition(topic, number) for number in range(await require_topic(connection, topic))]
    times = {p: bookmarks[p.partition] for p in partitions if bookmarks and p.partition in bookmarks}
    consumer = connection.new_consumer()
    with connecting():
        await connection.start(consumer)
    try:
        consumer.assign(partitions)
        if since is not None:
            ends = await consumer.end_offsets(partitions)
            for partition, found in (
                await consumer.offsets_for_times(dict.fromkeys(partitions, since))
            ).items():
                consumer.seek(partition, ends[partition] if found is None else found.offset)
        if times:
            for partition, found in (await consumer.offsets_for_times(times)).items():
                if found is not None:
                    consumer.seek(partition, found.offset)
        yield Reader(consumer, partitions)
    except KafkaError as error:
        raise Unreachable(f"cannot read {topic} at {connection.brokers}: {error}") from None
    finally:
        await close(consumer)


def bookmarks_after(batch: Iterable[ConsumerRecord]) -> dict[int, int]:
    return {record.partition: record.timestamp for record in batch}


@contextmanager
def connecting() -> Iterator[None]:
    """A connection that cannot be opened is a fault that may pass."""
    try:
        yield
    except TrueupError as error:
        raise Unreachable(str(error)) from None
    except KafkaError as error:
        raise Unreachable(f"cannot reach Kafka: {error}") from None
