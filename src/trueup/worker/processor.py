"""Run Kafka records through a stage in memory, and list all that must then be written."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trueup.core import Changes, Store, Table, open_stage
from trueup.core.inspect import ControlsView, ShardSummary
from trueup.log.changelog import Head
from trueup.log.reading import read_lightly
from trueup.log.shards import Shard
from trueup.messages import Enforce, Policy
from trueup.messages.controls import Control
from trueup.messages.internal import Gate
from trueup.messages.times import to_millis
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


class View(NamedTuple):
    """How much a shard had read when it decided on a command."""

    offset: int
    """That of the record in hand."""
    cluster_offset: int
    """The cluster topic's records below this had reached it."""


@dataclass
class Processed:
    head: Head
    changes: Changes
    outbox: Outbox
    records: int = 0
    view: View | None = None
    """That of the first command."""
    can_gate: bool = True
    read_to: int = 0
    """The position, or past the transaction markers that follow it."""
    last_gate: int | None = None
    """The offset of the last record that it wrote to the shard's own input, once it is committed."""
    relayed_to: int | None = None
    """The position in the nodes topic."""


class Processor:
    """A shard's stage and what it holds in memory. It is ahead of the store until its output is committed."""

    def __init__(self, context: Context, shard: Shard, store: Store, head: Head) -> None:
        self.head = head
        """As of the last commit."""
        self.waiting: deque[Fetched] = deque()
        self._context = context
        self._shard = shard
        self._table = Table(store)
        self._taken: list[Fetched] = []
        self._open_stage()
        self._cluster_offset = self._stage.controls_seen + 1
        self.on_commit(head)

    @property
    def rules(self) -> int:
        return self._stage.rules.version

    @property
    def controls_seen(self) -> int:
        return self._stage.controls_seen

    @property
    def controls(self) -> ControlsView:
        return ShardSummary.following(self._stage).controls

    @property
    def is_new(self) -> bool:
        return self._stage.is_new

    @property
    def is_gated(self) -> bool:
        return self._stage.is_gated

    @property
    def has_only_ticks(self) -> bool:
        """Since the last commit. They are those that the cluster stage passes on."""
        return len(self._taken) == self._ticks

    @property
    def can_gate(self) -> bool:
        return self._stage.can_gate(self.head.position)

    def close_gate(self, control: Control | None = None, offset: int = 0) -> None:
        """At the start of a batch: for a control and its offset, or else because the shard is behind."""
        if (gate := self._stage.close_gate(self.head.position, control, offset)) is not None:
            self._outbox.add_gate(gate)

    def missed_pause(self, batch: Processed, now: int) -> int | None:
        """When a scheduled pause began, if that was after the batch's first command by the log, and is now past."""
        return self._stage.missed_beginning(min(to_millis(each.time) for each in batch.outbox.commands), now)

    def begin_pauses(self, time: int) -> None:
        self._outbox.add_gate(self._stage.begin_pauses(self.head.position, time))

    def begin_with(self, rules: int, controls: Sequence[Policy | Enforce]) -> None:
        self._outbox.add_gate(self._stage.begin_with(self.head.position, rules, controls))

    def begin_as_before(self, gate: Gate) -> None:
        """The gate is in the input already."""
        self._stage.expect_gates([gate])

    def rewind(self, batch: Processed) -> None:
        """Forget all since the last commit, which that batch holds."""
        self._table.take_back(batch.changes)
        self.waiting.extendleft(reversed(self._taken))
        self._open_stage()
        self._cluster_offset = self._committed_cluster_offset
        self.on_commit(self.head)

    def _open_stage(self) -> None:
        self._stage = open_stage(self._table, self._context.layout, *self._shard)

    def on_commit(self, head: Head) -> None:
        self.head, self._taken, self._committed_cluster_offset = head, [], self._cluster_offset
        self._outbox = Outbox(self._context, self._shard, head.signature)
        self._view: View | None = None
        self._ticks = 0

    async def process(
        self, more: Callable[[], Awaitable[bool]], is_enough: Callable[[View | None], bool] = lambda _: False
    ) -> Processed:
        """Take one transaction's worth of records. While there is nothing to publish, `more` may add to them.

        `is_enough` is asked after each slice, with the view of the first command.
        """
        outbox, can_gate, spent = self._outbox, self.can_gate, 0.0
        # Where no gate fits, the batch ends with the record in hand, so that one can follow it.
        most_records = math.inf if can_gate else 1

        def fill() -> bool:
            nonlocal spent
            began = time.thread_time()
            self._process_slice(most_records)
            spent += time.thread_time() - began
            is_full = spent >= _TRANSACTION_SECONDS or outbox.size >= _TRANSACTION_BYTES
            return is_full or len(self._taken) >= most_records or is_enough(self._view)

        # The first slice needs no turn, so a shard with little to do never waits for one with much.
        while not fill():
            if self.waiting:
                async with self._context.turn:
                    while self.waiting:
                        await asyncio.sleep(0)
                        if fill():
                            return self.take_batch(can_gate)
            if not outbox.is_empty or not await more():
                break
        return self.take_batch(can_gate)

    def take_batch(self, can_gate: bool = True) -> Processed:
        """All since the last commit."""
        head = self.head
        if self._taken:
            head = head._replace(position=self._taken[-1].offset + 1, last_time=self._taken[-1].timestamp)
        return Processed(head, self._table.flush(), self._outbox, len(self._taken), self._view, can_gate)

    def _process_slice(self, most_records: float) -> None:
        waiting, taken, stage, outbox = self.waiting, self._taken, self._stage, self._outbox
        clock, signature = time.monotonic, self.head.signature
        deadline = clock() + _SLICE_SECONDS
        while waiting and len(taken) < most_records:
            raw = waiting[0]
            event, origin, fault = read_lightly(raw.value, raw.headers, signature, stage.rules)
            if event is not None:
                if origin is not None and origin.topic == "cluster":
                    self._cluster_offset = max(self._cluster_offset, origin.offset + 1)
                try:
                    while True:
                        done = stage.step_at(raw.offset, raw.timestamp, event, origin, _DUE_ITEMS)
                        if stage.has_effects:
                            self._take_effects(raw.offset)
                        if done:
                            break
                        if clock() > deadline or outbox.size >= _TRANSACTION_BYTES:
                            return
                except Exception as error:
                    error.add_note(f"while processing offset {raw.offset} of {self._shard}")
                    raise
                if origin is not None and event.type == "tick":
                    self._ticks += 1
            # Only now, since a record whose due work spans transactions is read once in each.
            if fault is not None:
                outbox.add_dead_letter(raw, fault)
            taken.append(waiting.popleft())
            if clock() > deadline or outbox.size >= _TRANSACTION_BYTES:
                return

    def _take_effects(self, offset: int) -> None:
        self._outbox.add(self._stage.take_effects(), self._stage.controls_seen)
        if self._view is None and self._outbox.commands:
            self._view = View(offset, self._cluster_offset)
