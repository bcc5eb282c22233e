"""An inventory that says just what the rows say changes none of them.

It is still the latest report of each task that it lists. So the node keeps its order, and an attempt takes that over
before its own latest report is next used.
"""

from trueup.core.engine.job_context import JobContext
from trueup.core.state import keys
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import EventOrder
from trueup.core.state.nodes import Node
from trueup.messages.events import InventoryEntry


def agrees(
    state: JobContext, node: Node, entries: list[InventoryEntry], order: EventOrder, signed: bool
) -> bool:
    """For a whole inventory: whether it lists all the attempts on the node, and says nothing new of any."""
    if not entries or (order.at is None and node.agreed is not None and node.agreed.at is not None):
        return False
    listed = set()
    for entry in entries:
        attempt = state.find_attempt(entry.job, entry.task, entry.attempt)
        if attempt is None or entry.state != "running" or not _is_settled(attempt, node.node, signed):
            return False
        if order.is_stale(_latest_report(attempt, node)):
            return False
        listed.add(attempt.serial)
    on_node, cursor = keys.ON_NODE + keys.name(node.node), b""
    for _ in listed:
        cursor = (state.table.first(on_node, cursor) or b"") + b"\0"
    return state.table.first(on_node, cursor) is None


def take_over(state: JobContext, attempt: Attempt, reporter: str | None = None) -> None:
    """`reporter` is a node that is about to report it. That node's earlier inventories were not about it."""
    node = state.find_node(attempt.reported_node)
    if node is not None and attempt.listed_in < node.agreed_in:
        attempt.report, attempt.listed_in = _latest_report(attempt, node), node.agreed_in
        state.table.save(attempt)
    other = None if reporter == attempt.reported_node else state.find_node(reporter)
    if other is not None and attempt.listed_in < other.agreed_in:
        attempt.listed_in = other.agreed_in
        state.table.save(attempt)


def as_report(inventory: EventOrder, known: EventOrder | None) -> EventOrder:
    """An inventory has no `seq` for each attempt, so later statuses are still measured against the last one."""
    if known is None:
        return inventory
    return EventOrder(inventory.time, 0, known.seq, known.at if inventory.at is None else inventory.at)


def _latest_report(attempt: Attempt, node: Node) -> EventOrder | None:
    was_listed = attempt.listed_in < node.agreed_in and attempt.state == "running" and attempt.outcome is None
    return (
        as_report(node.agreed, attempt.report) if node.agreed is not None and was_listed else attempt.report
    )


def _is_settled(attempt: Attempt, node: str, signed: bool) -> bool:
    if attempt.state != "running" or attempt.reported_node != node or attempt.outcome is not None:
        return False
    if attempt.former_node or attempt.moved_at is not None or attempt.also_on or attempt.report is None:
        return False
    if attempt.hearsay or attempt.claims:
        return False
    return not signed or (attempt.signed_by == node and attempt.intended_node in (None, node))
