"""Runs a shard one item of work at a time, and shows a narrator each row of the target that was touched."""

from collections.abc import Callable

from trueup.audit.explain.narrator import Narrator
from trueup.core import Effects, Record, Stage
from trueup.core.inspect import WatchedTable

_ITEMS_AT_ONCE = 20


class Watch:
    """`rest` is called whenever the table may be flushed."""

    def __init__(
        self, stage: Stage, table: WatchedTable, narrator: Narrator, rest: Callable[[], None]
    ) -> None:
        self._stage = stage
        self._table = table
        self._narrator = narrator
        self._rest = rest

    def advance(self, offset: int, time: int) -> None:
        self._narrator.time_passes()
        done = False
        while not done:
            done = self._stage.advance(offset, time, 1)
            self._show(self._stage.take_effects())

    def process(self, record: Record) -> None:
        self.advance(record.offset, record.time)
        self._narrator.record_arrives(record)
        if self._narrator.is_of_another_job(record):
            # Nearly all are, and need not be followed so closely.
            for effects in self._stage.process(record, _ITEMS_AT_ONCE):
                self._show(effects)
            return
        # With no work allowed, the first slice shows what the record alone changes.
        self._show(next(self._stage.process(record, 0)))
        for effects in self._stage.process(record, 1):
            self._show(effects)
        self._narrator.record_done()

    def _show(self, effects: Effects) -> None:
        if (touched := self._table.take_touched()) or effects.commands or effects.findings:
            self._narrator.see(touched, effects)
        self._rest()
