"""How one job, task or node stands, and which tasks have drifted, as JSON. The words may quote users."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import structs

from trueup.audit.explain import targets, witnessing, wording
from trueup.audit.explain.story import Target
from trueup.audit.scope import exact_stamp
from trueup.core.inspect import (
    Drift,
    JobView,
    NodeView,
    PlacementView,
    SightingView,
    SlotView,
    TaskView,
    View,
)
from trueup.errors import TrueupError
from trueup.messages.text import clipped
from trueup.operate.state import State

Json = dict[str, Any]

_NEVER = 2**63


class Unplaced(View, frozen=True):
    """That part of a job's count for which there is neither a task nor, yet, a command."""

    job: str
    count: int


def find_subject(state: State, what: str, job: str | None = None, *, node: bool = False) -> Target:
    """As `explain` reads a name."""
    views = state.views()
    if target := targets.find(what, job, ((each.job, each.task, each.node) for each in views), node=node):
        return target
    kind = "node" if node else "job, unfinished task or node" if job is None else "unfinished task"
    where = "" if job is None else f" in job {clipped(job)}"
    raise TrueupError(
        f"the workers know no {kind} {clipped(what)}{where}: `trueup explain` also finds what is over"
    )


def subject_status(state: State, target: Target, most: int) -> Json:
    """`rows` has its tasks and empty places, the drifted first; `more` counts those beyond `most`."""
    if target.job is None:
        views = [each for each in state.views() if target.node in nodes_of(each) and each.job is not None]
        own: View | None = state.nodes.get(target.node or "")
        facts = {"type": "node_status"} | node_json(state, target.node or "")
    else:
        views = [
            each for each in state.views() if each.job == target.job and target.task in (None, each.task)
        ]
        own = None if target.task else state.jobs.get(target.job)
        facts = {"type": "task_status" if target.task else "job_status", "task": target.task}
        facts |= _job_json(state, target.job)
    views = [each for each in views if not isinstance(each, JobView) and verdict_of(each)]
    return facts | {
        "verdicts": dict(Counter(map(verdict_of, views))),
        **(_pending(state, own) if own else {"commands": [], "doubts": [], "holds": []}),
        "rows": _first(state, views, most),
        "more": max(0, len(views) - most),
    }


def drifted_tasks(state: State, most: int) -> list[Json]:
    """Those that trueup has been at for longest come first. An empty slot or place counts as a missing task."""
    return _first(state, drifted_rows(state), most) if most else []


def drifted_rows(state: State) -> Iterator[View]:
    """One for each task that counts as drifted, so that a list of them agrees with the total."""
    short = Counter({job: drift.missing for job, drift in state.drifts().items() if drift.missing})
    slots, kills = [], defaultdict[tuple[str, str, int], list[SightingView]](list)
    for view in state.views(tasks=False):
        if isinstance(view, SightingView) and view.trouble is None:
            kills[view.job, view.task, view.attempt].append(view)
        elif isinstance(view, SightingView | PlacementView):
            short[view.job] -= isinstance(view, PlacementView)
            yield view
        elif isinstance(view, SlotView) and _is_empty(view):
            slots.append(view)
    for task in state.drifted.values():
        if task.verdict == "missing":
            short[task.job] -= 1
        if kills and (seen := kills.get((task.job, task.task, task.attempt))):
            commands = tuple(command for each in (task, *seen) for command in each.commands)
            yield structs.replace(task, commands=commands)
        else:
            yield task
    for slot in sorted(slots, key=lambda each: each.slot):
        if short[slot.job] > 0:
            short[slot.job] -= 1
            yield slot
    yield from (Unplaced(job, None, None, (), (), (), count) for job, count in (+short).items())


def nodes_of(view: View) -> tuple[str | None, ...]:
    return (view.node, *view.also_on) if isinstance(view, TaskView) else (view.node,)


def node_json(state: State, name: str) -> Json:
    """Its state is None if only tasks name it."""
    node, witness, clock = state.nodes.get(name), state.witnesses.get(name), state.cluster.broker_time
    return {
        "node": name,
        "state": node and node.state,
        "since": exact_stamp(clock(node.since)) if node else None,
        "why": _why(node),
        "heard": exact_stamp(clock(node.heard_at)) if node and node.heard_at else None,
        "labels": node.labels if node else {},
        "alive": state.alive_on[name],
        "drifted": state.drifted_on[name],
        "witness": witness
        and {
            "state": witness.state,
            "obeys": witness.obeys,
            "heard": exact_stamp(clock(witness.heard_at)),
            "known": witnessing.known_of_witness(witness),
        },
    }


def _why(node: NodeView | None) -> str:
    if node is None or node.state is None:
        return "it has sent no heartbeat or inventory, and no node event names it"
    if node.declared:
        return f"a node event says that it is {node.state}"
    if node.is_reachable:
        return "it has spoken for itself"
    return "its heartbeats have stopped" if node.heard_at else "it has said that it is leaving"


def row_json(state: State, view: View) -> Json:
    """A task's attempt, or an empty slot or place."""
    since = _since(view)
    return {
        "job": view.job,
        "task": view.task,
        "attempt": getattr(view, "attempt", None),
        "slot": getattr(view, "slot", None),
        "node": view.node,
        "also_on": list(nodes_of(view)[1:]),
        "name": f"{view.count:,} not placed" if isinstance(view, Unplaced) else wording.name_of(view),
        "count": view.count if isinstance(view, Unplaced) else 1,
        "verdict": verdict_of(view),
        "want": getattr(view, "want", None),
        "state": getattr(view, "state", None),
        "known": _known(view),
        "resources": structs.asdict(view.resources) if isinstance(view, SightingView) else None,
        "since": None if since == _NEVER else exact_stamp(state.summary_of(view.job).broker_time(since)),
        **_pending(state, view),
    }


def _known(view: View) -> str:
    if isinstance(view, SightingView):
        return witnessing.known_of_sighting(view)
    if isinstance(view, Unplaced):
        return f"the job is {view.count:,} short of its count, and trueup has yet to ask for them"
    if isinstance(view, NodeView):
        return f"{view.node} is {view.state}"
    if isinstance(view, TaskView):
        return wording.known_of(view)
    return f"{wording.name_of(view)} is empty" if isinstance(view, SlotView | PlacementView) else ""


def verdict_of(view: View) -> str | None:
    if isinstance(view, SightingView):
        # If its attempt counts as the drift, this row is still the one that has the kill.
        return view.trouble or "unwanted"
    return view.verdict if isinstance(view, TaskView) else "missing" if _is_empty(view) else None


def _is_empty(view: View) -> bool:
    return isinstance(view, PlacementView | Unplaced) or (
        isinstance(view, SlotView) and bool(view.commands or view.gave_up)
    )


def _first(state: State, views: Iterable[View], most: int) -> list[Json]:
    def rank(view: View) -> tuple[Any, ...]:
        in_order = verdict_of(view) in ("agreed", "waiting", "closing", "over")
        return in_order, _since(view), view.job, view.task or "", -getattr(view, "attempt", 0)

    return [row_json(state, each) for each in heapq.nsmallest(most, views, key=rank)]


def _since(view: View) -> int:
    """When its oldest doubt or command began."""
    return min([_NEVER, *(each.since for each in view.commands), *(each.since for each in view.doubts)])


def _pending(state: State, view: View) -> Json:
    clock = state.summary_of(view.job).broker_time
    return {
        "commands": [
            {name: getattr(each, name) for name in ("id", "action", "reason", "state", "held_by", "tries")}
            | {"since": exact_stamp(clock(each.since))}
            for each in view.commands
        ],
        "doubts": [wording.doubt_of(each.name) for each in view.doubts if not each.confirmed],
        "holds": list(view.holds),
    }


def _job_json(state: State, name: str) -> Json:
    job, pause = state.jobs.get(name), state.cluster.pause_of(name)
    flags = {
        each: bool(job and getattr(job, each)) for each in ("declared", "stopped", "set_aside", "unreadable")
    }
    return {
        "job": name,
        **flags,
        "count": job and job.count,
        "tasks": state.drifts().get(name, Drift())._asdict(),
        "pause": pause and {"jobs": pause.jobs, "by": pause.by, "why": pause.why},
    }
