"""What becomes of a node when it speaks, is spoken of, or falls silent."""

from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.engine.commands import update_commands
from trueup.core.engine.context import ScanKind
from trueup.core.engine.review import Decision, Review
from trueup.core.state import keys
from trueup.core.state.base import order_of
from trueup.core.state.nodes import OFF, REACHABLE, WatchedNode
from trueup.messages.events import Heartbeat, Inventory, InventoryEntry, Node
from trueup.messages.fields import NodeState
from trueup.messages.internal import NodeReleased, NodeReport
from trueup.messages.times import format_duration


def on_heartbeat(state: ClusterContext, event: Heartbeat) -> None:
    node = state.node(event.node)
    if node.state == "gone" or state.event_time < node.heard_at:
        return
    first, node.sends_heartbeats = not node.sends_heartbeats, True
    changed = _hear(state, node) | _relabel(node, event.labels)
    if changed:
        _announce(state, node)
    if changed or first:
        state.enqueue_review(node)
    # Otherwise the timer stays as it is, and finds when it fires that it came early.


def on_inventory(state: ClusterContext, event: Inventory) -> None:
    node, order = state.node(event.node), order_of(event, state.event_time)
    if order.is_stale(node.inventory):
        return
    node.inventory = order
    _hear(state, node)
    node.owes_inventory = False
    _announce(state, node, event)
    state.enqueue_review(node)


def on_node(state: ClusterContext, event: Node) -> None:
    node, order = state.node(event.node), order_of(event, state.event_time)
    if order.is_stale(node.last_node_event):
        return
    node.last_node_event = order
    if event.state in REACHABLE and node.state not in REACHABLE:
        node.heard_at = max(node.heard_at, state.event_time)
    if event.state not in ("unknown", "down"):
        node.draining = event.state == "draining"
    changed = _become(state, node, event.state, f"a node event says that it is {event.state}")
    if changed | _relabel(node, event.labels) or node.released_by:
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


def review_node(state: ClusterContext, node: WatchedNode) -> None:
    review = Review(state, node, state.settings)
    verdict = _silence(review, node, state) if node.sends_heartbeats else None
    if verdict is not None:
        _become(state, node, verdict, f"no heartbeat for {format_duration(state.log_time - node.heard_at)}")
        _announce(state, node)
    decision = _ask_for_inventory(review, node)
    update_commands(review, [decision] if decision else [])
    if verdict is not None:
        state.review_at(node, state.log_time)


def check_mass_silence(state: ClusterContext) -> None:
    """When most nodes fall silent together, the feed is the likelier fault."""
    counters = state.counters
    mass_silence = counters.unknown_nodes > state.settings.mass_silence_share * counters.nodes_in_service
    if counters.mass_silence and not mass_silence:
        counters.silence_ended_at = state.log_time
        state.scan(ScanKind.REVIEW, keys.UNKNOWN_NODES)
    counters.mass_silence = mass_silence
    state.table.save(counters)


def _silence(review: Review, node: WatchedNode, state: ClusterContext) -> NodeState | None:
    counters, timed_out = state.counters, node.heard_at + review.settings.heartbeat_timeout
    if node.state in REACHABLE:
        return "unknown" if review.reached(timed_out) else None
    unknown_since = max(timed_out, node.state_since, counters.silence_ended_at)
    if node.state != "unknown" or not review.reached(unknown_since + review.settings.lost_after):
        return None
    if not counters.mass_silence:
        return "down"
    if review.is_new("mass_silence"):
        why = f"{counters.unknown_nodes} of {counters.nodes_in_service} nodes are silent, so none is taken to be down"
        review.report_held("mass_silence", why)
    return None


def _ask_for_inventory(review: Review, node: WatchedNode) -> Decision | None:
    every = review.settings.inventory_every
    if node.state not in REACHABLE or every == 0:
        return None
    if node.inventory is None:
        return Decision("probe", "inventory", "it has sent no inventory yet")
    if node.owes_inventory:
        return Decision("probe", "inventory", "it has come back, and has sent no inventory since")
    if review.reached(node.inventory.time + every):
        return Decision(
            "probe",
            "inventory",
            f"its inventory is {format_duration(review.log_time - node.inventory.time)} old",
        )
    return None


def _hear(state: ClusterContext, node: WatchedNode) -> bool:
    """The node's own word. Returns whether it brought the node back."""
    node.heard_at = max(node.heard_at, state.event_time)
    state.table.save(node)
    if node.state is not None:
        overtaken = node.last_node_event is not None and state.event_time < node.last_node_event.time
        outdated = (
            node.sends_heartbeats and state.event_time + state.settings.heartbeat_timeout <= state.log_time
        )
        if node.state == "gone" or overtaken or outdated:
            return False
    return _become(state, node, "draining" if node.draining else "up", "")


def _relabel(node: WatchedNode, labels: dict[str, str] | None) -> bool:
    if labels is None or labels == node.labels:
        return False
    node.labels = labels
    return True


def _become(state: ClusterContext, node: WatchedNode, new: NodeState, why: str) -> bool:
    counters, old = state.counters, node.state
    if new == old:
        return False
    node.state, node.state_since = new, state.log_time
    state.table.save(node)
    node.owes_inventory |= new in REACHABLE and old not in REACHABLE
    if new == "unknown":
        state.report("node_unknown", why, node=node.node)
    elif new in OFF and old not in OFF:
        state.report("node_down", why, node=node.node)
    counters.unknown_nodes += (new == "unknown") - (old == "unknown")
    counters.nodes_in_service += (new not in OFF) - (old is not None and old not in OFF)
    check_mass_silence(state)
    return True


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
    for partition, share in enumerate(shares):
        update = {"tasks": share, "partial": inventory.partial, "at": inventory.at}
        state.forward("events", partition, report.model_copy(update=update))
