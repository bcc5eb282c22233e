"""What is really so in the simulated cluster. The rules never see it; the checker sees nothing else."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class AttemptId(NamedTuple):
    job: str
    task: str
    attempt: int

    def __str__(self) -> str:
        return f"{self.job} {self.task} attempt {self.attempt}"


@dataclass
class Machine:
    """Faults can overlap, so each kind is counted."""

    name: str
    role: str
    dead: int = 0
    frozen: int = 0
    cut_off: int = 0
    draining: bool = False

    @property
    def in_touch(self) -> bool:
        return not (self.dead or self.frozen or self.cut_off)


@dataclass
class Process:
    id: AttemptId
    node: str
    slot: int | None
    created: int
    running: bool = False


@dataclass
class JobRecord:
    name: str
    kind: Literal["service", "batch"] = "service"
    count: int | None = None
    stopped: bool = False
    at_most_one: bool = False
    rerun: bool = False
    on_role: str | None = None
    """A group of the same name runs it on every node with this role."""
    declared: bool = True
    """If not, the scheduler publishes only its tasks."""


@dataclass
class TaskRecord:
    id: AttemptId
    want: str = "queued"
    hold: bool = False
    node: str | None = None
    slot: int | None = None
    after: str | None = None
    outcome: Literal["complete", "failed", "killed"] | None = None
    logged: int | None = None
    """When the log acknowledged its latest change."""
    restored: bool = False

    @property
    def wanted(self) -> bool:
        return self.want in ("queued", "assigned", "running") and not self.hold


@dataclass
class Database:
    """The scheduler's records. A task has one, for its latest attempt."""

    jobs: dict[str, JobRecord] = field(default_factory=dict)
    tasks: dict[str, TaskRecord] = field(default_factory=dict)

    def record_of(self, attempt: AttemptId) -> TaskRecord | None:
        record = self.tasks.get(attempt.task)
        return record if record is not None and record.id == attempt else None

    def tasks_of(self, job: str) -> list[TaskRecord]:
        return [record for record in self.tasks.values() if record.id.job == job]


@dataclass
class Truth:
    machines: dict[str, Machine]
    database: Database = field(default_factory=Database)
    processes: dict[AttemptId, Process] = field(default_factory=dict)
    completed: set[tuple[str, int | None]] = field(default_factory=set)
    """Each job and slot in which a process has done its work."""
    written_off: set[AttemptId] = field(default_factory=set)
    """Each attempt whose executor reported an outcome by mistake, while it ran on."""
    muddled: set[AttemptId] = field(default_factory=set)
    """Each attempt that was retried or moved under the same number, or that a wild record has finished."""
    departed: set[str] = field(default_factory=set)
    """Each node that has left for good."""
