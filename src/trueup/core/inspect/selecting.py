"""The rows of one task, job or node: finding them, and noticing when they change."""

from collections.abc import Iterator
from typing import NamedTuple

from trueup.core.inspect.viewing import view_of
from trueup.core.inspect.views import View
from trueup.core.state.attempts import Attempt, attempts_of
from trueup.core.state.base import Row, Subject
from trueup.core.state.jobs import Job, Placement, Slot, slots_of
from trueup.core.state.keys import after_prefix, name
from trueup.core.state.nodes import WatchedNode
from trueup.core.state.store import Store
from trueup.core.state.table import R, Table
from trueup.core.state.witnesses import Sighting, Witness, sightings_of

_KEYS_AT_ONCE = 1000


class Selection(NamedTuple):
    """A task's attempts; or all of a job; or, with no job, a node."""

    job: str | None = None
    task: str | None = None
    node: str | None = None

    def keys(self, store: Store) -> Iterator[bytes]:
        """A task's newest attempt comes first."""
        for prefix in self._prefixes():
            start, stop = prefix, after_prefix(prefix)
            while keys := store.keys(start, stop, _KEYS_AT_ONCE):
                yield from keys
                start = keys[-1] + b"\0"

    def has(self, row: Row) -> bool:
        if self.job is None:
            return isinstance(row, WatchedNode | Witness) and row.node == self.node
        if isinstance(row, Attempt | Sighting):
            return row.job == self.job and self.task in (None, row.task)
        return self.task is None and isinstance(row, Job | Slot | Placement) and row.job == self.job

    def _prefixes(self) -> list[bytes]:
        if self.job is None:
            return [kind.TAG + name(self.node or "") for kind in (WatchedNode, Witness)]
        if self.task is not None:
            return [rows + name(self.task) for rows in (attempts_of(self.job), sightings_of(self.job))]
        job = name(self.job)
        return [
            Job.TAG + job,
            attempts_of(self.job),
            sightings_of(self.job),
            slots_of(self.job),
            Placement.TAG + job,
        ]


class WatchedTable(Table):
    """With no selection, it watches every row that has a view."""

    def __init__(self, store: Store, selection: Selection | None = None) -> None:
        super().__init__(store)
        self._selection = selection
        self._touched: dict[int, tuple[Row, bool]] = {}

    def take_touched(self) -> list[tuple[bytes, View, bool]]:
        """The selected rows that were written since the last call: key, view, and whether the row still exists."""
        touched, self._touched = self._touched, {}
        return [(row.key(), view, exists) for row, exists in touched.values() if (view := view_of(row))]

    def add(self, row: R) -> R:
        self._note(row, True)
        return super().add(row)

    def save(self, row: Row) -> None:
        if id(row) not in self._touched:
            self._note(row, True)
        super().save(row)

    def delete(self, row: Row) -> None:
        self._note(row, False)
        super().delete(row)

    def _note(self, row: Row, exists: bool) -> None:
        if self._selection.has(row) if self._selection else isinstance(row, Subject):
            self._touched[id(row)] = row, exists
