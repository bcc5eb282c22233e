"""A copy of what a self-repairing scheduler holds. It tells trueup each change once, or everything afresh."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple, Self

from trueup.bridges.sdk.problems import OpenProblems
from trueup.bridges.sdk.reports import Problem, Summary
from trueup.bridges.sdk.translation import Translation
from trueup.messages import (
    Command,
    Event,
    Footprint,
    Group,
    Intent,
    Inventory,
    InventoryEntry,
    Job,
    JobSettings,
    Node,
    Scope,
    Status,
)
from trueup.messages.fields import NodeState

# Half of the default `inventory_every`, so that trueup need not ask.
_INVENTORY_EVERY = 300_000
# Longer than the default `task_retention`, for which trueup remembers it.
_KEEP_GONE = 25 * 3_600_000
_REPEAT_FOOTPRINTS_AFTER = 30_000
_NEVER = 10 * 365 * 86400.0
_REACHABLE = ("up", "draining")


class Task(NamedTuple):
    """Both sides of one attempt: what the scheduler wants, and what its node last said."""

    job: str
    task: str
    want: str
    state: str | None
    node: str | None = None
    after: str | None = None
    attempt: int = 0
    footprint: Footprint | None = None

    @property
    def alive(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def removed(self) -> "Task":
        footprint = self.footprint
        if footprint is not None and footprint.spare:
            footprint = footprint.model_copy(update={"spare": False})
        state = "lost" if self.alive else self.state
        return self._replace(want="finished", state=state, after=None, footprint=footprint)


class SchedulerView(Translation):
    """Each `since` is when the thing became so, by the system's own records. `trueup check` judges by it."""

    witnessed_as: str | None = None
    """The `system` of its nodes' witnesses. With one, every task needs a footprint."""

    def __init__(self, epoch: int, patience: float) -> None:
        super().__init__(epoch)
        self.complete = True
        self.followed: list[str] | None = None
        """The namespaces whose records are here, unless all are."""
        # These go with each job, because a `policy` event would replace the operator's, `shadow` and all.
        # One record gives both sides, so a task can look unknown only through a gap in the feed. And a
        # slow start is the scheduler's to judge.
        self.job_settings = JobSettings(
            patience=patience, job_retention=0.0, unknown="report", start_timeout=_NEVER
        )
        self._groups: dict[str, Group] = {}
        self._jobs: dict[str, Job] = {}
        self._tasks: dict[str, dict[str, Task]] = {}
        self._nodes: dict[str, Node] = {}
        self._since: dict[tuple[str, ...], int | None] = {}
        self._alive_on: dict[str, dict[tuple[str, str], Task]] = {}
        self._sending_inventories: set[str] = set()
        self._problems = OpenProblems(self, patience)

    # What a bridge may define.

    def define_job(self, job: str) -> Job:
        """No job has a count: the scheduler keeps its own."""
        return Job(job=job, epoch=self.epoch, policy=self.job_settings)

    def review(self) -> None:
        """Called after each batch of records: the place to look for problems that span several."""

    def has_left(self, node: str) -> bool:
        """Whether a node that trueup was once told of is proved to be no longer in the system."""
        return False

    def summary(self) -> Summary:
        return Summary({"task": sum(map(len, self._tasks.values())), "node": len(self.nodes)})

    # What a bridge calls.

    def put_task(self, task: Task, since: int | None = None) -> None:
        known = self.find_task(task.job, task.task)
        if task == known:
            return
        if task.job not in self._jobs:
            self.put_job(task.job, since)
        self._tasks.setdefault(task.job, {})[task.task] = task
        self._since["task", task.job, task.task] = since
        self._index(known, task)
        if known is None or known._replace(state=task.state) != task:
            self.emit(self._intent(task))
        if (
            known is None
            or known._replace(want=task.want, after=task.after, footprint=task.footprint) != task
        ):
            self.emit(*self._status(task))

    def remove_task(self, job: str, task: str) -> None:
        """The scheduler has dropped this record. A job lasts as long as it has one."""
        if (known := self.find_task(job, task)) is None:
            return
        self.put_task(known.removed)
        del self._tasks[job][task], self._since["task", job, task]
        if not self._tasks[job]:
            del self._tasks[job], self._jobs[job], self._since["job", job]
            self.emit(Job(job=job, epoch=self.epoch, deleted=True))

    def put_job(self, job: str, since: int | None = None) -> None:
        """Send what `define_job` now gives, if it has changed."""
        definition = self.define_job(job)
        if definition != self._jobs.get(job):
            self._jobs[job], self._since["job", job] = definition, since
            self.emit(definition)

    def put_group(self, group: Group, since: int | None = None) -> None:
        if group != self._groups.get(group.group):
            self._groups[group.group], self._since["group", group.group] = group, since
            self.emit(group)

    def put_node(
        self, name: str, state: NodeState, since: int | None = None, labels: dict[str, str] | None = None
    ) -> None:
        node, known = Node(node=name, state=state, labels=labels), self._nodes.get(name)
        if node == known:
            self._since["node", name] = self._since["node", name] or since
            return
        self._nodes[name], self._since["node", name] = node, since
        if known is not None and known.state == "gone":
            # Only a node event ends `gone`, so here it comes first.
            statuses = [status for task in self.alive_on(name) for status in self._status(task)]
            self.emit(node, *statuses, *self._inventory(name))
        elif known is None or known.state not in _REACHABLE:
            self.emit(*self._inventory(name), node)
        else:
            self.emit(node)
        if name not in self._sending_inventories:
            self._sending_inventories.add(name)
            self.call_at(self.now + _INVENTORY_EVERY, partial(self._repeat_inventory, name))

    def set_problems(self, subject: str, problems: Iterable[Problem]) -> None:
        """All that is wrong with one subject now, under any name for it. What is left out has been put right."""
        self._problems.replace(subject, problems)

    def find_task(self, job: str, task: str) -> Task | None:
        return self._tasks.get(job, {}).get(task)

    def tasks(self, job: str | None = None) -> list[Task]:
        jobs = self._tasks.values() if job is None else [self._tasks.get(job, {})]
        return [task for tasks in jobs for task in tasks.values()]

    def alive_on(self, node: str) -> list[Task]:
        return list(self._alive_on.get(node, {}).values())

    def node_state(self, node: str | None) -> NodeState | None:
        known = self._nodes.get(node or "")
        return known.state if known else None

    def task_since(self, job: str, task: str) -> int | None:
        return self._since.get(("task", job, task))

    def node_since(self, node: str | None) -> int | None:
        return self._since.get(("node", node or ""))

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    @property
    def nodes(self) -> list[str]:
        return [name for name, node in self._nodes.items() if node.state != "gone"]

    # What trueup calls.

    def take_events(self) -> list[Event]:
        self.review()
        return super().take_events()

    def scope(self) -> Scope:
        return Scope(system=self.witnessed_as, namespaces=self.followed, patience=self.job_settings.patience)

    def drop_events(self) -> None:
        super().take_events()

    def problems(self) -> list[Problem]:
        self.review()
        return list(self._problems)

    def dated_events(self) -> Iterator[tuple[Event, int | None]]:
        """All that is here, each with the time since which it has been so."""
        yield from ((group, self._since["group", name]) for name, group in self._groups.items())
        yield from ((job, self._since["job", name]) for name, job in self._jobs.items())
        yield from ((node, self._since["node", name]) for name, node in self._nodes.items())
        for task in self.tasks():
            since = self._since["task", task.job, task.task]
            if self._is_stranded(task):
                since = max(since or 0, self.node_since(task.node) or 0) or None
            yield self._intent(task), since
            yield from ((status, since) for status in self._status(task))

    def opening_events(self, earlier: Self | None, earlier_nodes: Iterable[str]) -> list[Event]:
        """All that is here, and the end of what was here before a gap and is not now."""
        self.take_events()
        self.call_at(self.now + _REPEAT_FOOTPRINTS_AFTER, self._repeat_footprints)
        events: list[Event] = [*self._groups.values(), *self._jobs.values()]
        before = earlier.tasks() if earlier else []
        ended = [old.removed for old in before if old.alive and not self._still_has(old)]
        for task in (*ended, *self.tasks()):
            events += [self._intent(task), *self._status(task)]
        for name, node in self._nodes.items():
            events += [*self._inventory(name), node]
        events += [Node(node=name, state="gone") for name in earlier_nodes if self.has_left(name)]
        return [*events, *self._problems.notices(earlier._problems if earlier else None)]

    def answer_probe(self, probe: Command) -> bool:
        job, name, attempt, node = probe.job, probe.task, probe.attempt or 0, probe.node
        if job is not None and name is not None:
            task = self.find_task(job, name)
            if task is None or task.attempt != attempt:
                task = Task(job, name, "finished", "lost", node, attempt=attempt)
            self.emit(*self._status(task))
        elif node in self._nodes:
            self.emit(*self._inventory(node), self._nodes[node])
        elif node is not None and self.has_left(node):
            self.emit(Node(node=node, state="gone"))
        return True

    def _intent(self, task: Task) -> Intent:
        return Intent(
            job=task.job,
            task=task.task,
            attempt=task.attempt,
            want=task.want,
            node=task.node,
            after=task.after,
            footprint=task.footprint,
            epoch=self.epoch,
        )

    def _status(self, task: Task) -> list[Status]:
        """A record that outlives its node is not that node's word that the task runs."""
        state = "lost" if self._is_stranded(task) else task.state
        if state is None:
            return []
        return [Status(job=task.job, task=task.task, attempt=task.attempt, state=state, node=task.node)]

    def _is_stranded(self, task: Task) -> bool:
        return task.alive and self.node_state(task.node) == "gone"

    def _still_has(self, old: Task) -> bool:
        task = self.find_task(old.job, old.task)
        return task is not None and task.attempt == old.attempt

    def _index(self, known: Task | None, task: Task) -> None:
        if known is not None and known.alive and known.node is not None:
            del self._alive_on[known.node][known.job, known.task]
            if not self._alive_on[known.node]:
                del self._alive_on[known.node]
        if task.alive and task.node is not None:
            self._alive_on.setdefault(task.node, {})[task.job, task.task] = task

    def _inventory(self, node: str) -> list[Inventory]:
        """None for a node that is out of reach, since an inventory would bring it back."""
        if self._nodes[node].state not in _REACHABLE:
            return []
        tasks = [
            InventoryEntry(job=task.job, task=task.task, attempt=task.attempt, state=task.state or "running")
            for task in self.alive_on(node)
        ]
        return [Inventory(node=node, tasks=tasks)]

    def _repeat_footprints(self) -> None:
        """A new prefix follows version 1 of the rules for its first seconds, and that ignores them."""
        self.emit(
            *(self._intent(task) for task in self.tasks() if task.footprint and task.want != "finished")
        )

    def _repeat_inventory(self, node: str, gone_for: int = 0) -> None:
        gone = self._nodes[node].state == "gone" and node not in self._alive_on
        gone_for = gone_for + _INVENTORY_EVERY if gone else 0
        if gone_for > _KEEP_GONE:
            del self._nodes[node], self._since["node", node]
            self._sending_inventories.remove(node)
        else:
            self.emit(*self._inventory(node))
            self.call_at(self.now + _INVENTORY_EVERY, partial(self._repeat_inventory, node, gone_for))
