"""What witnesses change in the rules for an attempt: it may be a ghost, and its kill may be a witness's."""

from typing import Any

from trueup.core.accounting.sightings import coverage_of, sightings_of_task, watch_of
from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import Decision, Review
from trueup.core.rules.drift import is_at_home, nodes_of
from trueup.core.rules.looks import has_looked
from trueup.core.settings import SECOND
from trueup.core.state.attempts import Attempt
from trueup.core.state.jobs import Job
from trueup.messages.times import format_duration


def is_ghost(state: JobContext, review: Review, attempt: Attempt) -> bool:
    """For an attempt that is recorded as running, and that no witness sees."""
    coverage, nodes, settings = coverage_of(state), nodes_of(attempt), review.settings
    assert coverage is not None
    if len(nodes) > 1:
        # An attempt is indexed by one node, so it does not hear of the others' witnesses.
        review.reached(review.log_time + max(settings.grace, SECOND))
    watches = [watch for node in nodes if (watch := watch_of(state, coverage, node))]
    if len(watches) < len(nodes):
        return False
    since = review.since("absent")
    synced = review.begun("absence_synced", since + settings.grace)
    looked = [has_looked(state, review, watch, since + settings.grace) for watch in watches]
    if not (synced and all(looked)):
        return False
    # Every witness is asked at once, so the list is made whole.
    looked = [
        has_looked(state, review, watch, since + settings.grace + settings.patience) for watch in watches
    ]
    if all(looked) and review.is_new("ghost"):
        where = nodes[0] if len(nodes) == 1 else f"its {len(nodes)} nodes"
        lasted = format_duration(review.log_time - since)
        why = f"the scheduler has it running, but no witness has seen any of it on {where} for {lasted}"
        state.report("ghost", why, since=state.to_datetime(since), **attempt.names())
    return True


def addressed(state: JobContext, job: Job, attempt: Attempt, kill: Decision) -> Decision | None:
    """The kill that the rules for an attempt call for, once it is settled who gets it."""
    if attempt.witnessed == "condemned":
        # Each of its sightings has a kill of its own.
        return None
    if attempt.witnessed != "seen" or attempt.state is not None or attempt.outcome is not None:
        return kill

    def for_witness() -> dict[str, Any]:
        """No executor has reported it, so only the witness could obey."""
        seen = next(each for each in sightings_of_task(state, job, attempt.task) if is_at_home(each, attempt))
        copies = [copy.id for copy in seen.seen.copies]
        return {"witness": True, "node": seen.node, "seen_as": seen.seen.task, "copies": copies}

    return kill._replace(extras=for_witness) if kill.reason in ("surplus", "not_in_group") else None
