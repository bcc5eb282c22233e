"""Shares out a counted job's room and picks its surplus, one move at a time.

Slots with room and surplus attempts are each the front of an ordered index. A move shifts one member across
the boundary, so the cost follows what changed and not the size of the job.
"""

from trueup.core.accounting import slots
from trueup.core.accounting.contributions import refresh_attempt
from trueup.core.engine.job_context import JobContext
from trueup.core.rules import counts
from trueup.core.state import keys
from trueup.core.state.attempts import Attempt
from trueup.core.state.jobs import EMPTY, VACATED, Job, Slot
from trueup.core.state.keys import name


def balance(state: JobContext, job: Job) -> None:
    job.balance_at_sync = False
    moved = (
        _assign_slot(state, job)
        or _adopt(state, job)
        or _share_room(state, job)
        or _choose_surplus(state, job)
    )
    job.unbalanced = moved
    state.table.save(job)


def _at_sync(state: JobContext, job: Job) -> bool:
    """Whether a sync is in hand; if not, the next one comes back to this job."""
    job.balance_at_sync |= state.progress.sync_time is None
    return state.progress.sync_time is not None


def _assign_slot(state: JobContext, job: Job) -> bool:
    attempt = state.table.first_row(Attempt, keys.NEEDS_SLOT + name(job.job)) if job.needs_slot else None
    if attempt is not None:
        refresh_attempt(state, job, attempt)
        state.enqueue_review(attempt)
    return attempt is not None


def _adopt(state: JobContext, job: Job) -> bool:
    """Confirmed unknown tasks are adopted, oldest first, while fewer than `count` are active."""
    if not counts.can_adopt(job) or not _at_sync(state, job):
        return False
    attempt = state.table.first_row(Attempt, keys.ADOPTABLE + name(job.job))
    assert attempt is not None
    earlier = None if attempt.slot is None else state.find_slot(job.job, attempt.slot)
    if not counts.keeps_its_slot(job, earlier, state.settings_of(job)):
        attempt.slot = None
    attempt.adopted = True
    refresh_attempt(state, job, attempt)
    if not attempt.adopted:
        # Its slot is complete. Version 1 tried again without end, so no version needs a gate for this.
        attempt.adoption_refused = True
        refresh_attempt(state, job, attempt)
    state.enqueue_review(attempt)
    return True


def _share_room(state: JobContext, job: Job) -> bool:
    """Room goes to vacated slots, then to empty slots; the lowest first."""
    room = counts.room(job)
    worst = state.table.first_row(Slot, keys.WITH_ROOM + name(job.job)) if job.with_room else None
    if worst is not None and job.with_room > room:
        slots.give_room(state, job, worst, False)
        return True
    if room == 0:
        return False
    vacancy, number = _best_claim(state, job)
    outranks = worst is not None and (vacancy, number) < (worst.vacancy or VACATED, worst.number)
    if job.with_room == room:
        if worst is not None and outranks:
            slots.give_room(state, job, worst, False)
        return outranks
    # Empty slots wait for a sync, or a job that is declared before its tasks would be given a row for each twice.
    if vacancy == VACATED or outranks or _at_sync(state, job):
        slots.give_room(state, job, slots.slot_of(state, job, number), True)
        return True
    return False


def _best_claim(state: JobContext, job: Job) -> tuple[int, int]:
    slot = state.table.first_row(Slot, keys.WITHOUT_ROOM + name(job.job))
    if slot is not None and slot.vacancy == VACATED:
        return VACATED, slot.number
    if slot is not None and slot.number < job.frontier:
        return EMPTY, slot.number
    unused = slots.advance_frontier(state, job)
    return EMPTY, unused if slot is None else min(unused, slot.number)


def _choose_surplus(state: JobContext, job: Job) -> bool:
    """Active attempts beyond `count + surge` are surplus, in the order of `Attempt.surplus_rank`."""
    excess = counts.excess(job)
    last_surplus = state.table.first_row(Attempt, keys.SURPLUS + name(job.job)) if job.surplus else None
    first_kept = state.table.first_row(Attempt, keys.KEPT + name(job.job)) if excess else None
    if first_kept is not None and job.surplus < excess:
        mover = first_kept
    elif last_surplus is not None and (
        job.surplus > excess
        or (first_kept is not None and first_kept.surplus_rank() < last_surplus.surplus_rank())
    ):
        mover = last_surplus
    else:
        return False
    mover.surplus = not mover.surplus
    job.surplus += 1 if mover.surplus else -1
    state.enqueue_review(mover)
    return True
