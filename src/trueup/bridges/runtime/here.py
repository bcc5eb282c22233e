"""`trueup check --here`: what runs on this node, against the scheduler's records."""

import asyncio
from collections.abc import Callable, Sequence

from trueup.bridges.runtime.checking import Report
from trueup.bridges.runtime.listing import list_once
from trueup.bridges.runtime.recording import Recording
from trueup.bridges.runtime.sending import now_millis
from trueup.bridges.runtime.witnessing import against_records
from trueup.bridges.sdk import Bridge, Problem, SchedulerView, Translation, counted
from trueup.errors import TrueupError
from trueup.messages import Copy, WitnessInventory
from trueup.messages.times import to_millis
from trueup.witness.looking import Eyes, Look

_PIDS_SHOWN = 10


def check_here(
    bridge: Bridge,
    eyes: Eyes,
    files: Sequence[str],
    patience: float,
    at: int | None,
    complain: Callable[[str], None],
) -> Report:
    """It looks before and after it reads the records, since work starts and ends meanwhile."""
    now, first = at or now_millis(), eyes.look()
    first.named()
    view, rejected, system = _records(bridge, files, patience, now, complain)
    assert isinstance(view, SchedulerView)
    view.advance(now)
    last, node = eyes.look(afresh=True), _as_listed(first.named(), view)
    before, after = (_inventory(each, node, eyes) for each in (first, last))
    summary = view.summary()
    summary = summary._replace(read={**summary.read, "local task": len(first.tasks)})
    if rejected:
        unchecked = [*summary.unchecked, f"{node}, since {counted(rejected, 'record')} could not be read"]
        return Report(now, [], summary._replace(unchecked=unchecked), rejected, system)

    comparison = against_records(view, before, now, patience, after)
    problems, recent = [], len(comparison.too_recent)
    for problem in comparison.problems:
        task, ids = comparison.copies.get(problem, ("", ()))
        copies = [copy for seen in last.tasks if seen.task == task for copy in seen.copies if copy.id in ids]
        # With no record to date it, it cannot have been wrong for longer than it has run.
        began = min((to_millis(each.started) for each in copies if each.started), default=0)
        if problem.since is None and began > now - patience * 1000:
            recent += 1
        else:
            problems.append(_with_processes(problem, copies, last))
    unchecked = [*summary.unchecked, *comparison.unchecked]
    unchecked += [f"{counted(recent, 'change')} that may still be in progress"] if recent else []
    unchecked += ["whether the files have every record of this node"] if files else []
    problems.sort(key=lambda each: (each.job or "", each.task or "", each.kind))
    return Report(now, problems, summary._replace(unchecked=unchecked), len(comparison.unchecked), system)


def _records(
    bridge: Bridge, files: Sequence[str], patience: float, now: int, complain: Callable[[str], None]
) -> tuple[Translation, int, str | None]:
    if not files:
        listing = asyncio.run(list_once(bridge, None, patience, complain, now))
        return listing.translation, listing.rejected, listing.system
    recording = Recording(bridge, files, complain, patience)
    for _ in recording:
        pass
    if not recording.reader.understood and not recording.reader.rejected:
        raise TrueupError("the input is empty")
    return recording.translation, recording.reader.rejected, None


def _as_listed(node: str, view: SchedulerView) -> str:
    """A Nomad node's id is read from its client, but its name only from configuration."""
    _, slash, identity = node.rpartition("/")
    return next((name for name in view.nodes if slash and name.endswith(f"/{identity}")), node)


def _inventory(look: Look, node: str, eyes: Eyes) -> WitnessInventory:
    return look._replace(node=node).inventory(eyes.scheduler.system)


def _with_processes(problem: Problem, copies: Sequence[Copy], look: Look) -> Problem:
    ids = {copy.id for copy in copies}
    if not (pids := [str(each.pid) for group in look.groups if group.id in ids for each in group.processes]):
        return problem
    more = f" and {len(pids) - _PIDS_SHOWN} more" if len(pids) > _PIDS_SHOWN else ""
    notes = [f"{'pid' if len(pids) == 1 else 'pids'} {' '.join(pids[:_PIDS_SHOWN])}{more}"]
    notes.append(f"{sum(copy.memory or 0 for copy in copies) / 2**20:,.0f} MiB")
    notes += sorted({gpu for copy in copies for gpu in copy.gpus})
    return problem._replace(why=f"{problem.why} ({', '.join(notes)})")
