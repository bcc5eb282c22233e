"""Sets what a witness sees of one node against a scheduler's records, in memory."""

from collections.abc import Iterator
from typing import NamedTuple

from trueup.bridges.sdk import Problem, SchedulerView, Task
from trueup.core import Pipeline
from trueup.core.inspect import SightingView, TaskView, read_view
from trueup.messages import Intent, Job, Status, WitnessInventory
from trueup.messages.settings import SETTINGS
from trueup.messages.times import parse_duration, to_millis

_FIXES = {
    "orphan": "end its processes on the node, as `trueup witness --apply` does",
    "extra": "end the extra copy on the node, as `trueup witness --apply` does",
    "unproved": "find out which copy is wanted, and end the other; or check the node's name",
    "ghost": "have the scheduler stop it or run it again",
}


class Comparison(NamedTuple):
    problems: list[Problem]
    too_recent: list[Problem]
    """The scheduler may still put these right."""
    unchecked: list[str]
    copies: dict[Problem, tuple[str, tuple[str, ...]]]
    """For an orphan or a duplicate: the witness's name for the task, and the ids of the copies in question."""


def against_records(
    view: SchedulerView,
    look: WitnessInventory,
    now: int,
    patience: float,
    later: WitnessInventory | None = None,
) -> Comparison:
    """The view is of a whole listing that was made after `look`, and before `later`.

    Only what both looks show is a problem, since a task may start or end while the scheduler is being asked.
    """
    for each in filter(None, (look, later)):
        if each.partial:
            return Comparison(
                [], [], [f"what runs on {each.node}: {each.error or 'the look was partial'}"], {}
            )
    result = Comparison([], [], [], {})
    lasting = {_subject(problem) for problem, _, _ in _compare(view, later)} if later else None
    for problem, allowed, sighting in _compare(view, look):
        settled = (problem.since or 0) + round((allowed + patience) * 1000) <= now
        is_lasting = lasting is None or _subject(problem) in lasting
        (result.problems if settled and is_lasting else result.too_recent).append(problem)
        if sighting is not None:
            result.copies[problem] = sighting.seen_as, sighting.in_question
    if view.nodes and view.node_state(look.node) is None:
        result.unchecked.append(f"whether {look.node} is this scheduler's node: it lists none of that name")
    if any(task.footprint is None and task.want != "finished" for task in view.tasks()) and look.system:
        result.unchecked.append("tasks with no record, since some records lack the id that a node knows")
    return result


def _subject(problem: Problem) -> tuple[str, str | None, str | None]:
    return problem.kind, problem.job, problem.task


def _compare(
    view: SchedulerView, look: WitnessInventory
) -> Iterator[tuple[Problem, float, SightingView | None]]:
    """Each with the seconds for which it may last before the patience begins."""
    started = {(seen.task, copy.id): copy.started for seen in look.tasks for copy in seen.copies}
    for row in _judged(view, look):
        task = view.find_task(row.job, row.task)
        since = view.task_since(row.job, row.task)
        if isinstance(row, TaskView):
            # On several nodes, it need not have a process on this one.
            if row.witnessed == "absent" and not (task and task.footprint and len(task.footprint.nodes) > 1):
                why = f"the scheduler has it running, but nothing of it is on {look.node}"
                yield Problem("ghost", why, _FIXES["ghost"], since, row.job, row.task, look.node), 0, None
        elif row.verdict in ("orphan", "duplicate"):
            if row.verdict == "duplicate":
                times = (time for (name, _), time in started.items() if name == row.seen_as and time)
                since = max([since or 0, *map(to_millis, times)]) or None
            fix = _FIXES["orphan" if row.verdict == "orphan" else "extra" if row.reason else "unproved"]
            why = f"it runs on {look.node}, but {row.fault}" if row.verdict == "orphan" else row.fault
            problem = Problem(row.verdict, why, fix, since, row.job, row.task, look.node)
            yield problem, _exit_grace(view, task), row


def _judged(view: SchedulerView, look: WitnessInventory) -> Iterator[SightingView | TaskView]:
    """The rules' first verdicts, for which no time need pass."""
    seen = {each.task for each in look.tasks}
    tasks = {
        (task.job, task.task)
        for task in view.tasks()
        if task.node == look.node or task.footprint is None or task.footprint.seen_as in seen
    }
    jobs, pipeline = {job for job, _ in tasks}, Pipeline()
    for event, _ in view.dated_events():
        if (isinstance(event, Job) and event.job in jobs) or (
            isinstance(event, Intent | Status) and (event.job, event.task) in tasks
        ):
            pipeline.feed(event, 0)
    pipeline.feed(look, 0)
    pipeline.feed(view.sync(), 0)
    shard = pipeline.journal[0]
    shard.flush()
    rows = (read_view(key, value) for key, value in sorted(shard.store.values.items()))
    return (row for row in rows if isinstance(row, SightingView | TaskView))


def _exit_grace(view: SchedulerView, task: Task | None) -> float:
    if task is None or task.want not in ("stopping", "finished"):
        return 0
    policy = view.define_job(task.job).policy
    if task.want == "stopping":
        # A job that may take its time to stop has a longer patience of its own.
        return max(0, ((policy and policy.patience) or 0) - (view.job_settings.patience or 0))
    own = policy.exit_grace if policy else None
    return parse_duration(SETTINGS["exit_grace"].default) if own is None else own
