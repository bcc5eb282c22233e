"""What the page is sent. It is small however large the cluster is: one page of each list, with a total."""

import time
from collections.abc import Iterable, Mapping
from itertools import islice

from trueup.core.inspect import CommandView, TaskView, View
from trueup.dashboard.asking import Asked, words_of
from trueup.dashboard.watcher import Snapshot, Watcher
from trueup.operate.approvals import AWAITING
from trueup.operate.attention import node_faults
from trueup.operate.findings import finding_json
from trueup.operate.holds import list_holds, withheld_by
from trueup.operate.state import State
from trueup.operate.status import Json, old_shards, status_of
from trueup.operate.subjects import Unplaced, drifted_rows, node_json, nodes_of, row_json, verdict_of

_MOST_LABELS = 20
_NODE_ORDER = {"down": 0, "unknown": 1, "draining": 2, "up": 3, None: 4, "gone": 5}


def is_fresh(watcher: Watcher) -> bool:
    return watcher.snapshot is not None and not watcher.error and not old_shards(watcher.snapshot.state)


def page_data(watcher: Watcher, address: Mapping[str, str]) -> Json:
    data = {"prefix": watcher.connection.prefix, "loading": watcher.loading, "trouble": watcher.error}
    if watcher.snapshot is None:
        return data
    return data | {"trend": watcher.trend.chart(time.time())} | lists_of(watcher.snapshot, Asked(address))


def lists_of(snapshot: Snapshot, asked: Asked) -> Json:
    """A search or a node narrows what there is. What keeps trueup from acting stays in view whatever is asked."""
    state = snapshot.state
    status = status_of(state, snapshot.kafka, most=0)
    holds = [*enumerate(status.pop("holds"))]
    drifted, in_order = _tasks(state, asked)
    found = [*drifted, *in_order]
    stuck = [
        (view, each) for _, view in state.stuck.values() for each in view.commands if each.state == "stuck"
    ]
    rows = [(False, each) for each in drifted] + [(True, each) for each in in_order]
    tasks = asked.page(
        "tasks", rows, lambda each: (each[0], *_place(each[1])), lambda each: row_json(state, each[1])
    )
    return {
        "query": asked.query,
        "hold": asked.hold,
        "status": status,
        "node": asked.node and _node(state, asked.node),
        "holds": asked.page("holds", holds, lambda each: each[0], lambda each: each[1]),
        "withheld": _pending(state, asked, "withheld", _withheld(state, asked)),
        "approvals": _pending(state, asked, "approvals", state.withheld(*AWAITING)),
        "stuck": _pending(state, asked, "stuck", stuck),
        "tasks": tasks | {"count": len(rows) + sum(e.count - 1 for e in drifted if isinstance(e, Unplaced))},
        "jobs": _jobs(state, asked, found),
        "nodes": _nodes(state, asked, found),
        "commands": _commands(snapshot, asked),
        "findings": _findings(snapshot, asked),
    }


def _place(view: View) -> tuple[str, str, int, str]:
    """By name, so that rows stay where they are while they change."""
    number = view.attempt if isinstance(view, TaskView) else getattr(view, "slot", 0)
    return view.job or "", view.task or "", number, view.node or ""


def _tasks(state: State, asked: Asked) -> tuple[list[View], list[View]]:
    """Those that have drifted and, for a search or a node, those that have not."""

    def chosen(views: Iterable[View]) -> list[View]:
        if asked.node:
            views = (each for each in views if asked.node in nodes_of(each))
        return [each for each in views if asked.matches(_words(each))] if asked.query else list(views)

    in_order = (view for key, view in state.tasks.items() if key not in state.drifted)
    return chosen(drifted_rows(state)), chosen(in_order) if asked.query or asked.node else []


def _words(view: View) -> str:
    if not isinstance(view, TaskView):
        words = words_of(view.job, view.task, view.node, verdict_of(view))
    else:
        # Every task is searched at each refresh, so this is one step.
        words = (
            f"{view.job}/{view.task}\n{view.node or ''}\n{view.verdict}\n{view.want or ''}\n{view.state or ''}\n"
            f"{view.found}\n{'zombie' * view.zombie}\n{'ghost' * (view.witnessed == 'ghost')}\n{' '.join(view.also_on)}"
        ).lower()
    for each in view.commands:
        words += f"\n{each.id}\n{each.action}\n{each.reason}\n{each.state}\n{each.held_by or ''}"
    return words


def _jobs(state: State, asked: Asked, tasks: list[View]) -> Json:
    named = {each.job for each in tasks}
    found = [
        (job, drift)
        for job, drift in state.drifts().items()
        if job in named or (not asked.node and asked.matches(job.lower()))
    ]
    return asked.page(
        "jobs",
        found,
        lambda each: (-each[1].drifted, -each[1].wanted, each[0]),
        lambda each: {"job": each[0], **each[1]._asdict()},
    )


def _nodes(state: State, asked: Asked, tasks: list[View]) -> Json:
    def state_of(name: str) -> str | None:
        return state.nodes[name].state if name in state.nodes else None

    def words(name: str) -> str:
        witness = state.witnesses.get(name)
        return words_of(name, None, state_of(name), f"witness {witness.state}" if witness else None)

    named = {each.node for each in tasks} | {n for each in tasks for n in getattr(each, "also_on", ())}
    known = {*state.nodes, *state.witnesses, *state.alive_on, *state.drifted_on, *state.unheard}
    found = [] if asked.node else [n for n in known if n and (n in named or asked.matches(words(n)))]
    return asked.page(
        "nodes",
        found,
        lambda name: (not _is_troubled(state, name), _NODE_ORDER[state_of(name)], name),
        lambda name: _node(state, name) | {"labels": {}},
    )


def _is_troubled(state: State, node: str) -> bool:
    return bool(state.drifted_on[node] or node_faults(state, node))


def _node(state: State, name: str) -> Json:
    node = node_json(state, name)
    # Its state is shown as such.
    faults = [each for each in node_faults(state, name) if each not in ("node_down", "node_unknown")]
    labels = dict(islice(node["labels"].items(), _MOST_LABELS))
    return node | {"labels": labels, "faults": faults, "troubled": _is_troubled(state, name)}


def _withheld(state: State, asked: Asked) -> Iterable[tuple[View, CommandView | None]]:
    for hold in list_holds(state) if asked.hold else ():
        if hold.by == asked.hold and asked.scope in (None, hold.scope):
            yield from withheld_by(state, hold)


def _pending(state: State, asked: Asked, name: str, found: Iterable[tuple[View, CommandView | None]]) -> Json:
    def tell(pair: tuple[View, CommandView | None]) -> Json:
        row = row_json(state, pair[0])
        its = (each for each in row["commands"] if pair[1] and each["id"] == pair[1].id)
        return row | {"command": next(its, None)}

    return asked.page(name, list(found), lambda each: _place(each[0]), tell)


def _commands(snapshot: Snapshot, asked: Asked) -> Json:
    found = [
        each
        for each in snapshot.commands.listed(probes=asked.probes or bool(asked.query))
        if asked.node in (None, each.fields.get("node")) and asked.matches(each.words)
    ]
    return asked.page("commands", found, lambda each: -each.time, lambda each: each.fields)


def _findings(snapshot: Snapshot, asked: Asked) -> Json:
    found = [
        each
        for each in snapshot.findings.listed()
        if asked.node in (None, each.node)
        and (
            not asked.query
            or asked.matches(words_of(each.job, each.task, each.node, each.kind, each.command))
        )
    ]
    return asked.page("findings", found, lambda each: -each.time.timestamp(), finding_json)
