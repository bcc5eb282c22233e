"""When the scheduler's record of an attempt is corrected. The first rule that matches applies, even unconfirmed."""

from collections.abc import Callable
from typing import Final

from trueup.core.engine.review import Decision
from trueup.core.rules.case import Case
from trueup.core.state.attempts import LIVE_WANTS
from trueup.messages.fields import Action


def repair(case: Case) -> Decision | None:
    attempt = case.attempt
    if attempt.found == "alive" or attempt.want in (None, "finished"):
        return None
    # Silence corrects no record.
    if attempt.found == "unseen" and not (case.job.stopped or attempt.hold):
        return None
    for rule, doubt in _RULES:
        if decision := rule(case):
            confirmed = decision if doubt is None else case.review.once_confirmed(doubt, decision)
            # Closing the record of a zombie would let its work start again beside it.
            return None if attempt.zombie else confirmed
    return None


def stopping_and_lost(case: Case) -> Decision | None:
    if case.attempt.want == "stopping" and case.attempt.found == "lost":
        return Decision("finalize", "lost", case.disagreement(), lambda: {"outcome": "killed"})
    return None


def stopping_and_ended(case: Case) -> Decision | None:
    if case.attempt.want == "stopping" and case.attempt.found == "ended":
        return Decision("finalize", "exited", case.disagreement(), lambda: {"outcome": case.attempt.outcome})
    return None


def completed(case: Case) -> Decision | None:
    """A counted service is not meant to complete, so its count replaces the task instead."""
    counted_service = case.job.count is not None and not case.job.batch
    if case.attempt.outcome == "complete" and case.attempt.want in LIVE_WANTS and not counted_service:
        return Decision("finalize", "exited", case.disagreement(), lambda: {"outcome": "complete"})
    return None


def job_stopped(case: Case) -> Decision | None:
    if case.job.stopped and case.attempt.want in LIVE_WANTS:
        return Decision("cancel", "job_stopped", f"{case.job.job} is stopped, but {case.as_recorded()}")
    return None


def assigned_on_hold(case: Case) -> Decision | None:
    if case.attempt.want == "assigned" and case.attempt.hold:
        # A count or a group has already replaced it, so running it again would make two.
        replaced = case.job.count is not None or case.attempt.group is not None
        action: Action = "cancel" if replaced else "requeue"
        return Decision(action, "on_hold", f"{case.as_found()}, and {case.as_recorded()}")
    return None


def running_on_hold(case: Case) -> Decision | None:
    if case.over and case.attempt.want == "running" and case.attempt.hold:
        return Decision("cancel", case.how_it_ended, case.disagreement())
    return None


def died_before_running(case: Case) -> Decision | None:
    """Nothing was done yet, so it is safe to run it again."""
    attempt = case.attempt
    died = (attempt.want == "assigned" and case.over) or (
        attempt.want == "queued" and attempt.found == "ended"
    )
    return _requeue(case) if died and case.job.count is None else None


def died_running(case: Case) -> Decision | None:
    """It may have done part of its work, so only `rerun` runs it again."""
    if case.over and case.attempt.want == "running" and case.job.count is None:
        return (
            _requeue(case)
            if case.settings.rerun
            else Decision("cancel", case.how_it_ended, case.disagreement())
        )
    return None


def _requeue(case: Case) -> Decision:
    limit = case.settings.max_attempts
    if case.attempt.number >= limit:
        return Decision("cancel", "gave_up", f"{case.disagreement()}, and max_attempts is {limit}")
    return Decision("requeue", case.how_it_ended, case.disagreement())


# Each rule, and the name of its doubt if it must be confirmed.
_RULES: Final[tuple[tuple[Callable[[Case], Decision | None], str | None], ...]] = (
    (stopping_and_lost, None),
    (stopping_and_ended, "stopping_and_ended"),
    (completed, "completed"),
    (job_stopped, None),
    (assigned_on_hold, "assigned_on_hold"),
    (running_on_hold, "running_on_hold"),
    (died_before_running, "died_before_running"),
    (died_running, "died_running"),
)
