"""Takes in what the cluster stage says of nodes."""

from trueup.core.accounting.contributions import refresh_attempt
from trueup.core.engine import failures
from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.ingest import agreement, reports
from trueup.core.rules import nodes
from trueup.core.state import keys
from trueup.core.state.base import EventOrder, order_of
from trueup.core.state.keys import name
from trueup.core.state.nodes import Node
from trueup.messages.events import InventoryEntry
from trueup.messages.fields import NodeState
from trueup.messages.internal import NodeReleased, NodeReport


def apply_node_report(state: JobContext, event: NodeReport) -> None:
    node = state.find_node(event.node)
    before = None if node is None else (node.state, node.labels)
    node = node or state.table.add(Node(event.node, event.state))
    if state.rules.node_findings and event.state == "gone" and (before is None or node.state != "gone"):
        node.gone_at, node.spoke_while_gone = state.event_time, False
    node.state, node.labels, node.revision = event.state, event.labels, event.revision
    state.table.save(node)
    on_node = keys.ON_NODE + name(node.node)
    if before is None:
        state.scan(ScanKind.REVIEW, keys.SIGHTED_ON + name(node.node))
    if before != (node.state, node.labels):
        _recount(state, before[0] if before else None, node.state)
        state.scan(ScanKind.PLACE, keys.LOCAL_GROUPS, about=node.node)
        state.scan(ScanKind.REFRESH, on_node)
        state.enqueue_review(node)
    if node.state == "gone" or (event.tasks is not None and not event.partial):
        state.scan(ScanKind.OMIT_COPY, keys.ALSO_ON + name(node.node), about=node.node)
    if event.tasks is None:
        return
    order, signed = order_of(event, state.event_time), event.signed_with is not None
    state.totals.inventories += 1
    state.table.save(state.totals)
    if not event.partial:
        node.inventory = order
        state.table.save(node)
        if state.rules.agreeing_inventories and agreement.agrees(state, node, event.tasks, order, signed):
            node.agreed, node.agreed_in = order, state.totals.inventories
            state.table.save(node)
            return
        state.scan(ScanKind.OMIT, on_node)
    for entry in event.tasks:
        try:
            _apply_entry(state, entry, node.node, order, signed)
        except Exception as error:
            failures.set_aside(state, entry.job, error)


def note_speaker(state: JobContext, speaker: str, reported: str) -> None:
    """A status shows that its node exists, and a live one that it is not off."""
    node = state.find_node(speaker)
    if node is None:
        if state.is_first(f"node {speaker}"):
            state.note_node(speaker, "heard")
    elif (
        node.state == "gone"
        and reported in ("pending", "running")
        and nodes.speaks_while_gone(node, node.gone_at, state.event_time, state.settings)
    ):
        node.spoke_while_gone = True
        state.table.save(node)
        state.note_node(speaker, "alive")


def forget_node(state: JobContext, node: Node) -> None:
    state.table.delete(node)
    _recount(state, node.state, None)
    state.scan(ScanKind.REVIEW, keys.SIGHTED_ON + name(node.node))
    state.forward("cluster", 0, NodeReleased(node=node.node, revision=node.revision))


def _apply_entry(
    state: JobContext, entry: InventoryEntry, node: str, order: EventOrder, signed: bool
) -> None:
    recognised = reports.is_recognised(state, entry.state, entry.job, entry.task, entry.attempt, node)
    attempt = state.find_attempt(entry.job, entry.task, entry.attempt)
    if attempt is None and not recognised:
        return
    job = state.job(entry.job)
    attempt = attempt or state.attempt(job, entry.task, entry.attempt)
    agreement.take_over(state, attempt)
    attempt.listed_in = state.totals.inventories
    state.table.save(attempt)
    if recognised:
        changed = reports.apply_report(state, attempt, entry.state, node, order, listed=True, signed=signed)
    elif changed := attempt.node is None:
        # It is somewhere, so this inventory must not help to prove that it is nowhere.
        attempt.placed_at = order.time + 1
    if changed:
        refresh_attempt(state, job, attempt)
        state.enqueue_review(attempt)


def _recount(state: JobContext, old: NodeState | None, new: NodeState | None) -> None:
    totals = state.totals
    totals.has_known_a_node = True
    totals.unknown_nodes += (new == "unknown") - (old == "unknown")
    totals.down_nodes += (new == "down") - (old == "down")
    state.table.save(totals)
