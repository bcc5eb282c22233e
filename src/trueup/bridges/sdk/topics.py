"""Helpers for a system that publishes its records to Kafka."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from trueup.bridges.sdk.records import Fields
from trueup.bridges.sdk.system import ClusterIdentity, Gap
from trueup.errors import TrueupError
from trueup.files import read_text
from trueup.kafka.connection import Connection
from trueup.kafka.properties import parse_properties
from trueup.kafka.topics import partition_counts
from trueup.messages.envelopes import unwrap
from trueup.messages.limits import MAX_RECORD_BYTES


@dataclass(frozen=True)
class KafkaCluster:
    brokers: str
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Under kcat's names."""
    prefix: str = "trueup"
    """Of trueup's own topics, for naming a consumer group."""

    @classmethod
    def with_file(cls, brokers: str, path: Path) -> Self:
        """With the properties in a file, as for -F."""
        if "=" in str(path) and not path.exists():
            # It is not quoted, since it may be a property with a secret.
            raise TrueupError("Kafka properties must be in a file that exists")
        return cls(brokers, parse_properties(read_text(path).split("\n"), str(path)))

    def check(self) -> None:
        """Raises TrueupError for a wrong address or property."""
        self._connection()

    def consumer(self, **options: Any) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
        """It reads committed records, and commits no offset unless told to."""
        return self._opened(self._connection().consumer(**options))

    def producer(self, **options: Any) -> AbstractAsyncContextManager[AIOKafkaProducer]:
        return self._opened(self._connection().producer(**options))

    def admin(self) -> AbstractAsyncContextManager[AIOKafkaAdminClient]:
        return self._opened(self._connection().admin())

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turns aiokafka's failures into a `Gap`."""
        try:
            yield
        except KafkaError as error:
            raise Gap(f"Kafka at {self.brokers}: {error}") from None

    def _connection(self) -> Connection:
        return Connection(self.brokers, properties=self.properties)

    @asynccontextmanager
    async def _opened(self, opening: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
        with self.reaching():
            async with AsyncExitStack() as stack:
                try:
                    client = await stack.enter_async_context(opening)
                except TrueupError as error:
                    raise Gap(str(error)) from None
                yield client


class TopicReader:
    """Reads JSON records from the start of some topics, with no consumer group. Every failure is a `Gap`."""

    def __init__(self, kafka: KafkaCluster, topics: Sequence[str]) -> None:
        self._connection, self._topics = Connection(kafka.brokers, properties=kafka.properties), topics
        self._consumer: AIOKafkaConsumer
        self._ends: dict[TopicPartition, int] = {}
        self.identity = ClusterIdentity(f"{topics[0]} at {self._connection.brokers}")
        self.lost_start = False
        """Whether Kafka has deleted some of the oldest records."""

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            with self._reading():
                async with self._connection.admin() as admin:
                    counts = await partition_counts(admin)
                    cluster = (await admin.describe_cluster())["cluster_id"]
                if missing := [topic for topic in self._topics if topic not in counts]:
                    raise Gap(f"there is no topic {missing[0]} at {self._connection.brokers}")
                self.identity = self.identity._replace(ids=frozenset([f"{cluster}/{self._topics[0]}"]))
                partitions = [
                    TopicPartition(topic, n) for topic in self._topics for n in range(counts[topic])
                ]
                self._consumer = await stack.enter_async_context(self._connection.consumer())
                self._consumer.assign(partitions)
                self._ends = await self._consumer.end_offsets(partitions)
                self.lost_start = any((await self._consumer.beginning_offsets(partitions)).values())
            yield

    async def fetch(self) -> list[Fields | str]:
        """The next records, if any come soon. One that is unreadable is given as the reason."""
        with self._reading():
            batches = await self._consumer.getmany(timeout_ms=200, max_records=1000)
        records: list[Fields | str] = []
        for record in (record for batch in batches.values() for record in batch):
            try:
                records.append(unwrap(record.value, (), MAX_RECORD_BYTES))
            except ValueError as error:
                records.append(
                    f"{record.topic}, partition {record.partition}, offset {record.offset}: {error}"
                )
        return records

    async def reached_ends(self) -> bool:
        """Whether all has been fetched that was there at the opening, or at the last `find_ends`."""
        with self._reading():
            return all([await self._consumer.position(each) >= end for each, end in self._ends.items()])

    async def find_ends(self) -> None:
        with self._reading():
            for topic in self._topics:
                known = sum(partition.topic == topic for partition in self._ends)
                if len(self._consumer.partitions_for_topic(topic) or ()) > known:
                    raise Gap(f"{topic} has new partitions")
            self._ends = await self._consumer.end_offsets(list(self._ends))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except TrueupError as error:
            raise Gap(str(error)) from None
        except KafkaError as error:
            raise Gap(f"cannot read {self.identity.address}: {error}") from None
