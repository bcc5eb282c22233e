"""After a change of policy every row is looked at again, a slice each second, so that new events need not wait."""

from typing import Final

from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.rules.attempts import is_in_order
from trueup.core.settings import SECOND
from trueup.core.state import keys
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import Subject
from trueup.core.state.jobs import Job, Slot
from trueup.core.state.shard import Budget, Scan, Sweep, WaitingScan

# A slice takes about a twentieth of a second. A row that is only read counts as 1.
_SLICE: Final = 6000
_VISIT: Final = 4
_VISIT_OF_JOB: Final = 8


def begin(state: JobContext, *, changes_exclusion: bool) -> None:
    """The scans that are queued next are the sweep's. It replaces one that is under way."""
    sweep = state.sweep = state.only_row(Sweep())
    sweep.changes_exclusion |= changes_exclusion
    sweep.left, sweep.waiting, sweep.has_waited, sweep.due = _SLICE, (), False, None
    state.table.save(sweep)
    state.scan(ScanKind.END_SWEEP, Sweep.TAG)


def go_on(state: JobContext, sweep: Sweep) -> None:
    for each in sweep.waiting:
        state.table.add(Scan(state.progress.scans, each.visit, each.over, each.cursor, each.stop, each.about))
        state.progress.scans += 1
    sweep.left, sweep.waiting, sweep.due = _SLICE, (), None
    state.table.save(sweep)


def end(state: JobContext, sweep: Sweep) -> None:
    state.table.delete(sweep)
    state.sweep = None
    if sweep.changes_exclusion:
        state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)


def may_skip(state: JobContext, sweep: Sweep, row: Subject) -> bool:
    """Most rows are of work that runs as it should, and no other setting than `at_most_one` bears on those."""
    if sweep.changes_exclusion or row.due is not None or row.sync_due is not None or row.conditions:
        return False
    if isinstance(row, Attempt):
        job = state.job(row.job)
        return not (job.sightings or row.claims or row.nodeless) and is_in_order(state, job, row)
    return isinstance(row, Slot) and row.active > 0


def count(state: JobContext, sweep: Sweep, row: Subject, *, skipped: bool) -> None:
    sweep.left -= 1 if skipped else _VISIT_OF_JOB if isinstance(row, Job) else _VISIT
    state.table.save(sweep)
    if sweep.left <= 0:
        _put_off(state, sweep)


def _put_off(state: JobContext, sweep: Sweep) -> None:
    scans = [state.table.member(Scan, Scan.TAG, keys.rising(depth)) for depth in range(state.progress.scans)]
    for scan in scans:
        state.table.delete(scan)
    state.progress.scans = 0
    sweep.waiting = tuple([WaitingScan(s.visit, s.over, s.cursor, s.stop, s.about) for s in scans])
    state.review_at(sweep, state.log_time + SECOND)
    if not sweep.has_waited:
        sweep.has_waited = True
        # These cannot wait their turn: the new policy may withdraw a command, or give a task longer to appear.
        state.scan(ScanKind.REVIEW, Budget.TAG)
        state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)
        for bucket in (keys.OPEN_COMMANDS, keys.NODELESS + b"\0", keys.NODELESS + b"\1"):
            state.scan(ScanKind.REFRESH, bucket)
