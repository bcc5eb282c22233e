"""Run Kafka records through a stage in memory, and list all that must then be written."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from trueup.core import Changes, ClusterStage, JobStage, Record, Store, Table
from trueup.log.reading import read_record
from trueup.log.shards import Shard
from trueup.worker.context import Context
from trueup.worker.faust.inbox import Fetched
from trueup.worker.outbox import Outbox

# A transaction ends after this much processing, even in the middle of one record's due work. It is CPU time: by the
# clock, a busy machine would make transactions small just when their cost can least be afforded.
_TRANSACTION_SECONDS = 0.2
# It also ends at this much output: a small record can call for a million commands, each with a large spec.
_TRANSACTION_BYTES = 8 << 20
# The worker's other shards and its connections get a turn between slices.
_SLICE_SECONDS = 0.01
_DUE_ITEMS = 50


@dataclass
class Processed:
    position: int
    changes: Changes
    outbox: Outbox
    records: int


class Processor:
    """A shard's stage and what it holds in memory. It is ahead of the store until its output is committed."""

    def __init__(self, context: Context, shard: Shard, store: Store, position: int) -> None:
        self.position = position
        self.waiting: deque[Fetched] = deque()
        self._context = context
        self._shard = shard
        self._table = Table(store)
        self._stage = (
            JobStage(self._table, context.layout, shard.partition)
            if shard.stage == "events"
            else ClusterStage(self._table, context.layout)
        )

    async def process(self, more: Callable[[], Awaitable[bool]]) -> Processed:
        """Take one transaction's worth of records. While there is nothing to publish, `more` may add to them."""
        outbox = Outbox(self._context, self._shard)
        records, spent = 0, 0.0
        while True:
            began, waiting = time.thread_time(), len(self.waiting)
            self._process_slice(outbox)
            spent += time.thread_time() - began
            records += waiting - len(self.waiting)
            if spent >= _TRANSACTION_SECONDS or outbox.size >= _TRANSACTION_BYTES:
                break
            if self.waiting:
                await asyncio.sleep(0)
            elif not outbox.is_empty or not await more():
                break
        return Processed(self.position, self._table.flush(), outbox, records)

    def _process_slice(self, outbox: Outbox) -> None:
        waiting, stage, clock = self.waiting, self._stage, time.monotonic
        deadline = clock() + _SLICE_SECONDS

        def is_over() -> bool:
            return clock() > deadline or outbox.size >= _TRANSACTION_BYTES

        while waiting:
            raw = waiting[0]
            event, origin, fault = read_record(raw.value, raw.headers)
            if event is not None:
                record = Record(raw.offset, raw.timestamp, event, origin)
                try:
                    while True:
                        done = stage.step(record, _DUE_ITEMS)
                        if stage.has_effects:
                            outbox.add(stage.take_effects())
                        if done:
                            break
                        if is_over():
                            return
                except Exception as error:
                    error.add_note(f"while processing offset {raw.offset} of {self._shard}")
                    raise
            # Only now, since a record whose due work spans transactions is read once in each.
            if fault is not None:
                outbox.add_dead_letter(raw, fault)
            self.position = waiting.popleft().offset + 1
            if is_over():
                return
