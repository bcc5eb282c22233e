"""The loop that both stages run: fire what is due, apply the record, then finish the work that it made."""

from abc import ABC, abstractmethod

from trueup.core.engine.context import Context
from trueup.core.engine.records import Effects, Record
from trueup.core.state import keys
from trueup.core.state.base import Subject
from trueup.core.state.shard import Scan
from trueup.messages.internal import AnyEvent, Origin

# Raise it when the same log would give other commands or findings.
RULES_VERSION = 1

UNLIMITED = 2**62
_NEVER = UNLIMITED - 1


class Stage(ABC):
    def __init__(self, context: Context) -> None:
        self._context = context

    def step(self, record: Record, limit: int = UNLIMITED) -> bool:
        """Fold one record. False means that `limit` items of work were done: call again with the same record.

        The table may be flushed in between, and a new stage may carry on from it. The effects are the same.
        """
        context = self._context
        progress = context.progress
        offset, time, event, origin = record
        if offset != progress.offset or not progress.applied:
            if not self.advance(offset, time, limit):
                return False
            progress.applied = True
            if origin is None:
                progress.event_time = time
                self._receive(event, None)
            elif self._is_new(origin):
                progress.event_time = min(origin.time, time)
                self._receive(event, origin)
        else:
            context.table.save(progress)
        if not self._work(progress.clock, limit):
            return False
        progress.sync_time = progress.sync_epoch = None
        return True

    def advance(self, offset: int, time: int, limit: int = UNLIMITED) -> bool:
        """Fire the timers that come before the record at `offset`."""
        progress = self._context.progress
        self._context.table.save(progress)
        if offset != progress.offset:
            progress.offset, progress.applied = offset, False
            progress.forwards_made = progress.commands_begun = 0
        if not self._work(time, limit):
            return False
        if time > progress.clock:
            progress.clock = time
        return True

    @property
    def has_effects(self) -> bool:
        effects = self._context.effects
        return bool(effects.commands or effects.findings or effects.forwards)

    def take_effects(self) -> Effects:
        effects, self._context.effects = self._context.effects, Effects()
        return effects

    @abstractmethod
    def _receive(self, event: AnyEvent, origin: Origin | None) -> None: ...

    @abstractmethod
    def _visit(self, scan: Scan, row: Subject) -> None: ...

    @abstractmethod
    def _review(self, row: Subject) -> None: ...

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
        """Sweeps go first, then work that is due at time 0, then the agenda, then timers."""
        context = self._context
        progress = context.progress
        while progress.scans or progress.review_queue or context.soonest <= until:
            if limit <= 0:
                return False
            limit -= 1
            if progress.scans:
                self._scan_one()
            elif progress.review_queue and context.soonest > 0:
                if (row := context.table.get(Subject, progress.review_queue.pop(0))) is not None:
                    self._review(row)
            elif not self._fire_timer(0 if progress.review_queue else until):
                # A look that finds nothing is not work, or a new stage with a limit of 1 would never move.
                limit += 1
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
        if suffix is None or (scan.stop is not None and suffix >= scan.stop):
            table.delete(scan)
            progress.scans -= 1
        else:
            scan.cursor = suffix + b"\0"
            table.save(scan)
            self._visit(scan, table.member(Subject, scan.over, suffix))
