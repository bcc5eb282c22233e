"""Helios's Kafka topics, and its master's lists of hosts and jobs, as events."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from trueup.bridges.sdk import Fields, Identifier, Labels, SchedulerView, Summary, SystemRecord, Task, Update
from trueup.messages import Group

_STATES = {
    "PULLING_IMAGE": "pending", "CREATING": "pending", "STARTING": "pending", "HEALTHCHECKING": "pending",
    "RUNNING": "running", "STOPPING": "running", "EXITED": "lost", "STOPPED": "lost", "FAILED": "lost",
}  # fmt: skip
_FINISHED = "rollingUpdateFinished"
_OPERATORS = {"EQUALS": "=", "NOT_EQUALS": "!=", "IN": " in ", "NOT_IN": " notin "}


class _Record(SystemRecord):
    model_config = ConfigDict(alias_generator=to_camel)


class _Job(_Record):
    id: Identifier


class _Deployment(_Record):
    goal: Identifier = "START"


class _TaskStatus(_Deployment):
    job: _Job
    state: Identifier


class _Timed(_Record):
    timestamp: int = Field(ge=0, lt=10**13)


class _StatusEvent(_Timed):
    host: Identifier
    status: _TaskStatus


class _Selector(_Record):
    label: Identifier
    operator: Literal["EQUALS", "NOT_EQUALS", "IN", "NOT_IN"]
    operand: str | list[str]

    def __str__(self) -> str:
        operand = self.operand if isinstance(self.operand, str) else f"({','.join(self.operand)})"
        return f"{self.label}{_OPERATORS[self.operator]}{operand}"


class _Group(_Record):
    name: Identifier
    job_id: Identifier | None = None
    host_selectors: list[_Selector]


class _GroupEvent(_Timed):
    deployment_group: _Group
    event_type: str = _FINISHED
    success: bool = True

    @property
    def position(self) -> int:
        """A rollout with nothing to do starts and finishes in the same millisecond."""
        return 2 * self.timestamp + (self.event_type == _FINISHED)

    @property
    def rolled_out(self) -> bool:
        return self.event_type == _FINISHED and self.success


class _Host(_Record):
    host: Identifier
    status: Literal["UP", "DOWN"]
    labels: Labels = Field(default_factory=dict)
    jobs: dict[Identifier, _Deployment] = Field(default_factory=dict)
    statuses: dict[Identifier, _TaskStatus] = Field(default_factory=dict)


class HeliosTranslation(SchedulerView):
    """A host runs a job once at most, so the task is named by its host. Each deployment there is an attempt."""

    def __init__(self, epoch: int, patience: float) -> None:
        super().__init__(epoch, patience)
        self.job_settings = self.job_settings.model_copy(update={"job_retention": None})
        self._rolled_out: dict[str, bool] = {}
        # The topics have no keys, so only the timestamps order one subject's events.
        self._latest: dict[tuple[str, ...], int] = {}

    def missed_a_record(self) -> bool:
        """It may have been the group that keeps a job."""
        self.stop_reaping()
        return False

    def stop_reaping(self) -> None:
        """In a history with something missing, a job that is in use may look unused."""
        self.job_settings = self.job_settings.model_copy(update={"job_retention": 0.0})
        for job in self.jobs:
            self.put_job(job)

    def summary(self) -> Summary:
        read = {
            "job": len(self.jobs),
            "group": len(self._rolled_out),
            "task": len(self.tasks()),
            "host": len(self.nodes),
        }
        unsettled = [name for name, done in self._rolled_out.items() if not done]
        return Summary(
            read, [f"the hosts of {name}, whose rollout is under way or was halted" for name in unsettled]
        )

    def split(self, record: Fields) -> Iterable[Any]:
        """The master's lists are maps, from a host's name or a job's id."""
        if "timestamp" in record or not all(isinstance(value, dict) for value in record.values()):
            return [record]
        return [value | {"host": name} if "statuses" in value else value for name, value in record.items()]

    def parse(self, part: Fields) -> Update:
        if "deploymentGroup" in part:
            event = _GroupEvent.model_validate(part)
            found = event.deployment_group
            # Until Helios has finished a rollout, the group keeps its job from being reaped but selects no host.
            selector = [str(each) for each in found.host_selectors if event.rolled_out]
            group = Group(group=found.name, job=found.job_id, selector=selector, epoch=self.epoch)
            return Update(partial(self._take_group, group, event), event.timestamp, event.position)
        if "statuses" in part:
            return Update(partial(self._take_host, _Host.model_validate(part)))
        if "host" in part:
            status = _StatusEvent.model_validate(part)
            return Update(partial(self._take_status, status), status.timestamp, 2 * status.timestamp)
        if "image" in part:
            return Update(partial(self._take_job, _Job.model_validate(part).id))
        raise ValueError("this is not a Helios task status event, deployment group event, host or job")

    def _is_newest(self, position: int, *subject: str) -> bool:
        self._latest[subject] = max(position, self._latest.get(subject, 0))
        return position == self._latest[subject]

    def _take_job(self, job: str) -> None:
        self.put_job(job, self.now or None)

    def _take_group(self, group: Group, event: _GroupEvent) -> None:
        if self._is_newest(event.position, group.group):
            self._rolled_out[group.group] = event.rolled_out
            self.put_group(group, event.timestamp)
            if group.job is not None:
                self.put_job(group.job, event.timestamp)

    def _take_status(self, event: _StatusEvent) -> None:
        status = event.status
        if self._is_newest(event.timestamp, status.job.id, event.host):
            self._deploy(status.job.id, event.host, status.goal, status.state, event.timestamp)

    def _take_host(self, host: _Host) -> None:
        """A host's entry is whole: what it leaves out has been undeployed."""
        known = [job for job in self.jobs if self.find_task(job, host.host)]
        for job in dict.fromkeys([*host.jobs, *host.statuses, *known]):
            goal = host.jobs[job].goal if job in host.jobs else "UNDEPLOY"
            reported = host.statuses[job].state if job in host.statuses else "STOPPED"
            self._deploy(job, host.host, goal, reported, self.now or None)
        self.put_node(host.host, "up" if host.status == "UP" else "unknown", self.now or None, host.labels)

    def _deploy(self, job: str, host: str, goal: str, reported: str, since: int | None) -> None:
        state, known = _STATES.get(reported, reported), self.find_task(job, host)
        want, attempt = _want(goal, state), known.attempt if known else 0
        if known is not None and known.want == "finished":
            want, attempt = (want, attempt + 1) if goal != "UNDEPLOY" else ("finished", attempt)
        self.put_task(Task(job, host, want, state, host, attempt=attempt), since)


def _want(goal: str, state: str) -> str:
    if goal not in ("START", "STOP", "UNDEPLOY"):
        return f"goal {goal}"
    if state == "lost":
        # It stays deployed, and the agent starts it again by itself whenever the goal is START.
        return "finished" if goal == "UNDEPLOY" else "queued"
    if goal != "START":
        return "stopping"
    return "assigned" if state == "pending" else "running"
