"""Writes records to Kafka, and knows which of them are still unacknowledged. Not public."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from trueup.client.errors import Unreachable
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection, close
from trueup.messages import Event, encode
from trueup.messages.limits import MAX_RECORD_BYTES


class Outgoing(NamedTuple):
    topic: str
    partition: int
    key: bytes
    value: bytes
    barrier: bool = False
    """It makes a claim about the records before it, and so waits until they are acknowledged."""
    headers: list[tuple[str, bytes]] | None = None


def checked_encoding(event: Event) -> bytes:
    value = encode(event)
    if len(value) > MAX_RECORD_BYTES:
        raise TrueupError(f"the {event.type} has {len(value)} bytes, over the limit of {MAX_RECORD_BYTES}")
    return value


class Sender:
    def __init__(self, connection: Connection, timeout: float) -> None:
        self._connection, self._timeout = connection, timeout
        self._producer: AIOKafkaProducer | None = None
        self._turn = asyncio.Lock()
        self._unacknowledged: set[asyncio.Future[Any]] = set()
        self._failure: str | None = None

    async def start(self) -> None:
        producer = self._connection.new_producer()
        await self._connection.start(producer)
        self._producer, self._failure = producer, None
        self._unacknowledged = set()

    async def stop(self) -> None:
        producer, self._producer = self._producer, None
        if producer is None:
            return
        if self._failure or self._unacknowledged:
            await _abandon(producer)
        await close(producer)

    async def send(self, records: Sequence[Outgoing]) -> list[int]:
        """The time of each record in the log, in milliseconds."""
        try:
            async with asyncio.timeout(self._timeout):
                async with self._turn:
                    sent = [await self._enqueue(record) for record in records]
                if sent:
                    await asyncio.wait(sent)
                return [future.result().timestamp for future in sent]
        except TimeoutError:
            self._failure = f"no answer in {self._timeout:g} s"
        except KafkaError as error:
            self._failure = str(error)
        raise self._unreachable()

    async def _enqueue(self, record: Outgoing) -> asyncio.Future[Any]:
        if self._producer is None:
            raise TrueupError("the client is not open: use it in `async with`")
        if record.barrier and self._unacknowledged:
            await asyncio.wait(self._unacknowledged)
        if self._failure:
            # Going on could put a sync after a lost intent, and so get a wanted task killed.
            raise self._unreachable()
        future: asyncio.Future[Any] = await self._producer.send(
            record.topic, record.value, record.key, record.partition, headers=record.headers
        )
        self._unacknowledged.add(future)
        future.add_done_callback(self._settled)
        return future

    def _settled(self, future: asyncio.Future[Any]) -> None:
        error = "a send was cancelled" if future.cancelled() else future.exception()
        if error and future in self._unacknowledged:
            self._failure = self._failure or str(error)
        self._unacknowledged.discard(future)

    def fail(self, why: str) -> Unreachable:
        """Refuse every later send."""
        self._failure = why
        return self._unreachable()

    def _unreachable(self) -> Unreachable:
        return Unreachable(f"cannot write to Kafka at {self._connection.brokers}: {self._failure}")


async def _abandon(producer: AIOKafkaProducer) -> None:
    """Drop what is unsent.

    aiokafka can only stop by flushing. It would go on trying, and deliver these records once the broker is back,
    after newer ones: an old inventory would then make running tasks look lost.
    """
    sending = producer._sender.sender_task
    # The first cancellation only makes it wait for the requests in flight.
    while sending.cancel():
        await asyncio.wait([sending], timeout=0.2)
    producer._closed = True
    await producer.client.close()
