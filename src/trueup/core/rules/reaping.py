"""When a job is deleted for being unused."""

from trueup.core.engine.review import Decision, Review
from trueup.core.state.jobs import Job
from trueup.messages.times import format_duration


def is_unused(job: Job) -> bool:
    """A group keeps its job however empty it is: its first node will need it."""
    slots_to_fill = (job.kept_count or 0) - job.active - job.given_up
    return not job.in_use and not job.groups and slots_to_fill <= 0


def reap(review: Review, job: Job) -> Decision | None:
    since, retention = review.since("unused"), review.settings.job_retention
    if retention == 0 or not review.begun("reap", since + retention):
        return None
    why = f"unchanged for {format_duration(review.log_time - since)}, with no task left and no group that names it"
    return Decision("reap", "unused", why)
