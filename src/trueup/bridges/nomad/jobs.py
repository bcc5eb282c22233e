"""What is kept of one Nomad job and its allocations."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from trueup.bridges.nomad import records
from trueup.bridges.sdk import Task
from trueup.messages import Footprint


class Allocation(NamedTuple):
    version: int
    task: Task
    since: int | None
    changed: int | None
    name: str
    group: str
    client_status: str
    stopped: bool
    canary: bool
    followup: str
    """The evaluation that is to replace it, if it has not been replaced."""
    dated: bool

    @classmethod
    def of(cls, record: records.Allocation, version: int, task: Task) -> Self:
        return cls(
            version,
            task,
            since=records.millis(record.stopped_at if record.stopped and record.live else record.changed_at),
            changed=records.millis(record.changed_at),
            name=record.name,
            group=record.task_group,
            client_status=record.client_status,
            stopped=record.stopped,
            canary=record.deployment_status.canary,
            followup="" if record.next_allocation else record.followup_eval_id,
            dated=bool(record.modify_time),
        )

    @property
    def live(self) -> bool:
        return self.client_status in ("pending", "running")


@dataclass
class JobState:
    version: int = 0
    type: str = ""
    stopped: bool = False
    submitted: int | None = None
    last_activity: int | None = None
    """Of its evaluations and of the allocations that have been forgotten."""
    counts: dict[str, int] | None = None
    grace: int | None = None
    """The longest of any version seen, since an allocation stops by its own version's times."""
    clean_up_tasks: frozenset[tuple[str, str]] = frozenset()
    queued: bool = False
    """By a listing's summary, which stands in for the evaluations where they were not read."""
    open_evaluations: dict[str, int] = field(default_factory=dict)
    allocations: dict[str, Allocation] = field(default_factory=dict)
    has_all_allocations: bool = False

    def note_activity(self, time: int | None) -> None:
        self.last_activity = max(self.last_activity or 0, time or 0) or None

    def only_cleans_up(self, allocation: records.Allocation) -> bool:
        left = {(allocation.task_group, task) for task in allocation.unfinished_tasks}
        return bool(left) and left <= self.clean_up_tasks

    def footprint(self, allocation: records.Allocation) -> Footprint:
        status = allocation.client_status
        # The job's `disconnect` block decides on the first. The second is `failed` from its first failed task on,
        # while its client stops the others and runs the poststop tasks.
        tended = (status == "unknown" and not allocation.stopped) or (
            status == "failed" and bool(allocation.unfinished_tasks)
        )
        return Footprint(
            seen_as=allocation.id,
            may_idle=all(task.state != "running" for task in allocation.task_states.values()),
            spare=tended or (allocation.live and self.only_cleans_up(allocation)),
        )

    def purged(self, allocation: Allocation) -> Footprint:
        """No record will say when its poststop tasks have ended."""
        tasks = sorted(task for group, task in self.clean_up_tasks if group == allocation.group)
        return Footprint(seen_as=allocation.task.task, spare_parts=tasks)

    def take_shutdown_times(self, job: records.Job) -> None:
        if job.task_groups is not None:
            self.grace = max(self.grace or 0, job.grace)
            self.clean_up_tasks |= job.clean_up_tasks

    def take(self, job: records.Job, index: int) -> None:
        self.take_shutdown_times(job)
        if index < self.version:
            return
        submitted = records.millis(job.submit_time)
        if job.task_groups is not None:
            self.counts = {group.name: group.count for group in job.task_groups if group.count is not None}
            if len(self.counts) < len(job.task_groups):
                self.counts = None
        elif submitted != self.submitted:
            self.counts = None
        if job.job_summary is not None:
            self.queued = any(group.queued > 0 for group in job.job_summary.summary.values())
        self.version, self.type, self.stopped, self.submitted = (
            index,
            job.type or self.type,
            job.stop,
            submitted,
        )
