"""What leaves the node: names, and what each task holds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime

from trueup.messages import Copy, SeenTask, WitnessStatus
from trueup.witness.copies import Group
from trueup.witness.holdings import Held
from trueup.witness.schedulers.base import Scheduler

Built = dict[tuple[str, str], tuple[object, SeenTask]]
"""Each task, with what it was built from."""


def seen_tasks(
    scheduler: Scheduler,
    groups: Iterable[Group],
    held: Mapping[str, Held],
    date: Callable[[int], datetime],
    built: Built | None = None,
) -> list[SeenTask]:
    """`date` turns a process's start into a time. `built` saves building again what the last look had too."""
    by_task: dict[tuple[str, str], list[Group]] = {}
    for group in groups:
        by_task.setdefault(scheduler.key(group.claim.job, group.claim.task), []).append(group)
    built = {} if built is None else built
    # The time of boot moves when the clock is set.
    earlier, booted = built.copy(), round(date(0).timestamp())
    built.clear()
    for key, own in sorted(by_task.items()):
        source, last = (own, [held.get(each.id) for each in own], booted), earlier.get(key)
        built[key] = last if last and last[0] == source else (source, _task(own, held, date))
    return [task for _, task in built.values()]


def _task(groups: Sequence[Group], held: Mapping[str, Held], date: Callable[[int], datetime]) -> SeenTask:
    claim = next((each.claim for each in groups if each.claim.namespace), groups[0].claim)
    copies = [
        Copy(
            id=group.id,
            part=group.claim.part,
            attempt=group.claim.attempt,
            helper=group.claim.helper,
            owned=group.owned,
            started=date(group.processes[0].started),
            **(held[group.id]._asdict() if group.id in held else {}),
        )
        for group in groups
    ]
    return SeenTask(
        task=claim.task,
        job=claim.job,
        namespace=claim.namespace,
        name=claim.name,
        local=claim.local,
        copies=copies,
    )


def changes(
    scheduler: Scheduler, node: str, before: Iterable[SeenTask], after: Iterable[SeenTask]
) -> list[WitnessStatus]:
    """A status for each task that has come, gone or changed. CPUs and memory move all the time, and do not count."""
    gone = {scheduler.key(each.job, each.task): each for each in before}
    statuses = []
    for task in after:
        old = gone.pop(scheduler.key(task.job, task.task), None)
        if old is not task and (old is None or _shape(old) != _shape(task)):
            statuses.append(WitnessStatus(node=node, **dict(task)))
    return statuses + [
        WitnessStatus(node=node, state="lost", **dict(each) | {"copies": []}) for each in gone.values()
    ]


def _shape(task: SeenTask) -> object:
    copies = [(each.id, each.part, each.attempt, each.helper, each.owned, each.gpus) for each in task.copies]
    return task.job, task.namespace, task.name, copies
