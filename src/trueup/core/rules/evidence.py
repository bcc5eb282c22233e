"""What the reports and its node's state prove of an attempt."""

from typing import Final, Literal, NamedTuple

from trueup.core.settings import Settings
from trueup.core.state.attempts import Attempt, Found
from trueup.core.state.base import EventOrder
from trueup.core.state.shard import Totals
from trueup.messages.fields import NodeState, Want

MAY_HAVE_STARTED: Final[tuple[Want, ...]] = ("assigned", "running", "stopping")
_LATER_THAN: Final[dict[Want | None, tuple[Want, ...]]] = {
    "queued": MAY_HAVE_STARTED,
    "assigned": ("running", "stopping"),
}


class EarlierRecord(NamedTuple):
    want: Want | None
    node: str | None
    epoch: int


def is_off(node_state: NodeState | None, settings: Settings) -> bool:
    """A node that is only `down` may be cut off and still running its tasks."""
    return node_state == "gone" or (node_state == "down" and not settings.at_most_one)


def found(attempt: Attempt, node_is_off: bool) -> Found:
    if attempt.outcome is not None:
        return "ended"
    if attempt.witnessed in ("seen", "condemned") and attempt.want in MAY_HAVE_STARTED:
        return "alive"
    if attempt.missing or node_is_off or attempt.witnessed == "ghost":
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


def proves_omission(inventory: EventOrder, attempt: Attempt, settings: Settings) -> bool | None:
    """Whether an inventory that leaves the attempt out proves it lost. False if only a later one could."""
    counts_from = omission_counts_from(attempt, settings)
    if counts_from is None or inventory.is_stale(attempt.report):
        return None
    return inventory.time >= counts_from


def is_about_another_copy(attempt: Attempt, reported: str, node: str | None) -> bool:
    """For a report from a node other than the attempt's."""
    alive, intended = attempt.found == "alive", node == attempt.intended_node
    # That it is not on one node says nothing of the node where it is.
    return (alive or not intended) if reported == "lost" else (alive and not intended)


def is_former_node(attempt: Attempt, node: str | None) -> bool:
    """Whether the record has moved from this node to another."""
    return (
        node == attempt.former_node and None not in (node, attempt.intended_node) and attempt.outcome is None
    )


def shows_it_stayed(attempt: Attempt, reported: str, node: str | None, settings: Settings) -> bool:
    """For the latest report. One from the former node within `grace` of the record may only have been late."""
    if attempt.report is None or attempt.intent is None or reported not in ("pending", "running"):
        return False
    return is_former_node(attempt, node) and attempt.report.time >= attempt.intent.time + settings.grace


def may_precede_arrival(attempt: Attempt, reported: str, node: str | None, settings: Settings) -> bool:
    """For the latest report. The node that a record has just moved to may speak of the time before the task came."""
    if attempt.report is None or attempt.moved_at is None or not attempt.wanted or attempt.outcome:
        return False
    is_early = attempt.report.time < attempt.moved_at + settings.grace
    return is_early and reported in ("lost", "killed") and node == attempt.intended_node


def is_alive_after_end(attempt: Attempt, time: int, settings: Settings) -> bool:
    """For a live report. An earlier one is only late, and the outcome stands."""
    return time >= attempt.ended_at + settings.grace


def sign_of_retry(attempt: Attempt, earlier: EarlierRecord) -> Literal["possible", "likely"] | None:
    """For a wanted record that has just changed: whether the scheduler is running the work again."""
    ended = attempt.outcome is not None
    moved = None not in (earlier.node, attempt.intended_node) and earlier.node != attempt.intended_node
    sent_back = earlier.want in _LATER_THAN.get(attempt.want, ())
    # A scheduler that was restored goes back without running anything again.
    if earlier.epoch == attempt.epoch and (sent_back or (moved and ended)):
        return "likely"
    if not ended:
        # The next outcome is probably the new run's, but the old run's may still be on its way.
        return attempt.retry if attempt.want == earlier.want else attempt.retry and "possible"
    return attempt.retry or ("possible" if moved or attempt.want != earlier.want else None)


def is_run_again(attempt: Attempt, time: int, moved: bool, settings: Settings) -> bool:
    """For a live report of an attempt that has ended."""
    if not attempt.wanted or attempt.reused:
        return False
    # A late report of the run that has ended would not come from the record's new node.
    on_new_node = moved and attempt.reported_node == attempt.intended_node
    return attempt.retry == "likely" or (
        attempt.retry == "possible" and (on_new_node or is_alive_after_end(attempt, time, settings))
    )


def was_searched_everywhere(totals: Totals, at_most_one: bool) -> bool:
    """Whether the inventories of the reachable nodes cover every place where an attempt with no node could be."""
    return totals.has_known_a_node and not totals.unknown_nodes and not (at_most_one and totals.down_nodes)
