"""Runs a stage one piece of work at a time, and shows a narrator each row of the target that was touched."""

from collections.abc import Callable

from trueup.audit.explain.narrator import Narrator
from trueup.core import Effects, Record, Stage, Store, Table
from trueup.core.state.base import Row
from trueup.core.state.table import R


class WatchedTable(Table):
    def __init__(self, store: Store, matters: Callable[[Row], bool]) -> None:
        super().__init__(store)
        self._matters = matters
        self.touched: dict[int, tuple[Row, bool]] = {}
        """Each row, and whether it still exists."""

    def add(self, row: R) -> R:
        self._note(row, True)
        return super().add(row)

    def save(self, row: Row) -> None:
        if id(row) not in self.touched:
            self._note(row, True)
        super().save(row)

    def delete(self, row: Row) -> None:
        self._note(row, False)
        super().delete(row)

    def _note(self, row: Row, exists: bool) -> None:
        if self._matters(row):
            self.touched[id(row)] = row, exists


class WatchedStage:
    """Stands in for a stage, and always finishes its work. `rest` is called when the table may be flushed."""

    def __init__(
        self, stage: Stage, table: WatchedTable, narrator: Narrator, rest: Callable[[], None] = lambda: None
    ) -> None:
        self._stage = stage
        self._table = table
        self._narrator = narrator
        self._rest = rest
        self._effects = Effects()

    def advance(self, offset: int, time: int, _limit: int = 0) -> bool:
        self._narrator.time_passes()
        while not self._look(self._stage.advance(offset, time, 1)):
            pass
        return True

    def step(self, record: Record, _limit: int = 0) -> bool:
        self.advance(record.offset, record.time)
        self._narrator.record_arrives(record)
        # With no work allowed, the first call shows what the record alone changes.
        limit = 0
        while not self._look(self._stage.step(record, limit)):
            limit = 1
        self._narrator.record_done()
        return True

    def take_effects(self) -> Effects:
        """Only the forwards: the rest has gone to the narrator."""
        effects, self._effects = self._effects, Effects()
        return effects

    def _look(self, done: bool) -> bool:
        effects = self._stage.take_effects()
        self._effects.forwards += effects.forwards
        if self._table.touched or effects.commands or effects.findings:
            touched, self._table.touched = self._table.touched, {}
            self._narrator.see(list(touched.values()), effects)
        self._rest()
        return done
