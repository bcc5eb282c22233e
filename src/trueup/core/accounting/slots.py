"""Keeps a slot's row true to the attempts in it."""

from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.rules import counts
from trueup.core.state import keys
from trueup.core.state.attempts import ACTIVE, TO_REPLACE, TO_REPLACE_FIRST, Attempt, Contribution, Role
from trueup.core.state.jobs import EMPTY, VACATED, AttemptName, Job, Slot
from trueup.core.state.keys import name, rising


def slot_of(state: JobContext, job: Job, number: int) -> Slot:
    """The slot's row. The caller refreshes it."""
    slot = state.find_slot(job.job, number)
    if slot is None:
        slot = state.table.add(Slot(job.job, number, vacancy=EMPTY, vacant_since=job.changed_at))
        _tally(state, job, slot, 1)
        if number == job.frontier and number < (job.count or 0):
            advance_frontier(state, job)
    return slot


def advance_frontier(state: JobContext, job: Job) -> int:
    """The lowest slot that has no row."""
    while state.find_slot(job.job, job.frontier) is not None:
        job.frontier += 1
        state.table.save(job)
    return job.frontier


def free_slot(state: JobContext, job: Job) -> int:
    """The lowest slot below `count` that no wanted attempt has, else the lowest with none active."""
    vacant = keys.VACANT + name(job.job)
    empty = state.table.first_row(Slot, vacant, bytes([EMPTY]))
    lowest = (
        empty.number if empty is not None and empty.number < job.frontier else advance_frontier(state, job)
    )
    lowest = lowest if empty is None else min(lowest, empty.number)
    best_claim = state.table.first_row(Slot, vacant) if lowest >= (job.count or 0) else None
    return lowest if best_claim is None else min(lowest, best_claim.number)


def move(state: JobContext, job: Job, attempt: Attempt, before: Contribution) -> None:
    """Take an attempt's earlier contribution out of its slot's counters, and put its new one in."""
    after = attempt.contribution
    if (before.slot, before.role) != (after.slot, after.role):
        attempt.shares_slot = after.role == ACTIVE
    left = None if before.slot is None else slot_of(state, job, before.slot)
    entered = left
    if after.slot != before.slot:
        entered = None if after.slot is None else slot_of(state, job, after.slot)
    if left is not None:
        _count_in(left, before, -1)
    if entered is not None:
        _count_in(entered, after, 1)
    if left is not None:
        refresh_slot(state, job, left, attempt)
    if entered is not None and entered is not left:
        refresh_slot(state, job, entered, attempt)


def _count_in(slot: Slot, contribution: Contribution, sign: int) -> None:
    if contribution.role == ACTIVE:
        slot.active += sign
    elif contribution.role == TO_REPLACE:
        slot.to_replace += sign
    if contribution.running:
        slot.running += sign
    if contribution.may_be_running:
        slot.may_be_running += sign


def count_failure(state: JobContext, job: Job, attempt: Attempt, slot: Slot) -> None:
    attempt.failure = "counted"
    failed_at = attempt.ended_at if attempt.outcome else state.log_time
    slot.failures += 1
    slot.failures_in_a_row += 1
    slot.failed_at = max(slot.failed_at, failed_at)
    refresh_slot(state, job, slot)


def clear_slot(state: JobContext, job: Job, slot: Slot) -> None:
    slot.completed, slot.failures, slot.failures_in_a_row, slot.failed_at = False, 0, 0, 0
    refresh_slot(state, job, slot)


def refresh_slot(state: JobContext, job: Job, slot: Slot, mover: Attempt | None = None) -> None:
    state.table.save(slot)
    counted = job.count is not None
    done = counted and job.batch and slot.completed
    if done != slot.done:
        job.active += done - slot.done
        slot.done = done
        state.scan(ScanKind.REFRESH, _members(slot))
    vacancy = None if done or slot.active or not counted else VACATED if slot.to_replace else EMPTY
    if vacancy != slot.vacancy:
        _change_vacancy(state, job, slot, vacancy)
    if job.batch or slot.gave_up:
        _note_giving_up(state, job, slot)
    _choose_best_active(state, slot, mover)

    newest = None
    if vacancy == VACATED:
        alone = slot.to_replace == 1 and _has_role(mover, slot, TO_REPLACE)
        newest = _name_of(mover if alone else state.table.first_row(Attempt, _members(slot)))
    if newest != slot.newest_to_replace:
        _review_attempt(state, slot, slot.newest_to_replace)
        slot.newest_to_replace = newest
    if newest is not None:
        _review_attempt(state, slot, newest)
    handing_over = bool(slot.to_replace and slot.active and not slot.running)
    if handing_over != slot.handing_over:
        slot.handing_over = handing_over
        state.scan(ScanKind.REVIEW, _members(slot), TO_REPLACE_FIRST)
    state.table.save(slot)
    if (slot.has_room and vacancy == EMPTY) or slot.conditions or is_blank(state, job, slot):
        state.enqueue_review(slot)


def give_room(state: JobContext, job: Job, slot: Slot, has_room: bool) -> None:
    _tally(state, job, slot, -1)
    slot.has_room = has_room
    _tally(state, job, slot, 1)
    state.enqueue_review(slot)
    _review_attempt(state, slot, slot.newest_to_replace)


def drop_slot(state: JobContext, job: Job, slot: Slot) -> None:
    _tally(state, job, slot, -1)
    state.table.delete(slot)
    if slot.number < job.frontier:
        job.frontier = slot.number
        state.table.save(job)


def is_blank(state: JobContext, job: Job, slot: Slot) -> bool:
    """Whether the row says nothing that its absence would not."""
    occupied = slot.active or slot.to_replace or slot.may_be_running or slot.has_room or slot.completed
    remembers_failures = slot.failures and (job.count is None or slot.number < job.count)
    spare = slot.number >= job.frontier or (state.rules.forget_slots and slot.number >= (job.count or 0))
    return spare and not occupied and not remembers_failures and not slot.gave_up


def _change_vacancy(state: JobContext, job: Job, slot: Slot, vacancy: int | None) -> None:
    _tally(state, job, slot, -1)
    slot.vacancy, slot.vacant_since = vacancy, state.event_time
    # With room for every vacancy, a vacated slot's claim need not be ranked against the others.
    slot.has_room = vacancy == VACATED and job.vacant < counts.room(job)
    _tally(state, job, slot, 1)


def _tally(state: JobContext, job: Job, slot: Slot, sign: int) -> None:
    if slot.vacancy is not None:
        job.vacant += sign
        if slot.has_room:
            job.with_room += sign
        elif slot.vacancy == VACATED:
            job.vacated_without_room += sign
        state.table.save(job)


def _members(slot: Slot) -> bytes:
    return keys.MEMBERS + name(slot.job) + rising(slot.number)


def _has_role(attempt: Attempt | None, slot: Slot, role: Role) -> bool:
    return (
        attempt is not None and attempt.contribution.slot == slot.number and attempt.contribution.role == role
    )


def _note_giving_up(state: JobContext, job: Job, slot: Slot) -> None:
    gave_up = counts.gives_up(job, slot, state.settings_of(job))
    if gave_up and not slot.gave_up:
        state.report("gave_up", f"it has failed {slot.failures} times, and is not run again", **slot.names())
    job.given_up += gave_up - slot.gave_up
    slot.gave_up = gave_up


def _choose_best_active(state: JobContext, slot: Slot, mover: Attempt | None) -> None:
    """All active attempts but the best share the slot, so the best is the last of them to be surplus."""
    if slot.active == 1 and _has_role(mover, slot, ACTIVE):
        best: Attempt | None = mover
    elif slot.active and mover:
        best = state.table.first_row(Attempt, _members(slot))
    elif slot.active:
        return
    else:
        best = None
    chosen = _name_of(best)
    if slot.best_active not in (None, chosen):
        former = _attempt_named(state, slot, slot.best_active)
        if former is not None and _has_role(former, slot, ACTIVE):
            former.shares_slot = True
            state.table.save(former)
    slot.best_active = chosen
    if best is not None and best.shares_slot:
        best.shares_slot = False
        state.table.save(best)


def _name_of(attempt: Attempt | None) -> AttemptName | None:
    return None if attempt is None else (attempt.task, attempt.number)


def _attempt_named(state: JobContext, slot: Slot, named: AttemptName | None) -> Attempt | None:
    return None if named is None else state.find_attempt(slot.job, *named)


def _review_attempt(state: JobContext, slot: Slot, named: AttemptName | None) -> None:
    if (attempt := _attempt_named(state, slot, named)) is not None:
        state.enqueue_review(attempt)
