"""Spares the rules the bulk of a large cluster. Tasks that stand alike get one verdict, so one speaks for the rest."""

from collections.abc import Callable, Hashable

from trueup.bridges.runtime.judging import Verdict
from trueup.messages import Event, Intent, Job, Node, Status

Timeline = list[tuple[Event, int]]
_Task = tuple[str | None, str]
# A successor and its predecessor are always judged, together.
_LINKED = "linked"


def without_sound_tasks(timeline: Timeline, judge: Callable[[Timeline], Verdict]) -> Timeline:
    """Takes a view's events, oldest first. A class of tasks is left out if the rules have nothing to say of one."""
    if not timeline or not all(_stands_alone(event) for event, _ in timeline):
        return timeline
    classes = _classes(timeline)
    speakers = set({alike: task for task, alike in classes.items()}.values())
    # Dated as the oldest, a sample has outlasted every wait that any task of its class has.
    oldest = timeline[0][1]
    verdict = judge([(event, oldest) for event, _ in _only(timeline, speakers)])
    outputs = [*verdict.commands, *verdict.too_recent]
    named = [(each.job, each.task) for each in outputs] + [(each.job, each.task) for each in verdict.findings]
    suspect = {_LINKED, *(classes.get((job, task or "")) for job, task in named)}
    return _only(timeline, {task for task, alike in classes.items() if alike in suspect})


def _stands_alone(event: Event) -> bool:
    """With a count, a group or reaping, what is right for one task depends on the others."""
    if isinstance(event, Job):
        return event.count is None and event.policy is not None and event.policy.job_retention == 0
    return isinstance(event, Intent | Status | Node)


def _classes(timeline: Timeline) -> dict[_Task, Hashable]:
    jobs = {each.job: (each.stopped, repr(each.policy)) for each, _ in timeline if isinstance(each, Job)}
    nodes = {each.node: each.state for each, _ in timeline if isinstance(each, Node)}
    states = {(each.job, each.task): each.state for each, _ in timeline if isinstance(each, Status)}
    intents = [each for each, _ in timeline if isinstance(each, Intent)]
    linked = {(each.job, task) for each in intents if each.after for task in (each.task, each.after)}
    classes: dict[_Task, Hashable] = {}
    for each in intents:
        task = each.job, each.task
        node = each.node and nodes.get(each.node, "unlisted")
        classes[task] = _LINKED if task in linked else (each.want, states.get(task), node, jobs[each.job])
    return classes


def _only(timeline: Timeline, tasks: set[_Task]) -> Timeline:
    jobs = {job for job, _ in tasks}

    def kept(event: Event) -> bool:
        if isinstance(event, Intent | Status):
            return (event.job, event.task) in tasks
        return not isinstance(event, Job) or event.job in jobs

    return [(event, time) for event, time in timeline if kept(event)]
