"""The commit protocol: how a worker takes a shard over, and makes each batch count exactly once."""

import asyncio
import logging
import os
import socket
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from faust.types import TP

from trueup.core import RULES_VERSION
from trueup.errors import TrueupError
from trueup.log.changelog import CLAIM_KEY, FIRST_FORMAT, HEAD_KEY, Head, format_headers
from trueup.log.shards import Shard
from trueup.messages import Start, Tick, encode
from trueup.store.shard_store import RestorePoint, ShardStore
from trueup.worker.checkpoints import Checkpointer
from trueup.worker.context import Context
from trueup.worker.faust.inbox import Inbox, Inboxes, OutOfRange
from trueup.worker.faust.overrides import abandon
from trueup.worker.follower import Follower
from trueup.worker.processor import Processed, Processor
from trueup.worker.sending import PRODUCER_OPTIONS, Outgoing, send, send_each, together

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
_KAFKA_SECONDS = 30
# Kafka refuses a new transaction while it finishes the last, so starting sooner gains nothing.
_COMMIT_GAP_SECONDS = 0.01
# A commit costs as much as a hundred events. So while records keep coming and call for nothing, it is put off.
_LINGER_SECONDS = 1.0
_LULL_SECONDS = 0.1


class Owner:
    """One spell of owning a shard. After any failure it is dropped, with all that it holds in memory."""

    _transactions: AIOKafkaProducer
    _forwards: AIOKafkaProducer

    def __init__(
        self, context: Context, shard: Shard, store: ShardStore, inboxes: Inboxes, busy: asyncio.Lock
    ) -> None:
        self._context = context
        self._shard = shard
        self._store = store
        self._inboxes = inboxes
        self._busy = busy
        self._meter = context.meters.shards[shard]
        self._source = TP(context.source(shard.stage), shard.partition)
        self._changelog = TP(context.changelog(shard.stage), shard.partition)
        self._checkpoints = Checkpointer(context, shard, store, busy, self._producer)

    async def run(self, assigned: asyncio.Event, on_ready: Callable[[], None]) -> None:
        """Take the shard over and process it until cancelled. `assigned` is clear while the group rebalances."""
        follower = Follower(self._context, self._shard, self._store, self._inboxes)
        # Before anything is written, so that a changelog of an unknown format stays untouched.
        await follower.catch_up()
        await assigned.wait()
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(_KAFKA_SECONDS):
                # Starting this producer fences the last owner, and settles its open transaction.
                name = f"{self._context.connection.prefix}-{self._shard}"
                self._transactions = await stack.enter_async_context(self._producer(transactional_id=name))
                self._forwards = await stack.enter_async_context(self._producer())
                claim = await self._claim()
            # Whatever any earlier owner committed lies before the claim.
            await follower.catch_up(through=claim)
            head = self._store.head or Head(uuid.uuid4().hex, await self._first_position())
            processor = Processor(self._context, self._shard, self._store, head.position)
            start = await self._append(Start(rules=RULES_VERSION, partitions=self._context.layout.partitions))
            await stack.enter_async_context(self._checkpoints.running())
            with self._inboxes.reading(self._source, head.position) as inbox:
                on_ready()
                try:
                    await self._process_for_ever(inbox, processor, head.changelog_id, start)
                except OutOfRange as error:
                    raise TrueupError(
                        f"partition {self._source.partition} of {self._source.topic} no longer holds offset "
                        f"{error}, which is next to be read: events are lost, and going on could kill wanted "
                        "tasks; start again under a new --prefix"
                    ) from None

    async def _commit(self, processed: Processed, changelog_id: str) -> None:
        """Make one processed batch count. If this raises, nobody knows whether it did: only the changelog can tell."""
        rows = processed.changes.rows | {HEAD_KEY: Head(changelog_id, processed.position).encode()}
        changelog: list[Outgoing] = [
            (key, value, format_headers(FIRST_FORMAT)) for key, value in rows.items()
        ]
        producer, outbox, began = self._transactions, processed.outbox, time.monotonic()
        async with asyncio.timeout(_KAFKA_SECONDS):
            # 1. Forwards, outside the transaction; after a crash they are sent again and dropped as repeats.
            #    A barrier's reply goes to the cluster topic, and must not overtake the strays before it.
            await send_each(self._forwards, outbox.to_events)
            await send_each(self._forwards, outbox.to_cluster)

            # 2. One transaction: rows and position, then what the world sees, then the offset for lag monitors.
            #    Every send is awaited, since aiokafka would commit even after a batch was rejected.
            await producer.begin_transaction()
            head_offset, *_ = await together(
                send(producer, self._changelog, changelog),
                send_each(producer, outbox.outputs),
                producer.send_offsets_to_transaction(
                    {TopicPartition(*self._source): processed.position}, self._context.group
                ),
            )
            await producer.commit_transaction()

        # 3. Only now the store, in one write. After a crash just here it catches up from the changelog.
        self._store.write(rows, processed.changes.index, RestorePoint(head_offset, time.time()))
        self._checkpoints.on_commit()
        self._meter.on_commit(processed.position, processed.records, self._store, time.monotonic() - began)
        self._context.meters.count_published(outbox.commands, outbox.findings, outbox.dead_letters)

    async def _process_for_ever(
        self, inbox: Inbox, processor: Processor, changelog_id: str, own_offset: int
    ) -> None:
        """`own_offset` is that of the last start or tick written here."""
        ticking = self._shard.stage == "cluster"
        next_tick = commit_by = time.monotonic()
        at_end = False

        async def fetch(timeout: float | None) -> bool:
            nonlocal at_end
            if batch := await inbox.take(timeout):
                processor.waiting.extend(batch.records)
                self._meter.on_fetch(batch)
                at_end = batch.end >= batch.log_end
            return batch is not None

        async def linger() -> bool:
            return time.monotonic() < commit_by and await fetch(_LULL_SECONDS)

        while True:
            caught_up = ticking and at_end and not processor.waiting and processor.position > own_offset
            if caught_up and time.monotonic() >= next_tick:
                next_tick = time.monotonic() + TICK_SECONDS
                own_offset = await self._append(Tick())
                continue
            if not processor.waiting:
                await fetch(next_tick - time.monotonic() if caught_up else None)
            if processor.waiting:
                async with self._busy:
                    await self._commit(await processor.process(linger), changelog_id)
                commit_by = next_tick if ticking else time.monotonic() + _LINGER_SECONDS
                if not processor.waiting:
                    await asyncio.sleep(_COMMIT_GAP_SECONDS)

    async def _claim(self) -> int:
        claimant = f"{socket.gethostname()} {os.getpid()}".encode()
        await self._transactions.begin_transaction()
        offset = await send(
            self._transactions, self._changelog, [(CLAIM_KEY, claimant, format_headers(FIRST_FORMAT))]
        )
        await self._transactions.commit_transaction()
        return offset

    async def _first_position(self) -> int:
        offset = await self._inboxes.first_offset(self._source)
        if offset:
            log.warning(
                "%s: no state is stored, and the events before offset %d are gone", self._shard, offset
            )
        return offset

    async def _append(self, event: Start | Tick) -> int:
        async with asyncio.timeout(_KAFKA_SECONDS):
            return await send(self._forwards, self._source, [(event.key.encode(), encode(event), [])])

    @asynccontextmanager
    async def _producer(self, **options: Any) -> AsyncIterator[AIOKafkaProducer]:
        producer = self._context.connection.new_producer(**PRODUCER_OPTIONS, **options)
        try:
            await producer.start()
            yield producer
        finally:
            await abandon(producer)
