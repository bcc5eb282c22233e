"""What declaring a node gone would free."""

import difflib
from typing import NamedTuple

from trueup.core.settings import cluster_settings, job_settings
from trueup.core.state.keys import name
from trueup.core.state.nodes import REACHABLE, Node, WatchedNode
from trueup.errors import TrueupError
from trueup.messages import events
from trueup.messages.fields import NodeState
from trueup.messages.text import clipped
from trueup.operate.delivery import Change
from trueup.operate.tasks import Task
from trueup.operate.view import View


class Freed(NamedTuple):
    task: Task
    at_most_one: bool


class Fence(NamedTuple):
    node: str
    state: NodeState | None
    """None for a node that only tasks name."""
    heard_at: int | None
    frees: list[Freed]
    """The attempts that may be running there, and will count as lost."""

    @property
    def seems_alive(self) -> bool:
        return self.state in REACHABLE

    def change(self) -> Change:
        keys = (WatchedNode.TAG + name(self.node), Node.TAG + name(self.node))
        return Change(events.Node(node=self.node, state="gone"), keys, lambda row: row.state == "gone")


def plan_fence(view: View, node: str) -> Fence:
    known = next((each for each in view.nodes.values() if each.node == node), None)
    there = [task for task in view.tasks.values() if task.node == node]
    if known is None and not there:
        nearest = difflib.get_close_matches(node, [each.node for each in view.nodes.values()], n=1)
        hint = f"; the nearest is {clipped(nearest[0], 60)!r}" if nearest else ""
        raise TrueupError(f"trueup knows no node {clipped(node, 60)!r}{hint}")
    policy = view.controls.policy
    settings, frees = cluster_settings(policy), []
    for task in there:
        if task.found in ("alive", "unseen") or task.zombie:
            own = view.jobs[task.job].policy if task.job in view.jobs else None
            frees.append(
                Freed(task, job_settings(settings, policy.get("jobs", {}), task.job, own).at_most_one)
            )
    frees.sort(key=lambda each: (not each.at_most_one, each.task.job, each.task.task, each.task.attempt))
    if known is None:
        return Fence(node, None, None, frees)
    return Fence(node, known.state, known.heard_at if known.sends_heartbeats else None, frees)
