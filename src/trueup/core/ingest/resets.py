"""Takes in an operator's resets: of a wild epoch, and of a job that was set aside."""

from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.ingest.definitions import refresh_job
from trueup.core.state import keys
from trueup.core.state.attempts import NO_CONTRIBUTION, Attempt, attempts_of
from trueup.core.state.base import EventOrder, Subject
from trueup.core.state.jobs import Group, Job, Slot, slots_of


def reset_epoch(state: JobContext, epoch: int) -> None:
    """Records may have been dropped or removed meanwhile, so no kill goes until the scheduler has sent all again."""
    totals = state.totals
    totals.epoch, totals.reset_epoch, totals.contested = min(totals.epoch, epoch), epoch, None
    state.table.save(totals)
    state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)
    state.scan(ScanKind.RESET_EPOCH, Group.TAG)
    state.scan(ScanKind.RESET_EPOCH, Job.TAG)


def lower_definition(state: JobContext, row: Job | Group) -> None:
    epoch = state.totals.reset_epoch or 0
    if row.order is not None and row.order.epoch > epoch and not _came_after(state, row.order):
        row.order = EventOrder(row.order.time, epoch)
        state.table.save(row)
    if row.unreadable_order is not None and row.unreadable_order.epoch > epoch:
        row.unreadable_order = None
        state.table.save(row)
    if isinstance(row, Job):
        state.scan(ScanKind.RESET_EPOCH, attempts_of(row.job))


def lower_record(state: JobContext, job: Job, attempt: Attempt) -> bool:
    """A record of a wild epoch may say anything, so its attempt is left alone. Returns whether it had one."""
    epoch = state.totals.reset_epoch or 0
    if _came_after(state, attempt.intent):
        return False
    if (shared := state.find_task(job, attempt.task)) is not None and shared.epoch > epoch:
        state.drop_task(job, attempt.task)
    if wild := attempt.epoch > epoch:
        # If the scheduler's new record was dropped already, the new epoch's sync must not find the attempt left out.
        attempt.epoch, attempt.intent, attempt.ignored_epoch = max(epoch, attempt.ignored_epoch), None, 0
        attempt.exempt |= attempt.want is not None
    return wild


def _came_after(state: JobContext, order: EventOrder | None) -> bool:
    """A reset comes by way of the cluster stage, so what the scheduler sends again can overtake it."""
    # One that was sent just before the broker's clock was put right looks older than it is.
    return order is not None and order.time > max(state.event_time, state.progress.put_right_at)


def take_up(state: JobContext, job: Job) -> None:
    """The failure may have left the job's counters wrong, so they are made anew from its rows."""
    if not job.set_aside:
        return
    job.set_aside, job.allowance = False, None
    state.totals.set_aside -= 1
    state.table.save(state.totals)
    job.in_use = job.taking_room = job.adoptable = job.successors = job.needs_slot = job.active = (
        job.surplus
    ) = 0
    job.vacant = job.vacated_without_room = job.with_room = job.given_up = 0
    refresh_job(state, job)
    state.scan(ScanKind.UNCOUNT, slots_of(job.job))
    state.scan(ScanKind.UNCOUNT, attempts_of(job.job))


def uncount(state: JobContext, row: Subject) -> None:
    if isinstance(row, Attempt):
        state.totals.live -= row.contribution.alive
        state.totals.unknown -= row.contribution.unknown
        state.table.save(state.totals)
        row.contribution, row.surplus, row.shares_slot = NO_CONTRIBUTION, False, False
    elif isinstance(row, Slot):
        row.active = row.running = row.to_replace = row.may_be_running = 0
        row.done = row.gave_up = row.has_room = row.handing_over = False
        row.vacancy = row.best_active = row.newest_to_replace = None
    state.table.save(row)
