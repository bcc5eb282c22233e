"""The commit protocol: how a worker takes a shard over, and makes each batch count exactly once."""

import asyncio
import logging
import os
import socket
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, nullcontext
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError
from faust.types import TP

from trueup.core import Changes, reindex
from trueup.log.changelog import CLAIM_KEY, FIRST_FORMAT, HEAD_KEY, Head, format_headers
from trueup.log.reading import signature_headers
from trueup.log.shards import CLUSTER, Shard
from trueup.messages import Enforce, Pause, Policy, Start, encode
from trueup.messages.internal import AnyEvent
from trueup.messages.versions import NEWEST_RULES
from trueup.store.shard_store import RestorePoint, ShardStore
from trueup.worker.checkpoints import Checkpointer
from trueup.worker.context import Context
from trueup.worker.faust.inbox import Inboxes
from trueup.worker.faust.overrides import abandon
from trueup.worker.follower import Follower
from trueup.worker.gatekeeper import Withheld
from trueup.worker.journal import Journal, Replaced, Trimmed
from trueup.worker.loop import Loop, OnReady, Services
from trueup.worker.losses import accepted_loss
from trueup.worker.outbox import Outbox
from trueup.worker.processor import Processed, Processor
from trueup.worker.relay import Relay
from trueup.worker.sending import PRODUCER_OPTIONS, Outgoing, send, send_each, together

log = logging.getLogger(__name__)

_KAFKA_SECONDS = 30
_DELETED_ROWS = 20_000


class Owner:
    """One spell of owning a shard. After any failure it is dropped, with all that it holds in memory."""

    _transactions: AIOKafkaProducer
    _forwards: AIOKafkaProducer

    def __init__(
        self,
        context: Context,
        shard: Shard,
        store: ShardStore,
        inboxes: Inboxes,
        services: Services,
        busy: asyncio.Lock,
    ) -> None:
        self._context = context
        self._shard = shard
        self._store = store
        self._inboxes = inboxes
        self._services = services
        self._busy = busy
        self._meter = context.meters.shards[shard]
        self._source = TP(context.source(shard.stage), shard.partition)
        self._changelog = TP(context.changelog(shard.stage), shard.partition)
        self._checkpoints = Checkpointer(context, shard, store, busy, self._producer)

    async def run(self, assigned: asyncio.Event, on_ready: OnReady) -> None:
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
                self._changelog_offset = await self._claim()
            # Whatever any earlier owner committed lies before the claim.
            await follower.catch_up(through=self._changelog_offset)
            while True:
                try:
                    await self._process(on_ready)
                except (Trimmed, Replaced) as loss:
                    await self._go_on_after(loss)

    async def _process(self, on_ready: OnReady) -> None:
        context, shard = self._context, self._shard
        head = self._store.head or Head(uuid.uuid4().hex, 0)
        processor = Processor(context, shard, self._store, head)
        await self._services.opening.begin(shard, processor, self._commit, partial(self._append, to=CLUSTER))
        head = processor.head
        rules = NEWEST_RULES if head.signature else 1
        with self._inboxes.reading(self._source, head.position) as inbox:
            journal = Journal(context.connection, self._services.asker, self._source, inbox)
            await journal.prove(head)
            start = await self._append(Start(rules=rules, partitions=context.layout.partitions))
            relay = Relay(context, self._store) if shard == CLUSTER else None
            loop = Loop(context, shard, journal, processor, self._services, self._append, self._commit, relay)
            async with self._checkpoints.running(), aclosing(relay) if relay else nullcontext():
                await loop.run(start, self._busy, on_ready)

    async def _commit(
        self, batch: Processed, check_again: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Make one batch count.

        `check_again` may raise Withheld or Replaced to prevent that.
        After any other error only the changelog can tell whether it counted.
        """
        head, outbox = batch.head, batch.outbox
        rows, headers = batch.changes.rows | {HEAD_KEY: head.encode()}, format_headers(head.format)
        changelog: list[Outgoing] = [(key, value, headers) for key, value in rows.items()]
        offsets = {TopicPartition(*self._source): (max(batch.read_to, head.position), head.signature or "")}
        if batch.relayed_to is not None:
            offsets[TopicPartition(self._context.connection.topics.nodes, 0)] = batch.relayed_to, ""
        producer, began = self._transactions, time.monotonic()
        async with asyncio.timeout(_KAFKA_SECONDS):
            # 1. Forwards, outside the transaction; after a crash they are sent again and dropped as repeats.
            #    A barrier's reply goes to the cluster topic, and must not overtake the strays before it.
            await send_each(self._forwards, outbox.to_events)
            await send_each(self._forwards, outbox.to_cluster)

            # 2. One transaction: rows and position, what the world sees, the group offset, and the gates.
            #    Every send is awaited, since aiokafka would commit even after a batch was rejected.
            await producer.begin_transaction()
            own_records = {self._changelog: changelog, self._source: outbox.own}
            steps: list[Awaitable[Any]] = [
                send_each(producer, outbox.outputs),
                producer.send_offsets_to_transaction(offsets, self._context.group),
                *(send(producer, to, records) for to, records in own_records.items() if records),
            ]
            _, _, head_offset, *gate = await together(*steps)
            if head_offset - len(changelog) < self._changelog_offset:
                # A head on top of only the latest rows would pass for the whole state.
                raise KafkaError(f"{self._changelog.topic} has lost its earlier records")
            try:
                if check_again:
                    await check_again()
            except (Withheld, Replaced):
                await producer.abort_transaction()
                raise
            await producer.commit_transaction()
            batch.last_gate = gate[0] if gate else None

        # 3. Only now the store, in one write. After a crash just here it catches up from the changelog.
        self._changelog_offset = head_offset
        self._store.write(rows, batch.changes.index, RestorePoint(head_offset, time.time()))
        self._checkpoints.on_commit()
        self._meter.on_commit(head.position, batch.records, self._store, time.monotonic() - began)
        self._context.meters.count_published(outbox.commands, outbox.findings, outbox.dead_letters)

    async def _go_on_after(self, loss: Trimmed | Replaced) -> None:
        """The head moves last, so that after a crash at any step the loss is found again."""
        stored = self._store.head
        what = await accepted_loss(self._context, self._shard, stored, loss)
        log.warning("%s: %s. Going on as told, paused and in shadow", self._shard, what)
        # The prefix is not new, although a shard that starts over looks so. `--policy` must not lift the shadow.
        self._services.opening.controls = ()
        pause = Pause(paused=True, by="trueup", why=f"{self._shard} lost data")
        # This shard may have lost the policy, and only a change of it is passed on. One of these two is a change.
        controls: list[AnyEvent] = [pause, Policy(shadow=True, protect=True), Policy(shadow=True)]
        if self._services.switch.group_rules > 1:
            controls.append(Enforce(level="shadow", by=pause.by, why=pause.why))
        for control in controls:
            await self._append(control, to=CLUSTER)
        head = stored or Head(uuid.uuid4().hex, 0)
        outbox = Outbox(self._context, self._shard, head.signature)
        if isinstance(loss, Replaced):
            while rows := dict.fromkeys(self._store.keys(b"A", b"a", _DELETED_ROWS)):
                await self._commit(Processed(head, Changes(rows, reindex(self._store, rows)), outbox))
            head = head._replace(changelog_id=uuid.uuid4().hex)
        head = head._replace(position=await self._inboxes.first_offset(self._source), last_time=None)
        await self._commit(Processed(head, Changes({}, {}), outbox))

    async def _claim(self) -> int:
        claimant, head = f"{socket.gethostname()} {os.getpid()}".encode(), self._store.head
        claim = CLAIM_KEY, claimant, format_headers(head.format if head else FIRST_FORMAT)
        await self._transactions.begin_transaction()
        offset = await send(self._transactions, self._changelog, [claim])
        await self._transactions.commit_transaction()
        return offset

    async def _append(self, event: AnyEvent, signature: str | None = None, to: Shard | None = None) -> int:
        stage, partition = to or self._shard
        record = event.key.encode(), encode(event), signature_headers(signature)
        async with asyncio.timeout(_KAFKA_SECONDS):
            return await send(self._forwards, TP(self._context.source(stage), partition), [record])

    @asynccontextmanager
    async def _producer(self, **options: Any) -> AsyncIterator[AIOKafkaProducer]:
        producer = self._context.connection.new_producer(**PRODUCER_OPTIONS, **options)
        try:
            await producer.start()
            yield producer
        finally:
            await abandon(producer)
