"""When an attempt is killed. The first rule that matches applies, even before it is confirmed."""

from typing import Final

from trueup.core.engine.review import Decision
from trueup.core.rules.case import Case
from trueup.messages.times import format_duration

UNKNOWN_DOUBT: Final = "unknown_task"


def kill(case: Case, free_since: int | None) -> Decision | None:
    """`free_since` is when it last had no predecessor to wait for; None while it waits."""
    if case.attempt.zombie:
        # A retry is no zombie, even once a new epoch has removed its record. That epoch may be a mistake.
        is_retry = case.attempt.want is None and case.attempt.retry == "likely"
        return unknown_task(case) if is_retry else zombie(case)
    if case.attempt.found != "alive":
        return None
    if decision := not_wanted(case) or job_stopped(case):
        return decision
    if case.attempt.want == "queued":
        return not_assigned(case)
    if case.attempt.want is None:
        return unknown_task(case)
    return start_timeout(case, free_since) or deadline(case)


def zombie(case: Case) -> Decision:
    """A live report came `grace` or more after the outcome."""
    attempt = case.attempt
    why = f"{case.as_found()}, yet was reported alive {format_duration(attempt.placed_at - attempt.ended_at)} later"
    return Decision("kill", "zombie", why)


def not_wanted(case: Case) -> Decision | None:
    attempt = case.attempt
    # A scheduler often closes a record just before the process exits.
    lingers = attempt.want == "finished" and case.review.reached(
        (attempt.finished_at or 0) + case.settings.exit_grace
    )
    if lingers and attempt.superseded:
        if case.review.is_new("replaced_alive"):
            why = f"{case.as_found()}, but a higher attempt has replaced it"
            case.review.context.report("replaced_alive", why, **attempt.names())
        if case.settings.superseded == "report":
            return None
    if lingers or attempt.want == "stopping" or (attempt.hold and attempt.want in ("assigned", "running")):
        return Decision("kill", "not_wanted", case.disagreement())
    return None


def job_stopped(case: Case) -> Decision | None:
    if case.job.stopped and case.attempt.want not in (None, "finished"):
        return Decision("kill", "job_stopped", f"{case.as_found()}, but {case.job.job} is stopped")
    return None


def not_assigned(case: Case) -> Decision | None:
    return case.review.once_confirmed("not_assigned", Decision("kill", "not_assigned", case.disagreement()))


def unknown_task(case: Case) -> Decision | None:
    attempt, job, review = case.attempt, case.job, case.review
    why = f"{case.as_found()}, but the scheduler has no record of it"
    if review.is_new("unknown"):
        review.context.report("unknown_task", why, **attempt.names())
    if case.settings.unknown == "report":
        return None
    if job.kept_count is not None and not attempt.adopted:
        why += f" and {job.job} has {'its ' * (job.active >= job.kept_count)}{job.active} of {job.kept_count}"
    decision = review.once_confirmed(UNKNOWN_DOUBT, Decision("kill", "unknown_task", why))
    return None if attempt.adopted else decision


def start_timeout(case: Case, free_since: int | None) -> Decision | None:
    """It takes a second `pending` report: silence is never evidence."""
    attempt = case.attempt
    if not attempt.wanted or attempt.state != "pending" or free_since is None:
        return None
    since = max(attempt.alive_since, free_since)
    if attempt.last_pending <= since or attempt.last_pending < since + case.settings.start_timeout:
        return None
    limit = format_duration(case.settings.start_timeout)
    return Decision("kill", "start_timeout", f"{case.as_found()}, and start_timeout is {limit}")


def deadline(case: Case) -> Decision | None:
    """Time spent pending does not count, and the clock starts again if the task moves or is found after a loss."""
    attempt, limit = case.attempt, case.settings.max_runtime
    if not limit or not attempt.wanted or attempt.state != "running" or attempt.running_since is None:
        return None
    # Log time stays ahead for good after the broker's clock was, but that time has not passed.
    leap = max(case.review.context.progress.skew - attempt.skew_then, 0)
    if not case.review.reached(max(attempt.running_since, attempt.alive_since) + leap + limit):
        return None
    return Decision("kill", "deadline", f"{case.as_found()}, and max_runtime is {format_duration(limit)}")
