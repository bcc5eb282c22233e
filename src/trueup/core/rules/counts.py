"""The rules for jobs with a count. `accounting.balance` shares out the room and picks the surplus that these define."""

from collections.abc import Callable
from typing import Any, Literal

from trueup.core.engine.review import Decision, Review
from trueup.core.rules.case import Case
from trueup.core.rules.evidence import is_former_node, may_be_running
from trueup.core.rules.kills import UNKNOWN_DOUBT
from trueup.core.settings import Settings, doubled
from trueup.core.state.attempts import ACTIVE, DOUBTFUL, HEALTHY, LEFT_ALONE, TO_REPLACE, Attempt, Role
from trueup.core.state.jobs import EMPTY, Job, Slot
from trueup.messages.fields import NodeState
from trueup.messages.versions import Rules


def role(job: Job, attempt: Attempt, node_state: NodeState | None) -> Role | None:
    if attempt.left_alone:
        return ACTIVE
    if attempt.adopted:
        return ACTIVE if attempt.found == "alive" else None
    if not attempt.wanted or completes_its_slot(job, attempt):
        return None
    # A record that has moved off a draining node has probably taken its task along.
    drains = node_state == "draining" and (attempt.stayed or not is_former_node(attempt, attempt.node))
    return TO_REPLACE if drains or attempt.found in ("ended", "lost") else ACTIVE


def completes_its_slot(job: Job, attempt: Attempt) -> bool:
    """Such a slot counts as one active task for as long as the job lasts, and has no other."""
    completed = job.batch and attempt.outcome == "complete" and not attempt.completed_late
    return completed and attempt.want is not None and not attempt.job_deleted


def health(attempt: Attempt, node_state: NodeState | None, rules: Rules) -> int:
    """Attempts that are left alone are surplus first: they get no command, so nothing healthy dies for them."""
    # Nor may a recorded task die for one whose adoption the scheduler has yet to carry out.
    if attempt.left_alone or (attempt.adopted and rules.adopted_yields):
        return LEFT_ALONE
    running = attempt.found == "alive" and attempt.state != "pending"
    return HEALTHY if running and node_state not in ("unknown", "down") else DOUBTFUL


def gives_up(job: Job, slot: Slot, settings: Settings) -> bool:
    return job.batch and slot.vacancy is not None and slot.failures >= settings.max_attempts


def keeps_its_slot(job: Job, slot: Slot | None, settings: Settings) -> bool:
    """For a task that is adopted. With `at_most_one`, a move would open the slot whose work it is really doing."""
    return settings.at_most_one or (
        slot is not None and slot.vacancy == EMPTY and slot.number < (job.count or 0)
    )


def room(job: Job) -> int:
    """Unknown tasks take room until they are adopted or gone, so that nothing is doubled beside them."""
    spare = (job.kept_count or 0) - job.active - job.taking_room
    return spare if spare > 0 else 0


def excess(job: Job) -> int:
    count = job.kept_count
    over = 0 if count is None else job.active - count - job.surge
    return over if over > 0 else 0


def can_adopt(job: Job) -> bool:
    """Whether the job has a place for an unknown task, and one to fill it."""
    return job.adoptable > 0 and job.active < (job.kept_count or 0)


def may_adopt(job: Job, attempt: Attempt, settings: Settings) -> bool:
    unrecorded = attempt.want is None and attempt.finished_at is None and not attempt.exempt
    return (
        unrecorded
        and settings.unknown == "adopt"
        and job.kept_count is not None
        and not (attempt.adoption_refused or attempt.hearsay)
    )


def is_adoptable(job: Job, attempt: Attempt, settings: Settings) -> bool:
    doubt = attempt.conditions.get(UNKNOWN_DOUBT)
    return doubt is not None and doubt.phase == "confirmed" and may_adopt(job, attempt, settings)


def keep_count(case: Case) -> Decision | None:
    """What the count asks of one attempt."""
    attempt, slot = case.attempt, case.slot
    if case.job.kept_count is None or slot is None or attempt.contribution.role is None:
        return None
    if attempt.contribution.role == ACTIVE:
        return surplus(case, _tally(case.job)) if attempt.surplus else adopt(case)
    draining = not case.over and not slot.done
    if draining and case.settings.at_most_one:
        return surplus(case, f"{attempt.node} is draining, and it must stop before it is replaced")
    if slot.has_room and slot.newest_to_replace == (attempt.task, attempt.number):
        return requeue(case, slot)
    if draining and slot.handing_over:
        return None
    return surplus(case, f"slot {slot.number} is done" if slot.done else _tally(case.job) + " without it")


def adopt(case: Case) -> Decision | None:
    if not case.attempt.adopted:
        return None
    why = f"{case.as_found()} with no record, and {case.job.job} has room for it in its count of {case.job.count}"
    return Decision("adopt", "unknown_task", why, lambda: {"slot": case.attempt.slot})


def requeue(case: Case, slot: Slot) -> Decision | None:
    if not _may_refill(case.review, slot):
        return None
    found = case.as_found() if case.over else f"{case.attempt.node} is draining"
    reason = case.how_it_ended if case.over else "draining"
    return Decision("requeue", reason, f"{found}, and {_tally(case.job)}", lambda: {"slot": slot.number})


def place(review: Review, job: Job, slot: Slot, spec: Callable[[], dict[str, Any]]) -> Decision | None:
    if slot.has_room and slot.vacancy == EMPTY and _may_refill(review, slot):
        return Decision("place", "missing", f"slot {slot.number} is empty, and {_tally(job)}", spec)
    return None


def surplus(case: Case, because: str) -> Decision | None:
    action: Literal["kill", "cancel"] = "kill" if may_be_running(case.attempt, case.settings) else "cancel"
    return case.review.once_confirmed_from_sync(
        "surplus", Decision(action, "surplus", f"{case.as_found()}, but {because}")
    )


def _may_refill(review: Review, slot: Slot) -> bool:
    """A slot keeps its room while it waits."""
    if slot.gave_up or slot.may_be_running:
        return False
    not_before, settings = slot.vacant_since, review.settings
    if slot.failures_in_a_row:
        backoff = doubled(settings.backoff, slot.failures_in_a_row - 1, settings.max_backoff)
        not_before = max(not_before, slot.failed_at + backoff)
    return review.begun("refill", not_before)


def _tally(job: Job) -> str:
    unknown = f" (and {job.taking_room} unknown)" if job.taking_room else ""
    return f"{job.job} has {job.active} of {job.count}{unknown}"
