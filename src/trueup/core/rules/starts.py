"""The rules for an attempt that has not started yet."""

from trueup.core.engine.review import Decision
from trueup.core.rules.case import Case
from trueup.core.rules.evidence import MAY_HAVE_STARTED, may_be_running


def has_not_started(case: Case) -> bool:
    return case.attempt.found == "unseen" or (
        case.attempt.found == "alive" and case.attempt.state == "pending"
    )


def predecessor_ended(case: Case) -> Decision | None:
    """The release that a successor is due, or None while it must wait."""
    earlier, name = case.predecessor, case.attempt.after
    if earlier is not None and (earlier.reused or (earlier.zombie and case.settings.at_most_one)):
        return None
    if earlier is not None and earlier.hearsay and earlier.found == "lost":
        # That it is not on a node which nobody sent it to says nothing of where it is.
        if earlier.sent_to_node and case.settings.at_most_one:
            return None
    elif earlier is not None and earlier.found in ("ended", "lost"):
        how = f"has ended {earlier.outcome}" if earlier.outcome else "is lost"
        return Decision("release", "predecessor_ended", f"it waits for {name}, which {how}")
    if earlier is not None and (earlier.exempt or may_be_running(earlier, case.settings)):
        return None
    if earlier is not None and earlier.want not in (None, "finished"):
        return None
    record = "finished" if earlier is not None and earlier.want else "unknown to the scheduler"
    why = f"it waits for {name}, which was never reported and is {record}"
    return case.review.once_confirmed("no_predecessor", Decision("release", "predecessor_ended", why))


def may_release(case: Case) -> bool:
    return case.attempt.wanted and case.attempt.want != "queued" and not case.job.stopped


def unseen(case: Case, waiting: bool) -> Decision | None:
    """Silence proves nothing, so trueup asks."""
    attempt = case.attempt
    blocks_its_slot = attempt.found == "unseen" and may_be_running(attempt, case.settings)
    if not (attempt.want in MAY_HAVE_STARTED or blocks_its_slot) or (waiting and attempt.found == "alive"):
        return None
    if case.review.lasted("pending" if attempt.state else "unseen", case.settings.grace):
        return Decision("probe", "unseen", case.disagreement())
    return None
