"""A job stage's state, and how to find its rows."""

from typing import Any, Final

from trueup.core.engine.context import Context, ScanKind
from trueup.core.engine.records import Layout
from trueup.core.settings import Settings, cluster_settings, job_settings
from trueup.core.state import keys
from trueup.core.state.attempts import Attempt, Task, attempt_key, attempts_of
from trueup.core.state.jobs import Group, Job, Slot, Spec, slot_key
from trueup.core.state.keys import after_prefix, falling, name
from trueup.core.state.nodes import Node
from trueup.core.state.shard import Sweep, Totals
from trueup.core.state.table import Table
from trueup.messages.events import Policy
from trueup.messages.internal import NodeNote, Note

_MAX_REMEMBERED_SETTINGS: Final = 50_000


class JobContext(Context):
    def __init__(self, table: Table, layout: Layout, partition: int) -> None:
        super().__init__(table, layout, "events", partition)
        self.totals = self.only_row(Totals())
        self.sweep = table.get(Sweep, Sweep.TAG)
        self._settings: dict[str, tuple[dict[str, Any] | None, Settings]] = {}

    def set_policy(self, event: Policy) -> set[str]:
        self._settings.clear()
        return super().set_policy(event)

    def settings_of(self, job: Job) -> Settings:
        globs = self.controls.policy.get("jobs")
        if not (globs or job.policy):
            return self.settings
        known = self._settings.get(job.job)
        if known is None or known[0] is not job.policy:
            if len(self._settings) > _MAX_REMEMBERED_SETTINGS:
                self._settings.clear()
            settings = job_settings(self.settings, globs or {}, job.job, job.policy)
            known = self._settings[job.job] = job.policy, settings
        return known[1]

    def settings_under(self, policy: dict[str, Any], job: str | None) -> Settings:
        assert job is not None
        known = self.table.named(Job, job)
        if known is not None and policy is self.controls.policy:
            return self.settings_of(known)
        return job_settings(
            cluster_settings(policy), policy.get("jobs", {}), job, known.policy if known else None
        )

    def is_home_of(self, job: str) -> bool:
        return self.layout.partition_of(job) == self.partition

    def job(self, job: str) -> Job:
        return self.table.named(Job, job) or self.table.add(Job(job))

    def spec(self, job: Job) -> Spec | None:
        return self.table.get(Spec, Spec.TAG + name(job.job)) if job.has_spec else None

    def find_attempt(self, job: str, task: str, number: int) -> Attempt | None:
        return self.table.get(Attempt, attempt_key(job, task, number))

    def attempt(self, job: Job, task: str, number: int) -> Attempt:
        attempt = self.find_attempt(job.job, task, number)
        if attempt is None:
            attempt = self.table.add(Attempt(job.job, task, number, self.next_serial()))
            attempt.placed_at = self.progress.event_time
            job.attempts += 1
            self.table.save(job)
            if (shared := self.find_task(job, task)) is not None:
                attempt.epoch, attempt.exempt = shared.epoch, shared.exempt
                if number < shared.highest:
                    attempt.want, attempt.finished_at = "finished", self.log_time
                    attempt.superseded = self.rules.replaced_alive
        return attempt

    def highest_attempt(self, job: str, task: str, below: int | None = None) -> Attempt | None:
        start = name(task) if below is None else name(task) + falling(below) + b"\0"
        attempt = self.table.first_row(Attempt, attempts_of(job), start)
        return attempt if attempt is not None and attempt.task == task else None

    def attempt_before(self, attempt: Attempt) -> Attempt | None:
        """After hearsay, it goes straight to the recorded attempts: a node can invent any number above them."""
        below = attempt.number
        if attempt.hearsay:
            shared = self.find_task(self.job(attempt.job), attempt.task)
            below = min(below, 1 + (shared.highest if shared else 0))
        return self.highest_attempt(attempt.job, attempt.task, below)

    def scan_task(self, visit: ScanKind, job: str, task: str) -> None:
        self.scan(visit, attempts_of(job), name(task), after_prefix(name(task)))

    def find_task(self, job: Job, task: str) -> Task | None:
        return self.table.get(Task, Task.TAG + name(job.job) + name(task)) if job.task_rows else None

    def task(self, job: Job, task: str) -> Task:
        shared = self.find_task(job, task)
        if shared is None:
            shared = self.table.add(Task(job.job, task))
            job.task_rows += 1
            self.table.save(job)
        return shared

    def drop_task(self, job: Job, task: str) -> None:
        if (shared := self.find_task(job, task)) is not None:
            self.table.delete(shared)
            job.task_rows -= 1
            self.table.save(job)

    def has_attempts_on(self, node: str) -> bool:
        return self.table.first(keys.ON_NODE + name(node)) is not None

    def has_attempts_with_no_node(self) -> bool:
        return any(
            self.table.first(keys.NODELESS + at_most_one) is not None for at_most_one in (b"\0", b"\1")
        )

    def note_node(self, node: str, note: Note, revision: int = 0) -> None:
        self.forward("cluster", 0, NodeNote(node=node, note=note, revision=revision))

    def find_slot(self, job: str, number: int) -> Slot | None:
        return self.table.get(Slot, slot_key(job, number))

    def find_node(self, node: str | None) -> Node | None:
        return None if node is None else self.table.named(Node, node)

    def find_group(self, group: str) -> Group | None:
        return self.table.named(Group, group)
