"""What the page is sent. It is small however large the cluster is: each list is its worst few, with a total."""

import heapq
from collections.abc import Callable
from itertools import chain, islice

from trueup.audit.scope import exact_stamp
from trueup.dashboard.watcher import Snapshot, Watcher
from trueup.operate.state import State
from trueup.operate.status import Json, old_shards, status_of, worst_jobs

_MOST_ROWS = 50
_MOST_NODES = 60
_NODE_ORDER = {"down": 0, "unknown": 1, "draining": 2, "up": 3, "gone": 4}
_TASK_FIELDS = ("job", "task", "attempt", "node", "want", "found", "zombie", "verdict")

Matcher = Callable[[str], bool]


def is_fresh(watcher: Watcher) -> bool:
    return watcher.snapshot is not None and not watcher.error and not old_shards(watcher.snapshot.state)


def page_data(watcher: Watcher, query: str, *, probes: bool) -> Json:
    data = {"prefix": watcher.connection.prefix, "loading": watcher.loading, "trouble": watcher.error}
    if watcher.snapshot is None:
        return data
    snapshot, words = watcher.snapshot, query.lower().split()
    status, matches = status_of(snapshot.state, snapshot.kafka), _matcher(words)
    holds = [hold for hold in status.pop("holds") if matches(f"{hold['by']}\n{hold['scope']}".lower())]
    return data | {
        "query": query,
        "status": status,
        "holds": {"total": len(holds), "rows": holds[:_MOST_ROWS]},
        "jobs": _jobs(snapshot.state, matches),
        "tasks": _tasks(snapshot.state, matches if words else None),
        "nodes": _nodes(snapshot.state, matches),
        "commands": _commands(snapshot, matches, probes),
    }


def _matcher(words: list[str]) -> Matcher:
    if len(words) <= 1:
        word = "".join(words)
        return lambda text: word in text
    return lambda text: all(word in text for word in words)


def _jobs(state: State, matches: Matcher) -> Json:
    found = [each for each in state.drifts().items() if matches(each[0].lower())]
    return {"total": len(found), "rows": worst_jobs(found, _MOST_ROWS)}


def _tasks(state: State, matches: Matcher | None) -> Json:
    """Those that have drifted; or all that match, the drifted ones first."""
    found = state.drifted
    if matches is not None:
        found = {
            key: task
            for key, task in state.tasks.items()
            if matches(f"{task.job}/{task.task}\n{task.node or ''}\n{task.verdict}".lower())
        }
    keys = chain(
        (key for key in state.drifted if key in found), (key for key in found if key not in state.drifted)
    )
    return {
        "total": len(found),
        "rows": [
            {name: getattr(found[key], name) for name in _TASK_FIELDS} for key in islice(keys, _MOST_ROWS)
        ],
    }


def _nodes(state: State, matches: Matcher) -> Json:
    found = [
        each for each in state.nodes.values() if each.state and matches(f"{each.node}\n{each.state}".lower())
    ]
    worst = heapq.nsmallest(_MOST_NODES, found, key=lambda each: (_NODE_ORDER[each.state or "up"], each.node))
    rows = [
        {"node": each.node, "state": each.state, "since": exact_stamp(state.cluster.broker_time(each.since))}
        | {"alive": state.alive_on[each.node], "labels": dict(islice(each.labels.items(), 10))}
        for each in worst
    ]
    return {"total": len(found), "rows": rows}


def _commands(snapshot: Snapshot, matches: Matcher, probes: bool) -> Json:
    found = [each.fields for each in snapshot.commands.listed(probes=probes) if matches(each.words)]
    return {"total": len(found), "rows": found[:_MOST_ROWS]}
