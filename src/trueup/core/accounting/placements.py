"""Finds the nodes that lack a group's job."""

from trueup.core.engine.job_context import JobContext
from trueup.core.rules import groups
from trueup.core.state import keys
from trueup.core.state.attempts import attempts_of
from trueup.core.state.jobs import Group, Job, Placement
from trueup.core.state.keys import name


def check_placement(state: JobContext, job: Job, node: str | None) -> None:
    if node is None:
        return
    placement = state.table.get(Placement, Placement.TAG + name(job.job) + name(node))
    if placement is None and placing_group(state, job, node) is not None:
        placement = state.table.add(Placement(job.job, node))
    if placement is not None:
        state.enqueue_review(placement)


def placing_group(state: JobContext, job: Job, node_name: str) -> Group | None:
    """The first group that calls for this job on this node."""
    node = state.find_node(node_name)
    if node is None or not groups.may_place(job, node) or _has_wanted_attempt(state, job, node_name):
        return None
    bucket, cursor = keys.GROUPS_OF + name(job.job), b""
    while (suffix := state.table.first(bucket, cursor)) is not None:
        group = state.table.member(Group, bucket, suffix)
        if groups.selects(group, node):
            return group
        cursor = suffix + b"\0"
    return None


def _has_wanted_attempt(state: JobContext, job: Job, node: str) -> bool:
    prefix = b"\1" + attempts_of(job.job)
    first = state.table.first(keys.ON_NODE + name(node), prefix)
    return first is not None and first.startswith(prefix)
