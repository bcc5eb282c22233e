"""Copy a shard's rows to Kafka now and then, so that an audit can begin after the journal's start is gone."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition
from faust.types import TP

from trueup.core.inspect import SUMMARY_KEYS, ShardSummary
from trueup.log.checkpoints import (
    CHECKPOINT_HEADERS,
    MANIFEST_KEY,
    CheckpointManifest,
    checkpoint_partition,
    encode_rows,
)
from trueup.log.shards import Shard
from trueup.store.shard_store import ShardStore, Snapshot
from trueup.worker.context import Context
from trueup.worker.sending import send

log = logging.getLogger(__name__)

LEAST_SECONDS = 60.0
MOST_SECONDS = 6 * 3600.0
# Between those two, this keeps checkpoints a fixed share of the work and of the disk, however large the state is.
RECORDS_PER_ROW = 10
# The event loop has a turn after each slice, which takes a millisecond or two.
_SLICE_BYTES = 128 << 10
_KAFKA_SECONDS = 30
_LONGEST_STALL_SECONDS = 2


class Checkpointer:
    """Works beside an owner, which waits only while Kafka is asked where the outputs end."""

    def __init__(
        self,
        context: Context,
        shard: Shard,
        store: ShardStore,
        busy: asyncio.Lock,
        producer: Callable[[], AbstractAsyncContextManager[AIOKafkaProducer]],
    ) -> None:
        self._connection = context.connection
        self._shard = shard
        self._store = store
        self._busy = busy
        self._producer = producer
        self._committed = asyncio.Event()
        partitions = context.layout.partitions
        self._to = TP(self._connection.topics.checkpoints, checkpoint_partition(*shard, partitions))
        numbers = [shard.partition] if shard.stage == "events" else range(partitions)
        self._outputs = {
            TopicPartition(getattr(self._connection.topics, topic), number): f"{topic}-{number}"
            for topic in ("actions", "findings")
            for number in numbers
        }

    def on_commit(self) -> None:
        self._committed.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run(), name=f"{self._shard} checkpoints")
        try:
            yield
        finally:
            # More than once, since aiokafka can swallow a cancellation.
            while task.cancel():
                await asyncio.wait([task], timeout=1)

    async def _run(self) -> None:
        await self._committed.wait()
        while True:
            try:
                manifest = await self._write()
            except Exception as error:  # Whatever it is, the shard's work matters more than its checkpoint.
                log.warning("%s: a checkpoint failed, and will be tried again: %r", self._shard, error)
                await asyncio.sleep(LEAST_SECONDS)
            else:
                await self._until_due(manifest)

    async def _until_due(self, last: CheckpointManifest) -> None:
        latest = time.monotonic() + MOST_SECONDS
        await asyncio.sleep(LEAST_SECONDS)
        while (head := self._store.head) and time.monotonic() < latest:
            if head.position - last.position >= RECORDS_PER_ROW * last.rows:
                return
            await asyncio.sleep(LEAST_SECONDS)

    async def _write(self) -> CheckpointManifest:
        async with AsyncExitStack() as stack:
            async with self._connection.consumer(isolation_level="read_uncommitted") as consumer:
                # The first request opens the connections, which the owner need not wait for.
                await consumer.end_offsets(list(self._outputs))
                async with self._busy, asyncio.timeout(_LONGEST_STALL_SECONDS):
                    ends = await consumer.end_offsets(list(self._outputs))
                    snapshot = stack.enter_context(closing(self._store.snapshot()))
                    manifest = self._unfinished_manifest(
                        {self._outputs[each]: end for each, end in ends.items()}
                    )
                    self._committed.clear()
            producer = await stack.enter_async_context(self._producer())
            await self._send_rows(producer, snapshot, manifest)
            # A later commit proves that no other owner had written outputs below those ends.
            await self._committed.wait()
            await self._send(producer, MANIFEST_KEY, msgspec.json.encode(manifest))
        return manifest

    def _unfinished_manifest(self, outputs: dict[str, int]) -> CheckpointManifest:
        head, rows = self._store.head, {key: self._store.get(key) for key in SUMMARY_KEYS}
        assert head is not None
        self._headers = CHECKPOINT_HEADERS[head.format]
        summary = ShardSummary.stored(self._shard.stage, rows)
        rules, moment = summary.health.rules, max(summary.time, int(time.time() * 1000))
        return CheckpointManifest(
            uuid.uuid4().hex, 0, -1, 0, rules, head.changelog_id, head.position, moment, outputs
        )

    async def _send_rows(
        self, producer: AIOKafkaProducer, snapshot: Snapshot, manifest: CheckpointManifest
    ) -> None:
        while rows := snapshot.take(_SLICE_BYTES):
            manifest.last = await self._send(producer, manifest.id.encode(), encode_rows(rows))
            manifest.first = manifest.first if manifest.rows else manifest.last
            manifest.rows += len(rows)

    async def _send(self, producer: AIOKafkaProducer, key: bytes, value: bytes) -> int:
        async with asyncio.timeout(_KAFKA_SECONDS):
            return await send(producer, self._to, [(key, value, self._headers)])
