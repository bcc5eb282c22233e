"""What declaring a node gone would free."""

import difflib
from typing import NamedTuple

from trueup.core.inspect import TaskView, node_keys, read_node_state
from trueup.errors import TrueupError
from trueup.messages import events
from trueup.messages.fields import NodeState
from trueup.messages.text import clipped
from trueup.operate.delivery import Change
from trueup.operate.state import State


class Freed(NamedTuple):
    task: TaskView
    at_most_one: bool


class Fence(NamedTuple):
    node: str
    state: NodeState | None
    """None for a node that only tasks name."""
    seems_alive: bool
    heard_at: int | None
    frees: list[Freed]
    """The attempts that may be running there, and will count as lost."""

    def change(self) -> Change:
        event = events.Node(node=self.node, state="gone")
        return Change(event, node_keys(self.node), read_node_state, lambda state: state == "gone")


def plan_fence(state: State, node: str) -> Fence:
    known = state.nodes.get(node)
    there = [task for task in state.tasks.values() if task.node == node]
    if known is None and not there:
        nearest = difflib.get_close_matches(node, state.nodes, n=1)
        hint = f"; the nearest is {clipped(nearest[0], 60)!r}" if nearest else ""
        raise TrueupError(f"trueup knows no node {clipped(node, 60)!r}{hint}")
    controls = state.cluster.controls
    frees = [
        Freed(task, controls.setting("at_most_one", task.job, state.own_policy(task.job)).value)
        for task in there
        if task.is_alive or task.found == "unseen"
    ]
    frees.sort(key=lambda each: (not each.at_most_one, each.task.job, each.task.task, each.task.attempt))
    if known is None:
        return Fence(node, None, False, None, frees)
    heard_at = None if known.heard_at is None else state.cluster.broker_time(known.heard_at)
    return Fence(node, known.state, known.is_reachable, heard_at, frees)
