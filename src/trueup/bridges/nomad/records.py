"""The fields of Nomad's records that trueup reads. Its times and durations are nanoseconds."""

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_pascal

from trueup.bridges.sdk import Identifier, SystemRecord, WholeNumber


class _Record(SystemRecord):
    model_config = ConfigDict(alias_generator=to_pascal)


class Lifecycle(_Record):
    hook: str = ""


class Task(_Record):
    name: str
    kill_timeout: WholeNumber = 0
    shutdown_delay: WholeNumber = 0
    lifecycle: Lifecycle = Lifecycle()

    @property
    def cleans_up(self) -> bool:
        """It is meant to run after its allocation was stopped."""
        return self.lifecycle.hook == "poststop"


class TaskGroup(_Record):
    name: str
    count: WholeNumber | None = None
    shutdown_delay: WholeNumber = 0
    tasks: list[Task] = Field(default_factory=list)

    @property
    def grace(self) -> int:
        """The longest that an orderly stop takes. Leaders and sidecars stop in turn, so their times add up."""
        return self.shutdown_delay + sum(task.shutdown_delay + task.kill_timeout for task in self.tasks)


class GroupSummary(_Record):
    queued: int = 0


class JobSummary(_Record):
    summary: dict[str, GroupSummary] = Field(default_factory=dict)


class Job(_Record):
    id: Identifier = Field(alias="ID")
    namespace: Identifier = "default"
    type: str = ""
    stop: bool = False
    create_index: WholeNumber = 0
    modify_index: WholeNumber = 0
    submit_time: WholeNumber = 0
    task_groups: list[TaskGroup] | None = None
    """A listing leaves these out."""
    job_summary: JobSummary | None = None
    """Only a listing has this."""

    @property
    def name(self) -> str:
        return f"{self.namespace}/{self.id}"

    @property
    def grace(self) -> int:
        return max((group.grace for group in self.task_groups or ()), default=0)

    @property
    def clean_up_tasks(self) -> frozenset[tuple[str, str]]:
        groups = self.task_groups or ()
        return frozenset(
            (group.name, task.name) for group in groups for task in group.tasks if task.cleans_up
        )


class TaskEvent(_Record):
    type: str = ""
    time: WholeNumber = 0


class TaskState(_Record):
    state: str = ""
    events: list[TaskEvent] = Field(default_factory=list)


class DeploymentStatus(_Record):
    canary: bool = False


class Allocation(_Record):
    id: Identifier = Field(alias="ID")
    name: str = ""
    job_type: str = ""
    namespace: Identifier = "default"
    job_id: Identifier = Field(alias="JobID")
    node_id: Identifier = Field(alias="NodeID")
    node_name: str = ""
    task_group: str = ""
    desired_status: Identifier
    client_status: Identifier
    previous_allocation: str = Field("", max_length=100)
    next_allocation: str = Field("", max_length=100)
    modify_index: WholeNumber = 0
    create_time: WholeNumber = 0
    modify_time: WholeNumber = 0
    """Older versions of Nomad do not have it."""
    followup_eval_id: str = Field("", alias="FollowupEvalID")
    deployment_status: DeploymentStatus = DeploymentStatus()
    task_states: dict[str, TaskState] = Field(default_factory=dict)
    job: Job | None = None
    """Only an allocation that is read by its id has this."""

    @property
    def job_name(self) -> str:
        return f"{self.namespace}/{self.job_id}"

    @property
    def live(self) -> bool:
        return self.client_status in ("pending", "running")

    @property
    def stopped(self) -> bool:
        return self.desired_status in ("stop", "evict")

    @property
    def changed_at(self) -> int:
        return self.modify_time or max([self.create_time, *(event.time for event in self._events())])

    @property
    def stopped_at(self) -> int:
        """No record says when it was stopped. That was no later than its last `Killing`, or else its last change."""
        return max(
            (event.time for event in self._events() if event.type == "Killing"), default=self.changed_at
        )

    @property
    def was_never_killed(self) -> bool:
        kinds = {event.type for event in self._events()}
        return "Terminated" in kinds and not kinds & {"Killing", "Killed"}

    @property
    def unfinished_tasks(self) -> list[str]:
        return [name for name, task in self.task_states.items() if task.state != "dead"]

    def _events(self) -> list[TaskEvent]:
        return [event for task in self.task_states.values() for event in task.events]


class Evaluation(_Record):
    id: Identifier = Field(alias="ID")
    namespace: Identifier = "default"
    job_id: str = Field("", alias="JobID", max_length=1000)
    status: str = ""
    modify_index: WholeNumber = 0
    modify_time: WholeNumber = 0

    @property
    def job_name(self) -> str:
        return f"{self.namespace}/{self.job_id}"

    @property
    def open(self) -> bool:
        """A delayed reschedule is `pending`; one that waits for room is `blocked`."""
        return self.status in ("pending", "blocked")


class Node(_Record):
    id: Identifier = Field(alias="ID")
    name: str = ""
    status: Identifier
    drain: bool = False
    modify_index: WholeNumber = 0
    status_updated_at: WholeNumber = Field(0, lt=10**10)
    """In seconds, unlike the rest. A listing leaves it out."""


def millis(nanoseconds: int) -> int | None:
    return nanoseconds // 1_000_000 or None
