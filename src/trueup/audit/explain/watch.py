"""Runs a shard one item of work at a time, and shows a narrator each row of the target that was touched."""

from collections.abc import Callable

from trueup.audit.explain.narrator import Narrator
from trueup.core import Record, Stage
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
            self._show()

    def process(self, record: Record) -> None:
        self.advance(record.offset, record.time)
        self._narrator.record_arrives(record)
        if self._narrator.is_of_another_job(record):
            # Nearly all are, and need not be followed so closely.
            self._finish(record, _ITEMS_AT_ONCE)
            return
        # With no work allowed, the first slice shows what the record alone changes.
        self._stage.step(record, 0)
        self._show()
        self._finish(record, 1)
        self._narrator.record_done()

    def _finish(self, record: Record, items_at_once: int) -> None:
        done = False
        while not done:
            done = self._stage.step(record, items_at_once)
            self._show()

    def _show(self) -> None:
        if (touched := self._table.take_touched()) or self._stage.has_effects:
            effects = self._stage.take_effects()
            if touched or effects.commands or effects.findings:
                self._narrator.see(touched, effects)
        self._rest()
