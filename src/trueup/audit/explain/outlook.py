"""How a target stands at the end of the log: what is held or awaited, and why a live task is not killed."""

from collections.abc import Callable, Iterator
from itertools import islice

from trueup.audit.explain import wording
from trueup.audit.explain.narrator import matters, settings_for
from trueup.audit.explain.story import Target
from trueup.audit.scope import stamp
from trueup.core.engine.context import Context
from trueup.core.engine.job_context import JobContext
from trueup.core.settings import Settings, doubled
from trueup.core.state.attempts import Attempt, attempts_of
from trueup.core.state.base import OpenCommand, Subject
from trueup.core.state.jobs import Job, Placement, Slot, slots_of
from trueup.core.state.keys import name
from trueup.core.state.nodes import WatchedNode
from trueup.messages.times import format_duration

_MOST_LINES = 30
_MOST_ATTEMPTS = 3


def rows_of(target: Target, state: Context) -> Iterator[Subject]:
    if target.job is None:
        stretches = [(WatchedNode.TAG, name(target.node or ""))]
    elif target.task is not None:
        stretches = [(attempts_of(target.job), name(target.task))]
    else:
        job = name(target.job)
        stretches = [
            (Job.TAG, job),
            (attempts_of(target.job), b""),
            (slots_of(target.job), b""),
            (Placement.TAG, job),
        ]
    for bucket, start in stretches:
        while (row := state.table.first_row(Subject, bucket, start)) is not None and matters(target, row):
            yield row
            start = row.suffix() + b"\0"


def outlook(
    target: Target, state: Context, mass_silence: Callable[[], bool], rest: Callable[[], None]
) -> list[str]:
    """`mass_silence` is asked only if it matters, and `rest` is called between rows."""
    judge, more = _Judge(state, settings_for(state, target.job), mass_silence), 0
    lines: list[str] = []
    rows = rows_of(target, state)
    for row in islice(rows, _MOST_ATTEMPTS) if target.task else rows:
        for line in judge.standing(row, in_full=target.task is not None):
            if len(lines) < _MOST_LINES:
                lines.append(line)
            else:
                more += 1
        rest()
    if more:
        lines.append(f"And {more:,} more such lines: ask about a task by its name.")
    return lines or ["Nothing is open, held or awaited."]


class _Judge:
    def __init__(self, state: Context, settings: Settings, mass_silence: Callable[[], bool]) -> None:
        self._state = state
        self._settings = settings
        self._mass_silence = mass_silence

    def standing(self, row: Subject, *, in_full: bool) -> Iterator[str]:
        who = wording.name_of(row)
        waits = [*(self._need(need, who) for need in row.commands), *self._waits(row, who)]
        if isinstance(row, Job):
            count = "" if row.count is None else f", and {row.active} of its count of {row.count}"
            status = "stopped" if row.stopped else "defined" if row.declared else "not defined"
            yield f"The job is {status}. Attempts known: {row.attempts}{count}."
        elif isinstance(row, Attempt):
            waits += self._silence(row)
            over, called_for = row.found in ("ended", "lost"), any(n.action == "kill" for n in row.commands)
            spared = None if over or called_for else self._spared(row)
            if in_full or waits or (row.found == "alive" and (not row.wanted or row.left_alone)):
                yield f"{wording.known_of(row)}."
                waits = [f"{who} is not being killed: {spared}.", *waits] if spared else waits
        yield from waits

    def _need(self, need: OpenCommand, who: str) -> str:
        settings, what = self._settings, f"The {need.action} for {who} ({need.reason})"
        if need.held_by is not None:
            return f"{what} is held by {need.held_by}: {wording.HOLDS[need.held_by]}."
        if not need.tries:
            wait = (
                f"{stamp(need.since + settings.patience)} (patience is {format_duration(settings.patience)})"
            )
            return f"{what} waits until {wait}, in case the scheduler puts it right itself."
        sent = f"{what} was last sent at {stamp(need.last_try)}, as try {need.tries} of {need.id}"
        if need.tries_ended and need.failed_at is not None:
            again = stamp(need.failed_at + settings.start_over)
            return f"{sent}. It was refused or ran out of tries, and starts over at {again}."
        again = stamp(need.last_try + doubled(settings.retry, need.tries - 1, settings.max_retry))
        return f"{sent}. trueup waits to hear that it worked, and looks again at {again}."

    def _waits(self, row: Subject, who: str) -> Iterator[str]:
        for situation, mark in row.conditions.items():
            if mark.phase in ("doubted", "overdue"):
                due = stamp(mark.since + self._settings.grace)
                held = f" It is held by no_sync: {wording.HOLDS['no_sync']}." * (mark.phase == "overdue")
                yield (
                    f"Since {stamp(mark.since)} there is a doubt about {who}: {wording.doubt_of(situation)}. "
                    f"trueup waits for a sync from {due} on; {self._last_sync()}.{held}"
                )
            elif mark.phase == "awaiting":
                yield f"The next step for {who} waits for a sync; {self._last_sync()}."
            elif situation == "not_fenced":
                yield f"Replacing {who} is held by not_fenced: {wording.HOLDS['not_fenced']}."
        if isinstance(row, Slot) and row.gave_up:
            yield f"{who} stays empty: it has failed max_attempts ({self._settings.max_attempts}) times."
        elif isinstance(row, Slot) and row.vacancy is not None and row.failures_in_a_row:
            settings = self._settings
            until = row.failed_at + doubled(settings.backoff, row.failures_in_a_row - 1, settings.max_backoff)
            if until > self._state.log_time:
                yield f"{who} backs off until {stamp(until)}. Failures in a row: {row.failures_in_a_row}."

    def _spared(self, attempt: Attempt) -> str:
        if attempt.exempt:
            return "its last record could mean anything, so it is left alone until a good one comes"
        if attempt.reused:
            return "its name was used again without a higher `attempt`, so trueup cannot tell the two apart"
        if attempt.found != "alive":
            return "nothing says that it is alive"
        if attempt.adopted:
            return "its job is short of its count, so it is to be adopted"
        if any(mark.phase in ("doubted", "overdue", "awaiting") for mark in attempt.conditions.values()):
            return "no sync has confirmed that it should be"
        if attempt.want is None:
            return f"`unknown` is {self._settings.unknown} for this job"
        if attempt.want == "finished":
            until = stamp((attempt.finished_at or 0) + self._settings.exit_grace)
            return f"it has until {until} (exit_grace) to exit by itself"
        if attempt.contribution.role == "leaver":
            return "its node is draining, and it is spared until its replacement runs"
        return "the scheduler wants it"

    def _silence(self, attempt: Attempt) -> Iterator[str]:
        node = self._state.find_node(attempt.node) if isinstance(self._state, JobContext) else None
        if node is not None and node.state == "unknown" and attempt.found in ("alive", "unseen"):
            lost_after = format_duration(self._settings.lost_after)
            wait = f"Silence proves nothing until it has lasted lost_after ({lost_after})"
            held = f"Its loss is held by mass_silence: {wording.HOLDS['mass_silence']}"
            yield f"Its node {node.node} is silent. {held if self._mass_silence() else wait}."

    def _last_sync(self) -> str:
        synced_at = self._state.totals.synced_at if isinstance(self._state, JobContext) else None
        return "there has been none yet" if synced_at is None else f"the last came at {stamp(synced_at)}"
