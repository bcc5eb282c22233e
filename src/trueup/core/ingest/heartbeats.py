"""What becomes of a node when it speaks, is spoken of, or falls silent."""

from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.engine.commands import update_commands
from trueup.core.engine.context import ScanKind
from trueup.core.engine.review import Review
from trueup.core.rules import nodes
from trueup.core.state import keys
from trueup.core.state.base import order_of
from trueup.core.state.nodes import OFF, REACHABLE, WatchedNode
from trueup.messages.events import Heartbeat, Inventory, InventoryEntry, Node
from trueup.messages.fields import NodeState
from trueup.messages.internal import NodeNote, NodeReleased, NodeReport
from trueup.messages.times import format_duration


def on_heartbeat(state: ClusterContext, event: Heartbeat) -> None:
    node = state.node(event.node)
    if node.state == "gone":
        check_fence(state, node, "sends heartbeats")
        return
    if state.event_time < node.heard_at:
        state.count_stale("heartbeat")
        return
    first, node.sends_heartbeats = not node.sends_heartbeats, True
    changed = _hear(state, node) | _relabel(node, _own_labels(state, node, event))
    if changed:
        _announce(state, node)
    if changed or first:
        state.enqueue_review(node)
    # Otherwise the timer stays as it is, and finds when it fires that it came early.


def on_inventory(state: ClusterContext, event: Inventory) -> None:
    node, order = state.node(event.node), order_of(event, state.event_time)
    if state.drops_as_stale("inventory", order, node.inventory):
        return
    node.inventory = order
    _hear(state, node)
    if any(entry.state in ("pending", "running") for entry in event.tasks):
        check_fence(state, node, "lists live tasks")
    node.owes_inventory = node.listed_early = False
    _announce(state, node, event)
    state.enqueue_review(node)


def on_node(state: ClusterContext, event: Node) -> None:
    node, order = state.node(event.node), order_of(event, state.event_time)
    if state.drops_as_stale("node", order, node.last_node_event):
        return
    node.last_node_event = order
    node.labels_given |= event.labels is not None and state.rules.node_keys
    if event.state in REACHABLE and node.state not in REACHABLE:
        node.heard_at = max(node.heard_at, state.event_time)
    if event.state not in ("unknown", "down"):
        node.draining = event.state == "draining"
    changed = _become(state, node, event.state, f"a node event says that it is {event.state}")
    if changed | _relabel(node, event.labels) or node.released_by:
        _announce(state, node)
    state.enqueue_review(node)


def on_goodbye(state: ClusterContext, event: Node) -> None:
    """A node's signed word that it is leaving. It lifts no fence, and outranks nothing that came after it."""
    node = state.node(event.node)
    latest = max(node.heard_at, node.last_node_event.time if node.last_node_event else 0)
    if state.event_time < latest:
        state.count_stale("node")
    elif node.state != "gone" and _become(state, node, "down", "it says that it is leaving"):
        _announce(state, node)
        state.enqueue_review(node)


def on_released(state: ClusterContext, event: NodeReleased, partition: int) -> None:
    """A node is forgotten once every partition has forgotten it."""
    node = state.find_node(event.node)
    if node is not None and node.revision == event.revision and partition not in node.released_by:
        node.released_by += (partition,)
        state.table.save(node)
        if len(node.released_by) == state.layout.partitions:
            state.table.delete(node)


def on_note(state: ClusterContext, event: NodeNote, partition: int) -> None:
    node = state.find_node(event.node)
    if node is None:
        if (
            event.note in ("heard", "unheard")
            and state.is_first(f"node {event.node}")
            and event.note == "unheard"
        ):
            why = "records name it, but it has never spoken, so its tasks are never found lost; if it is off, fence it"
            state.report("node_unheard", why, node=event.node)
    elif event.note == "alive":
        check_fence(state, node, "reports a live task")
    elif event.note == "listed_early":
        node.listed_early = True
        state.enqueue_review(node)
    elif event.note == "idle" and event.revision == node.revision and partition not in node.idle_in:
        _count(state, node, -1)
        node.idle_in += (partition,)
        node.idle = len(node.idle_in) == state.layout.partitions
        _count(state, node, 1)
        check_mass_silence(state)
        state.enqueue_review(node)


def review_node(state: ClusterContext, node: WatchedNode) -> None:
    review = Review(state, node, state.settings)
    verdict = nodes.after_silence(review, node, state.counters) if node.sends_heartbeats else None
    if verdict is not None:
        _become(state, node, verdict, f"no heartbeat for {format_duration(state.log_time - node.heard_at)}")
        _announce(state, node)
    decision = nodes.ask_for_inventory(review, node)
    update_commands(review, [decision] if decision else [])
    if verdict is not None:
        state.review_at(node, state.log_time)


def check_mass_silence(state: ClusterContext) -> None:
    counters = state.counters
    mass_silence = nodes.is_mass_silence(counters, state.settings)
    if counters.mass_silence and not mass_silence:
        counters.silence_ended_at = state.log_time
        state.scan(ScanKind.REVIEW, keys.UNKNOWN_NODES)
    counters.mass_silence = mass_silence
    state.table.save(counters)


def _hear(state: ClusterContext, node: WatchedNode) -> bool:
    """The node's own word. Returns whether it brought the node back."""
    node.heard_at = max(node.heard_at, state.event_time)
    state.table.save(node)
    return nodes.believes_its_word(state, node) and _become(
        state, node, "draining" if node.draining else "up", ""
    )


def _own_labels(state: ClusterContext, node: WatchedNode, event: Heartbeat) -> dict[str, str] | None:
    """Labels draw a group's work, and with it the job's `spec`."""
    if event.signed_with is None or not node.labels_given:
        return event.labels
    if event.labels and event.labels != node.labels:
        why = "its heartbeats have other labels than a node event gave it, and those stand"
        state.report_once(f"labels {node.node}", "not_its_work", why, node=node.node)
    return None


def _relabel(node: WatchedNode, labels: dict[str, str] | None) -> bool:
    if labels is None or labels == node.labels:
        return False
    node.labels = labels
    return True


def _become(state: ClusterContext, node: WatchedNode, new: NodeState, why: str) -> bool:
    old = node.state
    if new == old:
        return False
    _count(state, node, -1)
    node.state, node.state_since = new, state.log_time
    node.idle, node.idle_in, node.spoke_while_gone = False, (), False
    _count(state, node, 1)
    state.table.save(node)
    node.owes_inventory |= new in REACHABLE and old not in REACHABLE
    if new == "unknown":
        state.report("node_unknown", why, node=node.node)
    elif new in OFF and old not in OFF:
        state.report("node_down", why, node=node.node)
    check_mass_silence(state)
    return True


def _count(state: ClusterContext, node: WatchedNode, sign: int) -> None:
    if node.state is not None and node.state not in OFF and not node.idle:
        state.counters.nodes_in_service += sign
        state.counters.unknown_nodes += sign * (node.state == "unknown")


def check_fence(state: ClusterContext, node: WatchedNode, does: str) -> None:
    if state.rules.node_findings and nodes.speaks_while_gone(
        node, node.state_since, state.event_time, state.settings
    ):
        node.spoke_while_gone = True
        state.table.save(node)
        why = f"it was declared gone, yet it {does}, so its work may run twice; turn it off, or declare it up"
        state.report("fenced_node_alive", why, node=node.node)


def _announce(state: ClusterContext, node: WatchedNode, inventory: Inventory | None = None) -> None:
    """Tell every partition. One with no share of an inventory must hear of it too, since it proves omissions."""
    assert node.state is not None
    node.revision, node.released_by = state.next_serial(), ()
    report = NodeReport(node=node.node, state=node.state, revision=node.revision, labels=node.labels)
    if inventory is None:
        state.broadcast(report)
        return
    shares: list[list[InventoryEntry]] = [[] for _ in range(state.layout.partitions)]
    for entry in inventory.tasks:
        shares[state.layout.partition_of(entry.job)].append(entry)
    report = report.model_copy(update={"signed_with": inventory.signed_with})
    for partition, share in enumerate(shares):
        update = {"tasks": share, "partial": inventory.partial, "at": inventory.at}
        state.forward("events", partition, report.model_copy(update=update))
