"""What is wrong besides drift, and whether all is well. The words may quote users.

The rules keep no list of open findings. So each kind is read from the rows for as long as it lasts, where they can
tell; any other counts for as long as it is among the recent findings.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, cast

from trueup.core.inspect import Drift
from trueup.messages.reasons import FINDINGS
from trueup.messages.versions import rules_of
from trueup.operate.findings import advice_for
from trueup.operate.holds import HoldInForce
from trueup.operate.state import State

Json = dict[str, Any]
Names = tuple[str | None, str | None, str | None]
"""A job, a task and a node."""

FROM_ROWS = frozenset(
    ("unknown_task", "reused_id", "duplicate", "gave_up", "orphan", "orphan_ended", "ghost", "held", "stuck",
     "refused", "node_unknown", "node_down", "fenced_node_alive", "node_unheard", "witness_silent", "witness_blind",
     "set_aside", "clock_stepped", "replaced_alive")
)  # fmt: skip
"""The findings whose cause shows as drift, a concern, a warning or a hold until it is over."""

# An operator has chosen these, or they pass by themselves.
_ORDINARY_HOLDS = frozenset(("shadow", "level", "pause", "protect", "rejected", "log_gap", "new_policy"))
_MOST_NAMED = 5
_MOST_IN_HEADLINE = 3
_WORDS = cast(dict[str, str], FINDINGS) | {
    "unreadable_definition": "a job's latest definition is unreadable; see `trueup dead-letters`",
    "stuck": "a command was refused, or its tries have changed nothing",
}


def concerns(state: State, findings: list[Json] | None) -> list[Json]:
    """One for each kind. Those that `last` are known to be so now."""
    lasting = defaultdict[str, list[Names]](list)
    for kind, names in _lasting(state):
        lasting[kind].append(names)
    recent = {each["kind"]: each for each in findings or ()}
    found = []
    for kind, named in sorted(lasting.items()):
        why, _, advice = _WORDS.get(kind, "a notice has not been cleared").partition("; ")
        first = heapq.nsmallest(_MOST_NAMED, named, key=lambda names: [each or "" for each in names])
        found.append(_concern(kind, len(named), why, advice or None, first, lasts=True))
    # Version 1 of the rules does not keep track of second copies.
    told = FROM_ROWS if rules_of(state.cluster.health.rules).second_copies else FROM_ROWS - {"duplicate"}
    for kind, each in recent.items():
        if kind in FINDINGS and kind not in told and kind not in lasting:
            names = each["job"], each["task"], each["node"]
            why = f"in the last hour, {each['why']}"
            found.append(_concern(kind, each["count"], why, advice_for(kind), [names], lasts=False))
    return found


def node_faults(state: State, name: str) -> list[str]:
    """The kinds of finding that hold of a node now."""
    node, witness = state.nodes.get(name), state.witnesses.get(name)
    is_off = node is not None and node.state in ("down", "gone")
    faults = {
        "node_down": node is not None and node.state == "down",
        "node_unknown": node is not None and node.state == "unknown",
        "fenced_node_alive": node is not None and node.speaks_while_gone,
        "node_unheard": name in state.unheard and node is None,
        "witness_silent": witness is not None and witness.state == "silent" and not is_off,
        "witness_blind": witness is not None and witness.is_blind,
    }
    return [kind for kind, holds in faults.items() if holds]


def overall(drift: Drift, jobs_astray: int, wrong: list[Json], holds: list[HoldInForce], old: bool) -> Json:
    """`wrong` has the concerns and warnings."""
    guards = [
        hold.by
        for hold in holds
        if hold.by not in _ORDINARY_HOLDS and (hold.withheld or hold.by != "approval")
    ]
    kinds = [*dict.fromkeys([*(each["kind"] for each in wrong), *guards, *["old data"] * old])]
    if drift.drifted:
        headline = f"{_counted(drift.drifted, 'task')} drifted, in {_counted(jobs_astray, 'job')}"
    elif kinds:
        more = len(kinds) - _MOST_IN_HEADLINE
        named = ", ".join(kind.replace("_", " ") for kind in kinds[:_MOST_IN_HEADLINE])
        headline = f"Needs attention: {named}" + f" and {more} more" * (more > 0)
    else:
        headline = "No drift" if drift.wanted or drift.found else "No tasks"
    return {"healthy": not (drift.drifted or kinds), "headline": headline}


def _lasting(state: State) -> Iterator[tuple[str, Names]]:
    for name in {*state.nodes, *state.witnesses, *state.unheard}:
        yield from ((kind, (None, None, name)) for kind in node_faults(state, name))
    for _, view in state.stuck.values():
        yield "stuck", (view.job, view.task, view.node)
    for task in state.left_alone.values():
        yield "reused_id" if task.reused else "unexpected_state", (task.job, task.task, task.node)
    for job in state.jobs.values():
        if job.unreadable:
            yield "unreadable_definition", (job.job, None, None)
    for notice in state.notices.values():
        yield notice.kind, (notice.job, notice.task, notice.node)


def _concern(
    kind: str, count: int, why: str, advice: str | None, named: Iterable[Names], *, lasts: bool
) -> Json:
    examples = [dict(zip(("job", "task", "node"), each, strict=True)) for each in named]
    return {"kind": kind, "count": count, "why": why, "advice": advice, "examples": examples, "lasts": lasts}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
