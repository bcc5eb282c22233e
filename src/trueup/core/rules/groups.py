"""The rules for jobs that run on every node of a group."""

from collections.abc import Callable
from typing import Any, Literal

from trueup.core.engine.review import Decision, Review
from trueup.core.rules import repairs
from trueup.core.rules.case import Case
from trueup.core.state.jobs import Group, Job
from trueup.core.state.nodes import Node
from trueup.messages.selector import matches


def may_place(job: Job, node: Node) -> bool:
    """A job with a count is placed by its count alone."""
    return node.state == "up" and job.declared and not job.stopped and job.count is None


def selects(group: Group, node: Node) -> bool:
    return matches(group.selector, node.labels or {})


def place(review: Review, group: Group, spec: Callable[[], dict[str, Any]]) -> Decision | None:
    if not review.begun("place"):
        return None
    why = f"the node matches group {group.group}, and has no task of {group.job}"
    return Decision("place", "group", why, lambda: {"group": group.group} | spec())


def not_in_group(case: Case) -> Decision | None:
    """A group that was never declared, or a node whose labels were never told, proves nothing."""
    group, node = case.group, case.node
    if group is None or not case.attempt.wanted or repairs.completed(case):
        return None
    if group.job != case.job.job:
        because = "is deleted" if group.deleted else f"now runs {group.job or 'no job'}"
    elif node is not None and (node.labels is not None or not group.selector) and not selects(group, node):
        because = f"no longer matches {node.node}"
    else:
        return None
    action: Literal["kill", "cancel"] = "kill" if case.attempt.found == "alive" else "cancel"
    why = f"{case.as_found()}, but its group {group.group} {because}"
    decision = Decision(action, "not_in_group", why, lambda: {"group": group.group})
    return case.review.once_confirmed_from_sync("not_in_group", decision)
