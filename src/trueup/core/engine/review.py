"""One look at one subject: how a rule asks about time, doubts and syncs.

Rules keep no timers. Each question notes when its answer could change, and a situation that no rule asks about
during a review has had a break.
"""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from trueup.core.engine.context import Context
from trueup.core.settings import SECOND, Settings
from trueup.core.state.base import Condition, Subject
from trueup.messages.fields import Action
from trueup.messages.reasons import Hold, Reason
from trueup.messages.times import format_duration

_GRACES_UNTIL_OVERDUE: Final = 10

Held = tuple[Hold, str]
"""What holds a command back, and the same in words."""


class Decision(NamedTuple):
    """A command that a rule calls for. `extras` gives its further fields, and is asked only when it is sent."""

    action: Action
    reason: Reason
    why: str
    extras: Callable[[], dict[str, Any]] = dict
    hold: Held | None = None
    copies: tuple[str, ...] = ()
    """For a witness's kill: the ids of the copies that it ends."""
    job_prefix: str | None = None
    """For a task of whose job only this start is known."""


class Review:
    __slots__ = ("_conditions", "_due", "_sync_due", "context", "log_time", "row", "settings")

    def __init__(self, context: Context, row: Subject, settings: Settings) -> None:
        self.context = context
        self.row = row
        self.settings = settings
        self.log_time = context.progress.clock
        self._due: int | None = None
        self._sync_due: int | None = None
        self._conditions: dict[str, Condition] = {}

    def reached(self, time: int) -> bool:
        if time <= self.log_time:
            return True
        if self._due is None or time < self._due:
            self._due = time
        return False

    def since(self, situation: str) -> int:
        condition = self._conditions[situation] = self.row.conditions.get(situation) or Condition(
            self.log_time
        )
        return condition.since

    def lasted(self, situation: str, duration: int) -> bool:
        return self.reached(self.since(situation) + duration)

    def is_past_gap(self, timeout: int, extra: int = 0) -> bool:
        return self.reached(self.context.progress.after_gap(timeout) + extra)

    def is_new(self, situation: str) -> bool:
        """True in the first review of a situation, for findings that are given once."""
        self.since(situation)
        return situation not in self.row.conditions

    def await_sync(self, time: int, situation: str = "", action: Action | None = None) -> None:
        if situation and self.context.on_await_sync is not None:
            self.context.on_await_sync(time, situation, action)
        if self._sync_due is None or time < self._sync_due:
            self._sync_due = time

    def begun(self, situation: str, not_before: int = 0, action: Action | None = None) -> bool:
        """Whether a sync has come since the situation arose, and since `not_before`."""
        condition = self.row.conditions.get(situation) or Condition(self.context.event_time, "awaiting")
        if condition.phase == "awaiting" or self.log_time < not_before:
            sync_time, earliest = self.context.progress.sync_time, max(condition.since, not_before)
            begins = sync_time is not None and sync_time >= earliest
            condition = Condition(condition.since, "begun" if begins else "awaiting")
            if not begins:
                self.await_sync(earliest, situation, action)
        self._conditions[situation] = condition
        return condition.phase == "begun"

    def once_confirmed(self, doubt: str, decision: Decision) -> Decision | None:
        """The decision, if a sync has come `grace` or more after the doubt began."""
        condition = self.row.conditions.get(doubt) or Condition(self.log_time, "doubted")
        if condition.phase != "confirmed":
            self.await_sync(condition.since + self.settings.grace, doubt, decision.action)
        wait = max(_GRACES_UNTIL_OVERDUE * self.settings.grace, SECOND)
        if condition.phase == "doubted" and self.reached(condition.since + wait):
            condition = Condition(condition.since, "overdue")
            why = f"{decision.why}; no sync has confirmed that in {format_duration(self.log_time - condition.since)}"
            self.report_held("no_sync", why, decision)
        self._conditions[doubt] = condition
        return decision if condition.phase == "confirmed" else None

    def once_confirmed_from_sync(self, doubt: str, decision: Decision) -> Decision | None:
        """For a doubt that begins only at a sync."""
        noticed = self.begun(f"{doubt}_noticed", action=decision.action)
        return self.once_confirmed(doubt, decision) if noticed else None

    def report_held(
        self, by: Hold, why: str, decision: Decision | None = None, command: str | None = None
    ) -> None:
        withheld = {"action": decision.action, "reason": decision.reason} if decision else {}
        self.context.report("held", why, by=by, command=command, **withheld, **self.row.names())

    def finish(self) -> None:
        row, context = self.row, self.context
        row.due, row.sync_due, row.conditions = self._due, self._sync_due, self._conditions
        if self._due is not None and self._due < context.soonest:
            context.soonest = self._due
        context.table.save(row)


def confirm_doubts(row: Subject, sync_time: int, grace: int) -> None:
    """Runs before any review at a sync, so no sync confirms a doubt that it began."""
    for doubt, condition in row.conditions.items():
        if condition.phase in ("doubted", "overdue") and sync_time >= condition.since + grace:
            row.conditions[doubt] = Condition(condition.since, "confirmed")
