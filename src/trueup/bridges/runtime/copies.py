"""Runs one of the copies of a bridge that shares its work."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Mapping, Sequence

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from trueup.bridges.runtime.leading import when_leading
from trueup.bridges.runtime.ownership import Ownership
from trueup.bridges.runtime.sending import now_millis
from trueup.bridges.sdk.live import DeadLetter, Gap, SharedSystem, first_to_end
from trueup.client import Client, TrueupError, Unreachable
from trueup.client.client import TIMEOUT
from trueup.client.following import connecting, require_topic
from trueup.gc_tuning import collect_seldom
from trueup.kafka.connection import Connection, TopicNames, close
from trueup.kafka.letters import wrapped
from trueup.kafka.partitioning import job_partitioner
from trueup.messages import Event, encode, printable

log = logging.getLogger(__name__)

# What any broker takes. Asking the topic would need another right.
_LETTER_BYTES = 1_000_000
_BATCH = 4000
_RETRY_SECONDS = 2.0

_Record = tuple[bytes | None, bytes | None, list[tuple[str, bytes]]]


class _Journal:
    """Jobs' events go in whole batches. Sending each by itself would cost as much as translating it."""

    def __init__(
        self, client: Client, producer: AIOKafkaProducer, topics: TopicNames, partitions: int
    ) -> None:
        self._client, self._producer, self._topics = client, producer, topics
        self._partition_of = job_partitioner(partitions)

    async def publish(self, events: Sequence[Event]) -> None:
        for start in range(0, len(events), _BATCH):
            of_cluster, by_partition = [], defaultdict[int, list[_Record]](list)
            for event in events[start : start + _BATCH]:
                if event.topic == "events":
                    key = event.key
                    by_partition[self._partition_of(key)].append((key.encode(), encode(event), []))
                else:
                    of_cluster.append(event)
            await self._write(self._topics.events, by_partition)
            # After the statuses, which an inventory must follow.
            await self._client.publish(*of_cluster)

    async def dead_letters(self, letters: Sequence[DeadLetter]) -> None:
        await self._write(self._topics.dead_letters, {0: [wrapped(each, _LETTER_BYTES) for each in letters]})

    async def _write(self, topic: str, records: Mapping[int, list[_Record]]) -> None:
        sending = (self._write_partition(topic, number, some) for number, some in records.items())
        for failure in filter(None, await asyncio.gather(*sending, return_exceptions=True)):
            if not isinstance(failure, KafkaError | TimeoutError):
                raise failure
            raise Unreachable(f"cannot write to Kafka's {topic}: {str(failure) or 'no answer in time'}")

    async def _write_partition(self, topic: str, partition: int, records: list[_Record]) -> None:
        waiting, now = deque(records), now_millis()
        while waiting:
            batch = self._producer.create_batch()
            while waiting and batch.append(
                key=waiting[0][0], value=waiting[0][1], headers=waiting[0][2], timestamp=now
            ):
                waiting.popleft()
            async with asyncio.timeout(TIMEOUT):
                await (await self._producer.send_batch(batch, topic, partition=partition))


class Copy:
    def __init__(
        self,
        system: SharedSystem,
        connection: Connection,
        patience: float,
        ownership: Ownership,
        lead: Callable[[Client], Awaitable[None]],
        applies: bool,
    ) -> None:
        self._system, self._connection, self._patience = system, connection, patience
        self._ownership, self._lead, self._applies = ownership, lead, applies
        self._claimed = False

    async def run(self, client: Client) -> None:
        if not self._claimed:
            try:
                await self._ownership.claim(await self._system.identity())
            except Gap as gap:
                raise TrueupError(str(gap)) from None
            self._claimed = True
            collect_seldom()
        topics = self._connection.topics
        partitions = await require_topic(self._connection, topics.events)
        producer = self._connection.new_producer(max_batch_size=256 << 10)
        with connecting():
            await self._connection.start(producer)
        try:
            self._system.journal = _Journal(client, producer, topics, partitions)
            await first_to_end(self._share(), when_leading(self._connection, self._lead, self._applies))
        finally:
            await close(producer)

    async def _share(self) -> None:
        complaint = None
        while True:
            try:
                await self._system.share(self._patience)
            except Gap as gap:
                if str(gap) != complaint:
                    complaint = str(gap)
                    log.warning("%s; trying again", printable(complaint))
            await asyncio.sleep(_RETRY_SECONDS)
