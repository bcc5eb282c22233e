"""The dispatcher's own decisions: what the jobs file asks for, and which node runs each task."""

import secrets
from collections import Counter

from trueup.dispatch.jobsfile import JobDefinition, JobsFile
from trueup.dispatch.records import GroupRecord, JobRecord, NodeRecord, Records, TaskRecord
from trueup.messages import Heartbeat, Node, Status

NODE_TIMEOUT = 30.0
_KEEP_FINISHED = 24 * 3600


def new_task(job: str, *, item: str | None = None, **fields: object) -> TaskRecord:
    # Random rather than counted, so that no name comes back even after the records are lost or restored.
    name = f"{item or job.rpartition('/')[2]}-{secrets.token_hex(4)}"
    return TaskRecord.model_validate({"name": name, "job": job, "item": item, **fields})


def apply_file(records: Records, file: JobsFile, now: float) -> None:
    for group in records.groups:
        if group.name not in file.groups:
            records.groups.delete(group.name)
    for name, group_definition in file.groups.items():
        records.groups.put(GroupRecord(name=name, definition=group_definition))
    for job in records.jobs:
        if job.name not in file.jobs:
            delete_tasks(records, job.name)
            records.jobs.delete(job.name)
    grouped = {group.job for group in file.groups.values()}
    for name, definition in file.jobs.items():
        old = records.jobs.get(name)
        if old is None or old.definition != definition or (old.reaped and name in grouped):
            records.jobs.put(JobRecord(name=name, definition=definition))
            _retire_unlisted(records, name, definition, now)
            _add_items(records, name, definition)
            if old is not None and definition.kind == "service" and not definition.stopped:
                _replace_outdated(records, name, old.definition, definition)


def delete_tasks(records: Records, job: str) -> None:
    for task in records.tasks_of(job):
        records.tasks.delete(task.key)


def _retire_unlisted(records: Records, job: str, definition: JobDefinition, now: float) -> None:
    for task in records.tasks_of(job):
        dropped = task.item is not None and task.item not in definition.tasks
        if not dropped and (task.slot is None or definition.count is not None):
            continue
        # It gives up its entry, so that the same name put back in the file is new work.
        if task.want == "queued":
            records.tasks.update(task, item=None, want="finished", closed=now)
        else:
            records.tasks.update(task, item=None, want="stopping" if task.wanted else task.want)


def _add_items(records: Records, job: str, definition: JobDefinition) -> None:
    begun = {task.item: task for task in sorted(records.tasks_of(job), key=lambda task: task.wanted)}
    for item in definition.task_order():
        # A stopped job's tasks would only be cancelled, and so never run.
        if item not in begun and not definition.stopped:
            predecessor = definition.tasks[item].after
            begun[item] = new_task(job, item=item, after=begun[predecessor].name if predecessor else None)
            records.tasks.put(begun[item])


def _replace_outdated(records: Records, job: str, old: JobDefinition, new: JobDefinition) -> None:
    for task in records.tasks_of(job):
        same = (old.command_of(task.item), old.env) == (new.command_of(task.item), new.env)
        if same or task.want not in ("assigned", "running"):
            continue
        records.tasks.update(task, want="stopping")
        if task.slot is not None and task.slot >= (new.count or 0):
            continue
        # A task that was itself still waiting would end at once, and let its successor start too early.
        waited_for = records.task(job, task.after)
        waiting = task.want == "assigned" and waited_for is not None and waited_for.want != "finished"
        after = task.after if waiting else task.name
        place = {"slot": task.slot, "group": task.group, "node": task.node}
        records.tasks.put(new_task(job, item=task.item, want="assigned", after=after, **place))


def assign_queued(records: Records, now: float) -> None:
    """Give each queued task a live node, spreading each job out. A group's task has its node already."""
    queued = [task for task in records.tasks if task.want == "queued"]
    nodes = [node.name for node in records.nodes if node.state == "up" and now - node.heard < NODE_TIMEOUT]
    if not queued or not nodes:
        return
    placed = [task for task in records.tasks if task.wanted and task.want != "queued"]
    load = Counter(task.node for task in placed)
    job_load = Counter((task.job, task.node) for task in placed)
    for task in queued:
        job = records.job(task.job)
        choices = [node for node in nodes if task.group is None or node == task.node]
        if job is None or job.definition.stopped or not choices:
            continue
        *_, node = min((n == task.avoid_node, job_load[task.job, n], load[n], n) for n in choices)
        records.tasks.update(task, want="assigned", node=node)
        load[node] += 1
        job_load[task.job, node] += 1


def note_status(records: Records, status: Status) -> None:
    """Record that a task has started. How it ends is left to trueup's commands."""
    task = records.task(status.job, status.task)
    if task is None or (task.attempt, task.want) != (status.attempt, "assigned"):
        return
    if status.signed_with and status.node != task.node:
        return
    if status.state == "running":
        records.tasks.update(task, reported=True, want="running")
    else:
        records.tasks.annotate(task, reported=True)


def note_node(records: Records, event: Heartbeat | Node, time: float) -> None:
    node = records.nodes.get(event.node) or NodeRecord(name=event.node)
    if isinstance(event, Heartbeat):
        records.nodes.annotate(node, heard=time)
    elif event.state in ("unknown", "down"):
        # The next heartbeat ends these two, and draining is remembered through them.
        records.nodes.annotate(node, heard=0, state="draining" if node.state == "draining" else "up")
    else:
        records.nodes.annotate(node, state=event.state)


def forget_old(records: Records, now: float) -> None:
    """Drop old finished tasks and silent nodes, but never the proof that a piece of work has been done."""
    for task in records.tasks:
        job = records.job(task.job)
        if task.closed is None or now - task.closed < _KEEP_FINISHED or job is None:
            continue
        if task.item is None and not fills_slot(job, task):
            records.tasks.delete(task.key)
    for node in records.nodes:
        if node.state == "up" and now - node.heard > _KEEP_FINISHED:
            records.nodes.delete(node.name)


def fills_slot(job: JobRecord, task: TaskRecord) -> bool:
    """Whether the task has done its batch slot's work for good."""
    return job.definition.kind == "batch" and task.slot is not None and task.outcome == "complete"
