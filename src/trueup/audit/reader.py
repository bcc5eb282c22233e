"""Reads partitions from blocking code. It joins no group and writes nothing."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from trueup.audit.evidence import Raw
from trueup.errors import TrueupError
from trueup.kafka.aiokafka_patches import AS_PARSED, ASKS_SOON
from trueup.kafka.connection import Connection, close
from trueup.kafka.topics import partition_counts

T = TypeVar("T")
Offsets = dict[TopicPartition, int]

# Kafka aborts a dead worker's transaction after a minute, and looks for such every ten seconds.
_TRANSACTION_SECONDS = 90
_PATIENT_SECONDS = 3
_SILENCE_SECONDS = 60
_BATCH = 5000
_FIRST_LOOK_BACK = 64
_COMMITTED, UNCOMMITTED = "read_committed", "read_uncommitted"


@contextmanager
def open_reader(
    connection: Connection, notify: Callable[[str], None] = lambda _: None
) -> Iterator["PartitionReader"]:
    """Call it from a thread that has no running event loop. `notify` hears of long waits."""

    async def start(isolation: str) -> AIOKafkaConsumer:
        consumer = connection.new_consumer(
            isolation_level=isolation, auto_offset_reset="none", fetch_max_wait_ms=5, **AS_PARSED, **ASKS_SOON
        )
        consumers.append(consumer)
        await connection.start(consumer)
        return consumer

    consumers: list[AIOKafkaConsumer] = []
    with asyncio.Runner() as runner:
        try:
            yield PartitionReader(connection, runner, lambda isolation: runner.run(start(isolation)), notify)
        finally:
            for consumer in consumers:
                runner.run(close(consumer))


class PartitionReader:
    def __init__(
        self,
        connection: Connection,
        runner: asyncio.Runner,
        start_consumer: Callable[[str], AIOKafkaConsumer],
        notify: Callable[[str], None],
    ) -> None:
        self.connection = connection
        self._runner = runner
        self._start_consumer = start_consumer
        self._consumers = {isolation: start_consumer(isolation) for isolation in (_COMMITTED, UNCOMMITTED)}
        self._notify = notify

    def partition_counts(self) -> dict[str, int]:
        async def ask() -> dict[str, int]:
            async with self.connection.admin() as admin:
                return await partition_counts(admin)

        return self._run(ask())

    def retention(self, topic: str) -> int | None:
        """The topic's `retention.ms`, if these rights allow asking."""

        async def ask() -> int | None:
            async with self.connection.admin() as admin:
                with suppress(KafkaError):
                    [answer] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
                    entries = answer.resources[0][4]
                    return next((int(entry[1]) for entry in entries if entry[0] == "retention.ms"), None)
            return None

        return self._run(ask())

    def starts(self, partitions: Sequence[TopicPartition]) -> Offsets:
        return dict(self._run(self._consumers[_COMMITTED].beginning_offsets(partitions)))

    def committed_ends(self, partitions: Sequence[TopicPartition]) -> Offsets:
        """Where the first open transaction begins, or else the end."""
        return dict(self._run(self._consumers[_COMMITTED].end_offsets(partitions)))

    def ends(self, partitions: Sequence[TopicPartition], *, patient: bool = True) -> Offsets:
        """Where the partitions end now. It returns once every transaction that began below that has ended.

        Unless it is `patient`, it also returns after a few seconds.
        """
        ends: Offsets = self._run(self._consumers[UNCOMMITTED].end_offsets(partitions))
        began, told = time.monotonic(), False
        while blocked := [each for each, end in self.committed_ends(partitions).items() if end < ends[each]]:
            waited, place = time.monotonic() - began, _place(blocked[0])
            if waited > _PATIENT_SECONDS and not patient:
                break
            if waited > _TRANSACTION_SECONDS:
                raise TrueupError(
                    f"a transaction has been open on {place} for {waited:.0f} s, and hides its end"
                )
            if waited > _PATIENT_SECONDS and not told:
                told = True
                self._notify(f"Waiting for an open transaction on {place}; a dead worker's ends in a minute")
            self._run(asyncio.sleep(0.02))
        return ends

    def offsets_at(self, partitions: Sequence[TopicPartition], moment: int) -> Offsets:
        """The first record at or after that time, for the partitions that have one."""
        found = self._run(
            self._consumers[_COMMITTED].offsets_for_times(dict.fromkeys(partitions, max(moment, 0)))
        )
        return {partition: place.offset for partition, place in found.items() if place is not None}

    def read(
        self, partition: TopicPartition, start: int, end: int, isolation: str = _COMMITTED
    ) -> Iterator[Raw]:
        """The records from `start` up to `end`. Read one stretch at a time."""

        async def seek(position: int) -> None:
            self._consumers[isolation].assign([partition])
            self._consumers[isolation].seek(partition, position)

        async def fetch(position: int) -> tuple[list[Any], int] | None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SILENCE_SECONDS):
                    while True:
                        fetched = await self._consumers[isolation].getmany(
                            partition, timeout_ms=10, max_records=_BATCH
                        )
                        if (reached := await self._consumers[isolation].position(partition)) > position:
                            return fetched.get(partition, []), reached
            return None

        def fetch_anew(position: int) -> tuple[list[Any], int]:
            """aiokafka hides a failure of its fetching task, and hours of replay may hang on this read."""
            silence = f"nothing came for {_SILENCE_SECONDS} s at offset {position} of {_place(partition)}"
            self._notify(f"Connecting again: {silence}")
            self._run(close(self._consumers[isolation]))
            self._consumers[isolation] = self._start_consumer(isolation)
            self._run(seek(position))
            if batch := self._run(fetch(position)):
                return batch
            raise TrueupError(f"cannot read from Kafka at {self.connection.brokers}: twice, {silence}")

        if start < end:
            self._run(seek(start))
        while start < end:
            records, start = self._run(fetch(start)) or fetch_anew(start)
            for record in records:
                if record.offset < end:
                    yield Raw(record.offset, record.timestamp, record.key, record.value, record.headers)

    def last(
        self, partition: TopicPartition, start: int, end: int, wanted: Callable[[Raw], bool]
    ) -> Raw | None:
        """The last such record from `start` up to `end`."""
        found, span = None, _FIRST_LOOK_BACK
        while found is None and start < end:
            low = max(start, end - span)
            for raw in self.read(partition, low, end):
                found = raw if wanted(raw) else found
            end, span = low, span * 4
        return found

    def _run(self, request: Coroutine[Any, Any, T]) -> T:
        try:
            return self._runner.run(request)
        except OffsetOutOfRangeError as error:
            place = _place(next(iter(error.args[0])))
            raise TrueupError(
                f"retention removed records of {place} before they were read: run it again"
            ) from None
        except (KafkaError, TimeoutError) as error:
            raise TrueupError(f"cannot read from Kafka at {self.connection.brokers}: {error!r}") from None


def _place(partition: TopicPartition) -> str:
    return f"partition {partition.partition} of {partition.topic}"
