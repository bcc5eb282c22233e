"""Move what nodes have signed from the nodes topic into the cluster topic, as a part of the cluster shard's work."""

import asyncio
import logging
import time
from collections import deque
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from faust.types import TP

from trueup.core import Changes
from trueup.core.inspect import RELAY_KEY, read_relay
from trueup.errors import TrueupError
from trueup.kafka.aiokafka_patches import AS_PARSED
from trueup.kafka.letters import size_of
from trueup.kafka.topics import ensure_nodes_topic
from trueup.log.changelog import Head
from trueup.log.shards import CLUSTER
from trueup.messages import encode
from trueup.messages.internal import Relayed
from trueup.store.shard_store import ShardStore
from trueup.worker.admitting import Admitter
from trueup.worker.asking import cancel
from trueup.worker.context import Context
from trueup.worker.faust.inbox import Fetched
from trueup.worker.outbox import Outbox
from trueup.worker.processor import Processed

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05

# One batch is all that a flood can put ahead of a pause or a sync.
_BATCH_SECONDS = 0.2
_SLICE_SECONDS = 0.01
_BATCH_BYTES = 4 << 20
_FETCH_RECORDS = 2000
_FETCH_MS = 200
_RECORD_OVERHEAD_BYTES = 300
_MARK_SECONDS = 1.0
_ANSWER_SECONDS = 10
_RETRY_SECONDS = 2.0


class _Fetch(NamedTuple):
    records: deque[Fetched]
    position: int
    heard_to: int
    """Once these records are relayed, so is all that entered before this time."""
    size: int = 0


class Relay:
    """It does nothing until a node has a key, so a worker with no right to the topic runs as ever."""

    def __init__(self, context: Context, store: ShardStore) -> None:
        self._context, self._store = context, store
        self._source = TP(context.connection.topics.nodes, 0)
        self._admitter = Admitter(self._source.topic, store.get)
        self._reader: asyncio.Task[None] | None = None
        self._fetched: deque[_Fetch] = deque()
        self._has_room = asyncio.Event()
        self._position = self._broker_time = 0
        self._complaint: str | None = None

    async def aclose(self) -> None:
        if self._reader:
            await cancel(self._reader)

    @property
    def is_on(self) -> bool:
        return self._reader is not None

    @property
    def has_records(self) -> bool:
        return any(each.records for each in self._fetched)

    async def next_batch(self, head: Head) -> Processed | None:
        """The store must hold all that earlier batches led to: it has the position, the keys and their use."""
        self._broker_time = head.last_time or 0
        if self._reader is None:
            if (progress := read_relay(self._store.get(RELAY_KEY))) is not None:
                self._position = progress.position
                self._reader = asyncio.create_task(self._read(), name="relay")
        elif self._reader.done():
            self._reader.result()
        if not self._fetched:
            return None
        outbox, spent, position, heard_to = Outbox(self._context, CLUSTER, head.signature), 0.0, 0, 0
        next_turn = _SLICE_SECONDS
        while self._fetched and spent < _BATCH_SECONDS and outbox.size < _BATCH_BYTES:
            began, records = time.thread_time(), self._fetched[0].records
            if records:
                self._admit(record := records.popleft(), outbox)
                position, heard_to = record.offset + 1, record.timestamp
            if not records:
                _, position, heard_to, _ = self._fetched.popleft()
                self._has_room.set()
            spent += time.thread_time() - began
            if spent >= next_turn:
                # The worker's other shards and its connections get a turn.
                next_turn += _SLICE_SECONDS
                await asyncio.sleep(0)
        mark = Relayed(position=position, heard_to=heard_to, used=self._admitter.end_batch())
        outbox.add_own(mark.key.encode(), encode(mark))
        return Processed(head, Changes({}, {}), outbox, relayed_to=position)

    def _admit(self, record: Fetched, outbox: Outbox) -> None:
        events, fault = self._admitter.admit(record)
        for key, value in events:
            outbox.add_own(key, value)
        if fault is not None:
            outbox.add_dead_letter(record, fault, self._source)

    async def _read(self) -> None:
        context = self._context
        while True:
            try:
                await ensure_nodes_topic(context.connection, context.options.replication)
                # Uncommitted records too, so that no open transaction can hide the other nodes behind it.
                options = {"isolation_level": "read_uncommitted", "fetch_max_wait_ms": _FETCH_MS}
                async with context.connection.consumer(**options, **AS_PARSED) as consumer:
                    await self._follow(consumer, TopicPartition(*self._source))
            except (KafkaError, TrueupError, TimeoutError) as error:
                if (complaint := str(error) or "no answer") != self._complaint:
                    self._complaint = complaint
                    log.warning(
                        "Cannot read %s, so nodes with keys are unheard: %s", self._source.topic, complaint
                    )
            await asyncio.sleep(_RETRY_SECONDS)

    async def _follow(self, consumer: AIOKafkaConsumer, source: TopicPartition) -> None:
        consumer.assign([source])
        async with asyncio.timeout(_ANSWER_SECONDS):
            first = (await consumer.beginning_offsets([source]))[source]
            last = (await consumer.end_offsets([source]))[source]
        if not first <= self._position <= last:
            log.warning("%s has lost records that were not yet read. Going on from its start", source.topic)
            self._position = first
        consumer.seek(source, self._position)
        # To be at the end proves nothing until a fetch has been answered.
        while consumer.highwater(source) is None:
            await self._fetch(consumer, source)
        self._complaint = None
        while True:
            known_time, until = self._broker_time, time.monotonic() + _MARK_SECONDS
            async with asyncio.timeout(_ANSWER_SECONDS):
                end = (await consumer.end_offsets([source]))[source]
            while self._position < end:
                await self._fetch(consumer, source)
            await self._hand_over(_Fetch(deque(), self._position, known_time))
            while time.monotonic() < until:
                await self._fetch(consumer, source)

    async def _fetch(self, consumer: AIOKafkaConsumer, source: TopicPartition) -> None:
        async with asyncio.timeout(_ANSWER_SECONDS):
            records = (await consumer.getmany(timeout_ms=_FETCH_MS, max_records=_FETCH_RECORDS)).get(source)
            self._position = await consumer.position(source)
        if records:
            size = sum(map(size_of, records)) + _RECORD_OVERHEAD_BYTES * len(records)
            await self._hand_over(_Fetch(deque(records), self._position, records[-1].timestamp, size))

    async def _hand_over(self, fetch: _Fetch) -> None:
        self._fetched.append(fetch)
        while sum(each.size for each in self._fetched) > _BATCH_BYTES:
            self._has_room.clear()
            await self._has_room.wait()
