"""What a node's silence and its word prove, and when it is asked what it runs."""

from typing import Final

from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import Decision, Review
from trueup.core.rules.case import Case
from trueup.core.rules.evidence import MAY_HAVE_STARTED, may_be_running
from trueup.core.rules.reaping import was_kept_long_enough
from trueup.core.rules.signed import was_silent_until
from trueup.core.settings import MINUTE, Settings
from trueup.core.state.nodes import OFF, REACHABLE, Node, WatchedNode
from trueup.core.state.shard import ClusterCounters
from trueup.messages.fields import NodeState
from trueup.messages.times import format_duration

_LOSSES_UNTIL_IDLE: Final = 5


def is_mass_silence(counters: ClusterCounters, settings: Settings) -> bool:
    """When most nodes fall silent together, the feed is the likelier fault."""
    return counters.unknown_nodes > settings.mass_silence_share * counters.nodes_in_service


def after_silence(review: Review, node: WatchedNode, counters: ClusterCounters) -> NodeState | None:
    """The state that a node which sends heartbeats now turns to, if any."""
    settings = review.settings
    timed_out = node.heard_at + settings.heartbeat_timeout
    if node.state in REACHABLE:
        return "unknown" if was_silent_until(review, node.node, timed_out) else None
    unknown_since = max(timed_out, node.state_since, counters.silence_ended_at)
    # An idle node fell silent with many others. Its feed may be at fault, and it may yet be given work.
    wait = max(settings.lost_after, settings.task_retention) if node.idle else settings.lost_after
    if node.state != "unknown" or not was_silent_until(review, node.node, unknown_since + wait):
        return None
    if not counters.mass_silence:
        return "down" if review.is_past_gap(settings.heartbeat_timeout + wait) else None
    if review.is_new("mass_silence"):
        share = f"{counters.unknown_nodes} of {counters.nodes_in_service} nodes"
        review.report_held("mass_silence", f"{share} are silent, so none is taken to be down")
    return None


def believes_its_word(state: ClusterContext, node: WatchedNode) -> bool:
    """Whether the heartbeat or inventory in hand shows that the node is up."""
    overtaken = node.last_node_event is not None and state.event_time < node.last_node_event.time
    outdated = node.sends_heartbeats and state.event_time + state.settings.heartbeat_timeout <= state.log_time
    return node.state is None or not (node.state == "gone" or overtaken or outdated)


def ask_for_inventory(review: Review, node: WatchedNode) -> Decision | None:
    every = review.settings.inventory_every
    if node.state not in REACHABLE or every == 0:
        return None
    if node.inventory is None:
        why = "it has sent no inventory yet"
    elif node.owes_inventory:
        why = "it has come back, and has sent no inventory since"
    elif node.listed_early and review.reached(node.inventory.time + review.settings.grace):
        why = "its inventory left out a task, but came too early to prove it lost"
    elif review.reached(node.inventory.time + every):
        why = f"its inventory is {format_duration(review.log_time - node.inventory.time)} old"
    else:
        return None
    return Decision("probe", "inventory", why)


def speaks_while_gone(node: Node | WatchedNode, gone_at: int, time: int, settings: Settings) -> bool:
    """What comes within `grace` of the fence may only have been on its way."""
    return node.state == "gone" and not node.spoke_while_gone and time >= gone_at + settings.grace


def note_not_fenced(case: Case) -> None:
    attempt = case.attempt
    if may_be_running(attempt, case.settings) and case.review.is_new("not_fenced"):
        why = f"{attempt.node} is down but not proved off, and with at_most_one its work is not started elsewhere"
        case.review.report_held("not_fenced", why)


def note_unheard(state: JobContext, case: Case) -> None:
    """A node that never spoke never falls silent, so its tasks would never be found lost."""
    attempt, node = case.attempt, case.attempt.node
    if (
        not state.rules.node_findings
        or node is None
        or attempt.found != "unseen"
        or attempt.want not in MAY_HAVE_STARTED
    ):
        return
    overdue = case.review.lasted("unheard", case.settings.heartbeat_timeout + case.settings.lost_after)
    if overdue and case.review.is_new("unheard_noted") and state.is_first(f"node {node}"):
        state.note_node(node, "unheard")


def note_idle(state: JobContext, review: Review, node: Node) -> None:
    """A long-silent node that no task depends on has probably left, and says nothing about the feed."""
    wait = max(_LOSSES_UNTIL_IDLE * review.settings.lost_after, MINUTE)
    if not (state.rules.idle_nodes_leave and node.state == "unknown" and review.lasted("silent", wait)):
        return
    if state.has_attempts_on(node.node) or state.has_attempts_with_no_node():
        review.reached(review.log_time + wait)
    elif review.is_new("idle"):
        state.note_node(node.node, "idle", node.revision)


def may_forget(state: JobContext, review: Review, node: Node) -> bool:
    """Once it has long been off, and has no attempts in this partition."""
    if node.state not in OFF or not was_kept_long_enough(review, "off"):
        return False
    review.reached(review.log_time + max(review.settings.task_retention, MINUTE))
    return not state.has_attempts_on(node.node)
