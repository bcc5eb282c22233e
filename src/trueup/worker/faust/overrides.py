"""Every place where trueup replaces or reaches into a part of Faust or aiokafka.

Their versions are pinned exactly, and tests/worker/test_overrides.py checks each of these against the library.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import faust
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.codec import lz4_encode
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError, for_code
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record._crecords import default_records
from faust.app.base import BootStrategy
from faust.stores import rocksdb
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message
from rocksdict import Options, Rdict

from trueup.kafka.connection import close, wind_down
from trueup.worker.faust.inbox import Batch, Inbox, Inboxes

# Faust logs each service's starts and stops under the module that defines its class.
logging.getLogger(__name__).setLevel(logging.WARNING)

_FETCH_RECORDS = 10_000
# In a steady flow, a few records cost nearly as much to fetch and hand on as a few hundred do.
# A shorter gap speeds a kill in a light flow, and slows it by more in a heavy one.
_FETCH_GAP_SECONDS = 0.04
_FLOWING_RECORDS = 20
_LEAVE_SECONDS = 3
# Asking aiokafka for no partition means all of them, and not asking at all ends the membership.
_NOWHERE = TopicPartition("", 0)


@dataclass
class Hooks:
    """What the classes below need of the worker."""

    inboxes: Inboxes
    new_consumer: Callable[[], AIOKafkaConsumer]
    on_assignment: Callable[[], Awaitable[None]]
    on_failure: Callable[[BaseException], None]
    rocksdb_options: Options


def speed_up_aiokafka() -> None:
    """For the whole process, so only a worker's may call it."""
    # aiokafka has no setting for the level, and its own is the slow, high-compression kind.
    default_records.lz4_encode = partial(lz4_encode, level=0)


class WithoutProducer(BootStrategy):
    enable_kafka_producer = False


class App(faust.App):
    hooks: Hooks

    BootStrategy = WithoutProducer

    def on_rebalance_return(self) -> None:
        """Faust's recovery would say when a rebalance is over."""
        super().on_rebalance_return()
        self.on_rebalance_end()

    def _new_transport(self) -> Any:
        return Transport(self.conf.broker_consumer, self)

    def _on_rebalance_when_stopped(self) -> None:
        """Faust would close the consumer here, from the wrong thread and without leaving the group."""


def _hooks(app: object) -> Hooks:
    return cast(App, app).hooks


def batch_in(message: Message) -> Batch:
    return cast(Batch, message.checksum)


class ConsumerThread(driver.AIOKafkaConsumerThread):
    _wait: asyncio.Timeout | None = None
    _inboxes_changed = False

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        """Faust's own reads uncommitted records, waits 1.5 s on a fetch, and knows nothing of -F and -X."""
        return _hooks(self.app).new_consumer()

    async def on_start(self) -> None:
        """Faust would print a traceback for a broker that cannot be reached."""
        try:
            await super().on_start()
        except KafkaError as error:
            self.parent_loop.call_soon_threadsafe(_hooks(self.app).on_failure, error)

    async def on_thread_stop(self) -> None:
        """Leave the group. Faust would wait for ever on a broker that is gone, or on a rebalance."""
        await close(self._ensure_consumer(), _LEAVE_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self.method_queue.stop()

    def on_inboxes_changed(self) -> None:
        """Cut short the fetch in hand, or else the next, which may already have been asked for the old inboxes."""
        if self._wait is None:
            self._inboxes_changed = True
        elif not self._wait.expired():
            self._wait.reschedule(0)

    async def fetch(self, reading: Mapping[TP, tuple[Inbox, int | None]]) -> dict[TP, Batch]:
        """Fetch for each inbox from its offset, unless that is None. This runs in the consumer's thread."""
        if self._inboxes_changed:
            self._inboxes_changed = False
            return {}
        consumer = self._ensure_consumer()
        assignment = _assignment(consumer)
        wanted = {}
        for partition in consumer.assignment():
            state = assignment.state_value(partition)
            inbox, offset = reading.get(partition, (None, None))
            if inbox is None:
                consumer.pause(partition)
            elif offset is not None:
                if state.paused or not state.has_valid_position or state.position != offset:
                    consumer.resume(partition)
                    consumer.seek(partition, offset)
                    state.lso = None
                wanted[partition] = inbox, offset, state

        records, missing = {}, ()
        wait_ms = min((_wait_ms(inbox, offset) for inbox, offset in reading.values()), default=100)
        try:
            async with asyncio.timeout(None) as self._wait:
                records = await consumer.getmany(
                    *wanted or [_NOWHERE], timeout_ms=wait_ms, max_records=_FETCH_RECORDS
                )
        except TimeoutError:
            return {}
        except OffsetOutOfRangeError as error:
            missing = error.args[0]
        except NoOffsetForPartitionError:
            pass
        finally:
            self._wait = None
        if _assignment(consumer) is not assignment:
            # A rebalance has moved every position to the group's offset, which is not where the inboxes are.
            return {}

        batches = {}
        for partition, (inbox, offset, state) in wanted.items():
            if partition in missing:
                batches[TP(*partition)] = Batch(inbox, offset, offset, offset, out_of_range=True)
            elif state.lso is not None and (state.position, state.lso) != (offset, inbox.log_end):
                batches[TP(*partition)] = Batch(
                    inbox, offset, state.position, state.lso, records.get(partition, [])
                )
        return batches


def _wait_ms(inbox: Inbox, offset: int | None) -> int:
    """How long a fetch may wait. Records end it sooner, and so does a change of the inboxes."""
    if offset is None:
        # The inbox is full, and is to be served soon after it has room again.
        return 10
    if inbox.log_end is None or offset < inbox.log_end:
        # No record may come to tell of an empty partition, or of the markers at its end.
        return 100
    return 1000


def _assignment(consumer: AIOKafkaConsumer) -> Any:
    subscription = consumer._subscription.subscription
    return subscription and subscription.assignment


class Consumer(driver.Consumer):
    _next_fetch = 0.0

    def _new_consumer_thread(self) -> ConsumerThread:
        return ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """One message for each partition's whole fetch: Faust spends about 100 µs on every message."""
        if not self.flow_active:
            await self.wait(self.can_resume_flow.wait())
        if (wait := self._next_fetch - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        thread = cast(ConsumerThread, self._thread)
        reading = {
            partition: (inbox, inbox.fetch_from if inbox.has_room else None)
            for partition, inbox in _hooks(self.app).inboxes.open.items()
        }
        try:
            batches: dict[TP, Batch] = await thread.call_thread(thread.fetch, reading)
        except KafkaError as error:
            _hooks(self.app).on_failure(error)
            self.stop_flow()
            return
        if _FLOWING_RECORDS <= sum(len(batch.records) for batch in batches.values()) < _FETCH_RECORDS // 4:
            self._next_fetch = time.monotonic() + _FETCH_GAP_SECONDS
        for partition, batch in batches.items():
            if batch.inbox.fetch_from == batch.start:
                batch.inbox.fetch_from = batch.end
                # The offset is always 0, since Faust drops a message whose offset is below the last one's.
                envelope = Message(*partition, 0, 0.0, 0, None, None, b"", cast(Any, batch), tp=partition)
                envelope.generation_id = self.app.consumer_generation_id
                yield partition, envelope

    def on_inboxes_changed(self) -> None:
        thread = cast(ConsumerThread, self._thread)
        thread.thread_loop.call_soon_threadsafe(thread.on_inboxes_changed)

    def rejoin(self) -> None:
        """Start a rebalance."""
        thread = cast(ConsumerThread, self._thread)
        thread.thread_loop.call_soon_threadsafe(thread._ensure_consumer()._coordinator.request_rejoin)

    async def verify_all_partitions_active(self) -> None:
        """Faust would take the partitions that are paused on purpose for stuck ones."""


class Transport(driver.Transport):
    Consumer = Consumer


class Tables(TableManager):
    """Hands changelog records to each shard's own recovery.

    Faust's recovery stops every partition while one rebuilds, waits for ever on a transaction marker, swallows
    errors, and cannot start one partition again after an uncertain commit.
    """

    async def on_start(self) -> None:
        await self._update_channels()
        self.add_future(self._deliver_changelogs())
        # Started before the first assignment, since only a fetch reports that the group refused this worker.
        await cast(App, self.app)._fetcher.start()

    async def _deliver_changelogs(self) -> None:
        while True:
            batch = batch_in((await self.changelog_queue.get()).message)
            batch.inbox.receive(batch)

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        app = cast(App, self.app)
        await app.hooks.on_assignment()
        app.flow_control.resume()
        app.consumer.resume_flow()
        # Faust empties its queues when the flow stops, and again when it resumes.
        app.hooks.inboxes.rewind()


class Store(rocksdb.Store):
    """Faust's RocksDB store, with each partition opened and closed by the shard that uses it."""

    def _open_for_partition(self, partition: int) -> Rdict:
        return Rdict(str(self.partition_path(partition)), _hooks(self.app).rocksdb_options)

    def open_partition(self, partition: int) -> Rdict:
        return cast(Rdict, self._db_for_partition(partition))

    def close_partition(self, partition: int) -> None:
        if (database := self._dbs.pop(partition, None)) is not None:
            # Closing flushes, which fails on a full or damaged disk. The store has its log, or will be rebuilt.
            with suppress(Exception):
                cast(Rdict, database).close()


class Table(faust.Table[bytes, bytes]):
    def _new_store(self) -> Store:
        return Store(
            "rocksdb://", self.app, self, key_serializer="raw", value_serializer="raw", loop=self.loop
        )


async def count_partitions(consumer: AIOKafkaConsumer, topic: str, leader_of: TopicPartition) -> int:
    """Asks a broker that is known to answer. The public calls list all topics, or make a missing one."""
    client = consumer._client
    request = MetadataRequest([topic], allow_auto_topic_creation=False)
    answer = await client.send(client.cluster.leader_for_partition(leader_of), request)
    [found] = answer.to_object()["topics"]
    if not found["partitions"]:
        raise for_code(found["error_code"])(topic)
    return len(found["partitions"])


async def abandon(producer: AIOKafkaProducer) -> None:
    """Close a producer and drop what it has not sent. Its own `stop` waits for ever on a broker that is gone."""
    producer._closed = True
    try:
        await wind_down(producer._sender.close(), 1)
    finally:
        await wind_down(producer.client.close(), 1)
