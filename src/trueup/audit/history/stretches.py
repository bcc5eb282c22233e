"""A stretch of time in which one task had drifted or one node was out, and a command that was withheld."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from trueup.core.inspect import (
    DRIFTS,
    CommandView,
    NodeView,
    PlacementView,
    SightingView,
    SlotView,
    TaskView,
    View,
)

SCHEMA = """
CREATE TABLE stretches (
    key, kind, job, task, attempt, slot, node, began, start, end, outcome, brief, killing
);
CREATE TABLE measured (key, start, end, cpus, memory, gpus);
CREATE TABLE commands (id PRIMARY KEY ON CONFLICT REPLACE, action, reason, job, node, fate, held_by, still);
CREATE TABLE findings (time, kind, command, action, job, task, node, why);
CREATE TABLE still_stuck (id);
CREATE VIEW drift AS SELECT * FROM stretches WHERE kind != 'outage' AND NOT brief;
CREATE VIEW orphans AS SELECT * FROM drift WHERE kind IN ('unwanted', 'unknown') AND outcome != 'wanted'
"""


class Withheld(NamedTuple):
    command: CommandView
    view: View
    by: str | None
    """None if nothing but shadow mode or the level keeps it back."""


def trouble_of(view: View) -> str | None:
    if isinstance(view, TaskView):
        return view.verdict if view.verdict in DRIFTS else None
    if isinstance(view, SightingView):
        return view.trouble
    if isinstance(view, NodeView):
        return "outage" if view.state in ("unknown", "down") else None
    is_empty = isinstance(view, SlotView) and (view.gave_up or bool(view.commands))
    return "missing" if is_empty or isinstance(view, PlacementView) else None


class Stretch:
    """It `began` at one time, and counts from `start`, which is not before the span."""

    def __init__(self, kind: str, view: View, began: int, start: int, grace: int) -> None:
        self.kind, self._view = kind, view
        self._began, self._start, self._grace = began, start, grace
        self._acted_on = self._killing = False
        self._copies = set(view.in_question if isinstance(view, SightingView) else ())

    def see(self, view: View, withheld: Iterable[Withheld]) -> None:
        self._view = view
        commands = [each for each in view.commands if each.action != "probe"]
        self._acted_on |= any(each.tries or each.held_by for each in commands)
        going = [each for each in commands if each.tries] + [each.command for each in withheld if not each.by]
        if any(each.action == "kill" for each in going):
            self._killing = True
            self._copies.update(view.in_question if isinstance(view, SightingView) else ())

    def is_now_wanted(self, view: View) -> bool:
        """A task that is in order because its extra copy has ended is not."""
        if isinstance(view, SightingView):
            return view.verdict == "agreed" and not self._copies.isdisjoint(view.copies)
        return isinstance(view, TaskView) and view.verdict == "agreed"

    def row(self, end: int, outcome: str) -> tuple[Any, ...]:
        view = self._view
        # The two sides' events never arrive at quite the same moment.
        brief = outcome != "ongoing" and not self._acted_on and end - self._began < self._grace
        names = view.job, view.task, getattr(view, "attempt", None), getattr(view, "slot", None), view.node
        return self.kind, *names, self._began, self._start, end, outcome, brief, self._killing
