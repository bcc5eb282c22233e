"""When a job is deleted for being unused, and when trueup forgets what is over."""

from trueup.core.engine.review import Decision, Review
from trueup.core.rules.evidence import may_be_running
from trueup.core.state.attempts import Attempt
from trueup.core.state.jobs import Job
from trueup.messages.times import format_duration


def is_unused(job: Job) -> bool:
    """A group keeps its job however empty it is: its first node will need it."""
    slots_to_fill = (job.kept_count or 0) - job.active - job.given_up
    return not (job.in_use or job.groups or job.sightings) and slots_to_fill <= 0


def reap(review: Review, job: Job) -> Decision | None:
    since, retention = review.since("unused"), review.settings.job_retention
    if retention == 0 or not review.begun("reap", since + retention) or not review.is_past_gap(retention):
        return None
    why = f"unchanged for {format_duration(review.log_time - since)}, with no task left and no group that names it"
    return Decision("reap", "unused", why)


def is_at_rest(review: Review, attempt: Attempt) -> bool:
    """Nobody wants it, as far as trueup can tell, and nothing of it may be running."""
    if attempt.zombie or may_be_running(attempt, review.settings):
        return False
    if attempt.exempt:
        # Forgetting one that a node may still report would make it unknown, and get it killed.
        return review.context.rules.forget_exempt and not (attempt.found == "unseen" and attempt.sent_to_node)
    return attempt.want in (None, "finished")


def may_forget(review: Review, attempt: Attempt) -> bool:
    # A record or an outcome that has only just come is remembered in full, however long the attempt was at rest.
    rest = "stray_at_rest" if attempt.finished_at is None else "at_rest"
    if attempt.exempt:
        rest = f"exempt_{attempt.found}"
    return was_kept_long_enough(review, rest)


def may_forget_job(review: Review, job: Job) -> bool:
    # The extra millisecond lets its slots and placements go first.
    return job.quiet and not job.declared and was_kept_long_enough(review, "empty", 1)


def is_left_over(review: Review) -> bool:
    return was_kept_long_enough(review, "left_over")


def was_kept_long_enough(review: Review, situation: str, extra: int = 0) -> bool:
    retention = review.settings.task_retention
    return review.lasted(situation, retention + extra) and review.is_past_gap(retention, extra)
