"""What the reports and its node's state prove of an attempt."""

from trueup.core.settings import Settings
from trueup.core.state.attempts import Attempt, Found
from trueup.messages.fields import NodeState

MAY_HAVE_STARTED = ("assigned", "running", "stopping")


def is_off(node_state: NodeState | None, settings: Settings) -> bool:
    """A node that is only `down` may be cut off and still running its tasks."""
    return node_state == "gone" or (node_state == "down" and not settings.at_most_one)


def found(attempt: Attempt, node_is_off: bool) -> Found:
    if attempt.outcome is not None:
        return "ended"
    if attempt.missing or node_is_off:
        return "lost"
    return "unseen" if attempt.state is None else "alive"


def may_be_running(attempt: Attempt, settings: Settings) -> bool:
    """Alive; or, where two at once would do harm, not proved otherwise. Closing its record stops no process."""
    unreported = attempt.found == "unseen" and attempt.sent_to_node
    return attempt.found == "alive" or (unreported and settings.at_most_one)


def omission_counts_from(attempt: Attempt, settings: Settings) -> int | None:
    """The time from which an inventory that leaves the attempt out proves that it is not there."""
    if attempt.missing or (attempt.outcome is not None and not attempt.alive_after_end):
        return None
    unseen = attempt.state is None and attempt.outcome is None
    if unseen and attempt.want == "queued":
        return None
    return attempt.placed_at + (
        settings.start_timeout if unseen and attempt.want == "assigned" else settings.grace
    )
