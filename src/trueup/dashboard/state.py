"""What the page is sent. It is small however large the cluster is: each list is its worst few, with a total."""

import heapq
from collections.abc import Callable
from itertools import chain, islice

from msgspec import structs

from trueup.audit.scope import exact_stamp
from trueup.dashboard.watcher import Picture, Watcher
from trueup.operate.status import Json, old_shards, status_of, worst_jobs
from trueup.operate.view import View

_MOST_ROWS = 50
_MOST_NODES = 60
_NODE_ORDER = {"down": 0, "unknown": 1, "draining": 2, "up": 3, "gone": 4}

Matcher = Callable[[str], bool]


def is_fresh(watcher: Watcher) -> bool:
    return watcher.picture is not None and not watcher.error and not old_shards(watcher.picture.view)


def page_state(watcher: Watcher, query: str, *, probes: bool) -> Json:
    state = {"prefix": watcher.connection.prefix, "loading": watcher.loading, "trouble": watcher.error}
    if watcher.picture is None:
        return state
    picture, words = watcher.picture, query.lower().split()
    status, matches = status_of(picture.view, picture.survey), _matcher(words)
    holds = [hold for hold in status.pop("holds") if matches(f"{hold['by']}\n{hold['scope']}".lower())]
    return state | {
        "query": query,
        "status": status,
        "holds": {"total": len(holds), "rows": holds[:_MOST_ROWS]},
        "jobs": _jobs(picture.view, matches),
        "tasks": _tasks(picture.view, matches if words else None),
        "nodes": _nodes(picture.view, matches),
        "commands": _commands(picture, matches, probes),
    }


def _matcher(words: list[str]) -> Matcher:
    if len(words) <= 1:
        word = "".join(words)
        return lambda text: word in text
    return lambda text: all(word in text for word in words)


def _jobs(view: View, matches: Matcher) -> Json:
    found = [each for each in view.drifts().items() if matches(each[0].lower())]
    return {"total": len(found), "rows": worst_jobs(found, _MOST_ROWS)}


def _tasks(view: View, matches: Matcher | None) -> Json:
    """Those that have drifted; or all that match, the drifted ones first."""
    found = view.astray
    if matches is not None:
        found = {
            key: task
            for key, task in view.tasks.items()
            if matches(f"{task.job}/{task.task}\n{task.node or ''}\n{task.verdict}".lower())
        }
    keys = chain(
        (key for key in view.astray if key in found), (key for key in found if key not in view.astray)
    )
    return {"total": len(found), "rows": [structs.asdict(found[key]) for key in islice(keys, _MOST_ROWS)]}


def _nodes(view: View, matches: Matcher) -> Json:
    found = [
        each for each in view.nodes.values() if each.state and matches(f"{each.node}\n{each.state}".lower())
    ]
    worst = heapq.nsmallest(_MOST_NODES, found, key=lambda each: (_NODE_ORDER[each.state or "up"], each.node))
    rows = [
        {"node": each.node, "state": each.state, "since": exact_stamp(each.state_since)}
        | {"alive": view.alive_on[each.node], "labels": dict(islice((each.labels or {}).items(), 10))}
        for each in worst
    ]
    return {"total": len(found), "rows": rows}


def _commands(picture: Picture, matches: Matcher, probes: bool) -> Json:
    found = [entry.fields for entry in picture.recent_commands.entries(probes=probes) if matches(entry.words)]
    return {"total": len(found), "rows": found[:_MOST_ROWS]}
