"""The loop that both stages run: fire what is due, apply the record, then finish the work that it made."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Final

from trueup.core.engine import clock, gates
from trueup.core.engine.context import Context, ScanKind
from trueup.core.engine.records import Effects, Health, Record
from trueup.core.state import keys
from trueup.core.state.base import Subject
from trueup.core.state.shard import Scan
from trueup.messages.common import Common
from trueup.messages.controls import Control
from trueup.messages.events import Enforce, Policy, Start
from trueup.messages.internal import AnyEvent, Gate, Origin, Upgrade
from trueup.messages.versions import Rules, rules_of

UNLIMITED: Final = 2**62
_NEVER: Final = UNLIMITED - 1


class Stage(ABC):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._expected_gates: deque[Gate] = deque()
        self._pinned = False

    @property
    def context(self) -> Context:
        """For `core.inspect`, as is `review`."""
        return self._context

    def review(self, row: Subject) -> None:
        self._review(row)

    @property
    def rules(self) -> Rules:
        return self._context.rules

    def use_rules(self, version: int, *, pinned: bool = False) -> None:
        """Follow this version from the next record on, whatever the state had. If `pinned`, no record changes it."""
        self._pinned = pinned
        if version != self.rules.version:
            self._switch(version)

    def step(self, record: Record, limit: int = UNLIMITED) -> bool:
        """Process one record. False means that `limit` items of work were done: call again with the same record.

        The table may be flushed in between, and a new stage may carry on from it. The effects are the same.
        """
        return self.step_at(record.offset, record.time, record.event, record.origin, limit)

    def step_at(
        self, offset: int, time: int, event: AnyEvent | Common, origin: Origin | None, limit: int
    ) -> bool:
        """The same, for a caller to whom making a `Record` would be a tenth of the cost."""
        context = self._context
        progress = context.progress
        if offset != progress.offset or not progress.applied:
            if not self.advance(offset, time, limit):
                return False
            progress.applied = True
            if origin is None or self._is_new(origin):
                self._apply(time, event, origin)
            self._count_work()
        else:
            context.table.save(progress)
            self._close_expected_gates()
        if not self._work(progress.clock, limit):
            return False
        progress.sync_time = progress.sync_epoch = None
        return True

    def advance(self, offset: int, time: int, limit: int = UNLIMITED) -> bool:
        """Fire the timers that come before the record at `offset`."""
        context = self._context
        progress = context.progress
        context.table.save(progress)
        if offset != progress.offset:
            progress.offset, progress.applied = offset, False
            progress.forwards_made = progress.commands_begun = 0
            if progress.work:
                progress.work = 0
        if self._expected_gates:
            self._close_expected_gates()
        if context.rules.steady_clock:
            time = clock.log_time_at(context, time)
        if not self._work(time, limit):
            return False
        if time > progress.clock:
            progress.clock = time
        return True

    def can_gate(self, position: int) -> bool:
        return gates.can_close(self._context, position)

    def close_gate(
        self, position: int, control: Control | None = None, control_offset: int = 0
    ) -> Gate | None:
        """Hold what a control that has not arrived covers; with none, hold all until the gate's own record.

        `position` is the offset of the next or unfinished record. The gate must be appended to this shard's input in
        the transaction that commits the rows. None means that there is nothing to hold.
        """
        if control is not None and (control_offset <= self.controls_seen or not gates.can_hold(control)):
            return None
        return self._close(
            gates.make(self._context, position, control=control, control_offset=control_offset)
        )

    def missed_beginning(self, since: int, now: int) -> int | None:
        """When a pause began that a command decided at `since` did not heed. The times are the broker's."""
        return gates.missed_beginning(self._context, since, now)

    def begin_pauses(self, position: int, time: int) -> Gate:
        """A gate that holds what the pauses cover which begin by that time."""
        return self._close(gates.make(self._context, position, begun=time))

    @property
    def is_new(self) -> bool:
        return self._context.progress.offset < 0 and self._context.gates is None

    def begin_with(self, position: int, rules: int, controls: Sequence[Policy | Enforce]) -> Gate:
        """A new shard's first gate: it follows that version, under those controls, from its first record."""
        assert self.is_new
        return self._close(gates.make(self._context, position, rules=rules, opening=list(controls)))

    def expect_gates(self, recorded: Iterable[Gate]) -> None:
        """For a replay: the gates in the journal, in their order."""
        closed = self._context.gates.closed if self._context.gates else 0
        self._expected_gates = deque(gate for gate in recorded if gate.number > closed)
        # At once, since the version decides how the first record is read.
        if self._expected_gates and self._expected_gates[0].rules is not None and self.is_new:
            self._close(self._expected_gates.popleft())

    @property
    def is_gated(self) -> bool:
        return gates.is_behind(self._context)

    @property
    def controls_seen(self) -> int:
        return gates.controls_seen(self._context)

    @property
    def has_effects(self) -> bool:
        effects = self._context.effects
        return bool(effects.commands or effects.findings or effects.forwards)

    def take_effects(self) -> Effects:
        effects, self._context.effects = self._context.effects, Effects()
        return effects

    @abstractmethod
    def health(self) -> Health: ...

    @abstractmethod
    def _review_all(self) -> None: ...

    @abstractmethod
    def _receive(self, event: AnyEvent | Common, origin: Origin | None) -> None: ...

    @abstractmethod
    def _visit(self, scan: Scan, row: Subject) -> None: ...

    @abstractmethod
    def _review(self, row: Subject) -> None: ...

    def _apply(self, time: int, event: AnyEvent | Common, origin: Origin | None) -> None:
        context = self._context
        progress = context.progress
        if context.rules.steady_clock:
            progress.event_time = progress.clock if origin is None else clock.entered_at(context, origin.time)
        else:
            progress.event_time = time if origin is None else min(origin.time, time)
        if type(event) is Gate:
            gates.on_own_record(context, event)
        elif type(event) is Upgrade:
            self._upgrade(event)
            progress.has_ticks = context.rules.log_gaps
        else:
            if type(event) is Start and event.partitions:
                progress.has_ticks = context.rules.log_gaps
            self._receive(event, origin)
        if context.gates is not None and context.gates.early:
            gates.drop_arrived(context, context.gates, event, origin)

    def _upgrade(self, event: Upgrade) -> None:
        context = self._context
        if event.rules > self.rules.version and not self._pinned:
            self._switch(event.rules)
            # Every shard must switch before it meets a forward of the new version.
            context.broadcast(event)
            if context.topic == "events":
                context.forward("cluster", 0, event)

    def _switch(self, version: int) -> None:
        context = self._context
        progress = context.progress
        context.rules, progress.rules = rules_of(version), version
        progress.work, progress.broker_time = progress.work or 0, progress.clock - progress.skew
        context.table.save(progress)
        self._review_all()

    def _count_work(self) -> None:
        progress = self._context.progress
        if progress.work is not None:
            progress.work = progress.work + 1
            if self._expected_gates:
                self._close_expected_gates()

    def _close_expected_gates(self) -> None:
        progress, expected = self._context.progress, self._expected_gates
        while expected and (expected[0].offset, expected[0].work) <= (progress.offset, progress.work or 0):
            self._close(expected.popleft())

    def _close(self, gate: Gate) -> Gate:
        if gate.rules is not None and self.is_new:
            if not self._pinned:
                self._switch(gate.rules)
            for control in gate.opening or ():
                if isinstance(control, Policy):
                    self._context.set_policy(control)
                else:
                    self._context.set_level(control)
        gates.close(self._context, gate)
        return gate

    def _pass_on(self, event: AnyEvent) -> bool:
        """Forward a record that belongs elsewhere. Returns whether it did."""
        context, topic = self._context, event.topic
        partition = context.layout.partition_of(event.key) if topic == "events" else 0
        if topic == context.topic and partition == context.partition:
            return False
        context.forward(topic, partition, event)
        return True

    def _is_new(self, origin: Origin) -> bool:
        """A sender that fails before it commits makes its forwards again."""
        high_water = self._context.progress.high_water
        source, place = f"{origin.topic} {origin.partition}", (origin.offset, origin.index)
        if origin.partition >= self._context.layout.partitions or place <= high_water.get(source, (-1, 0)):
            return False
        high_water[source] = place
        return True

    def _work(self, until: int, limit: int) -> bool:
        """Scans go first, then work that is due at time 0, then the review queue, then timers."""
        context = self._context
        progress = context.progress
        while progress.scans or progress.review_queue or context.soonest <= until:
            if limit <= 0:
                return False
            if progress.scans:
                self._scan_one()
            elif progress.review_queue and context.soonest > 0:
                if (row := context.table.get(Subject, progress.review_queue.pop(0))) is not None:
                    self._review(row)
            elif not self._fire_timer(0 if progress.review_queue else until):
                # An empty timer lookup does not count: a new stage makes one that an old stage would not.
                continue
            limit -= 1
            self._count_work()
        return True

    def _fire_timer(self, until: int) -> bool:
        context = self._context
        progress, entry = context.progress, context.table.first(keys.DUE)
        context.soonest = _NEVER if entry is None else int.from_bytes(entry[:8])
        if entry is None or context.soonest > until:
            return False
        if context.soonest > progress.clock:
            progress.clock = progress.event_time = context.soonest
        self._review(context.table.member(Subject, keys.DUE, entry))
        return True

    def _scan_one(self) -> None:
        table, progress = self._context.table, self._context.progress
        scan = table.member(Scan, Scan.TAG, keys.rising(progress.scans - 1))
        suffix = table.first(scan.over, scan.cursor)
        # Behind a new gate it would only hold each command again, and that gate's record begins it afresh.
        is_futile = scan.visit == ScanKind.RELEASE and self.is_gated
        if suffix is None or is_futile or (scan.stop is not None and suffix >= scan.stop):
            table.delete(scan)
            progress.scans -= 1
        else:
            scan.cursor = suffix + b"\0"
            table.save(scan)
            row = table.member(Subject, scan.over, suffix)
            if scan.visit == ScanKind.RELEASE:
                # At once: by the end of a long scan, the view that its gate vouched for would be stale.
                self._review(row)
            else:
                self._visit(scan, row)
