"""Mesos's scheduler API (a framework's calls and events) and operator API, as events."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field

from trueup.bridges.sdk import (
    Fields,
    Identifier,
    Summary,
    SystemRecord,
    Translation,
    TrueupError,
    Update,
    list_under,
)
from trueup.messages import Intent, Node, Status

JOB_PATTERN = r"(.+)(?:\.|__)"

_STATES = {
    "TASK_STAGING": "pending", "TASK_STARTING": "pending", "TASK_RUNNING": "running", "TASK_KILLING": "running",
    "TASK_FINISHED": "complete", "TASK_KILLED": "killed",
    "TASK_FAILED": "failed", "TASK_ERROR": "failed", "TASK_DROPPED": "failed", "TASK_GONE": "failed",
    # A task can come back from each of these, so none is an outcome.
    "TASK_LOST": "lost", "TASK_GONE_BY_OPERATOR": "lost", "TASK_UNREACHABLE": "lost", "TASK_UNKNOWN": "lost",
}  # fmt: skip
_OUTCOMES = ("complete", "failed", "killed")

_Id = Annotated[
    Identifier, BeforeValidator(lambda given: given.get("value") if isinstance(given, dict) else given)
]


class _Task(SystemRecord):
    """A Task, TaskInfo or TaskStatus: they name these alike."""

    task_id: _Id
    agent_id: _Id | None = Field(None, validation_alias=AliasChoices("agent_id", "slave_id"))
    framework_id: _Id | None = None
    state: Identifier = "TASK_STAGING"
    timestamp: float | None = Field(None, gt=0, lt=1e10)


class _Agent(SystemRecord):
    id: _Id


class _Call(SystemRecord):
    type: str
    framework_id: _Id | None = None


def _under(fields: Any, *path: str) -> Any:
    for name in path:
        fields = fields.get(name) if isinstance(fields, dict) else None
    return fields


def _read_task(fields: Any, where: str) -> _Task:
    if not isinstance(fields, dict):
        raise ValueError(f"{where} is missing")
    return _Task.model_validate(fields)


class MesosTranslation(Translation):
    """Calls are the scheduler's side. For a framework whose calls are not in the stream, the master's record is."""

    def __init__(self, job_pattern: str) -> None:
        # A stream is never listed afresh, so a new epoch would remove records that nothing sends again.
        super().__init__(epoch=0)
        try:
            self._pattern = re.compile(job_pattern)
        except re.error as error:
            raise TrueupError(f"the job pattern is not a regular expression: {error}") from None
        if self._pattern.groups != 1:
            raise TrueupError("the job pattern must have one group, in parentheses, for the job's name")
        self._wants: dict[str, str] = {}
        self._calling: set[str] = set()
        self._alive: set[str] = set()
        self._agents_up: dict[str, bool] = {}
        self._damaged = False
        self._records = 0
        self._may_list_all = False
        """The framework has subscribed, and has not yet asked after any task by name."""

    def summary(self) -> Summary:
        read = {"task": len(self._wants.keys() | self._alive), "agent": len(self._agents_up)}
        doubt = (
            "whether any task is unknown to its framework, since the stream has not named all of its tasks"
        )
        return Summary(read, [] if self.complete else [doubt])

    def missed_a_record(self) -> bool:
        first, self._damaged, self.complete = not self._damaged, True, False
        return first

    def split(self, record: Fields) -> Iterable[Any]:
        state = _under(record, "subscribed", "get_state") or record.get("get_state")
        if state is None:
            return [record]
        agents = list_under(state, "get_agents", "agents")
        tasks = list_under(state, "get_tasks", "tasks")
        return [{"type": "AGENT_ADDED", "agent_added": {"agent": agent}} for agent in agents] + [
            {"type": "TASK_ADDED", "task_added": {"task": task}} for task in tasks
        ]

    def parse(self, part: Fields) -> Update:
        if "type" not in part or "object" in part:
            raise ValueError("this is not a Mesos call or event")
        update = self._parse_call(_Call.model_validate(part), part)
        return update._replace(apply=partial(self._take, update))

    def _take(self, update: Update) -> None:
        update.apply()
        self._records += 1

    def _parse_call(self, call: _Call, part: Fields) -> Update:
        match call.type:
            case "UPDATE":
                return self._report(_read_task(_under(part, "update", "status"), "update.status"))
            case "TASK_ADDED":
                return self._report(_read_task(_under(part, "task_added", "task"), "task_added.task"))
            case "TASK_UPDATED":
                return self._report(_updated_task(part.get("task_updated")))
            case "AGENT_ADDED":
                agent = _Agent.model_validate(_under(part, "agent_added", "agent", "agent_info"))
                return Update(partial(self._set_agent, agent.id, up=True))
            case "OFFERS":
                offers = list_under(part, "offers", "offers")
                agents = [
                    _Agent(id=_under(offer, "agent_id") or _under(offer, "slave_id")).id for offer in offers
                ]
                return Update(partial(self._hear_from, *agents))
            case "AGENT_REMOVED":
                return self._agent_down(_under(part, "agent_removed", "agent_id"))
            case "FAILURE" if _under(part, "failure", "executor_id") is None:
                return self._agent_down(_under(part, "failure", "agent_id"))
            case "ACCEPT":
                return Update(partial(self._decide, call, _launched(part), "assigned"))
            case "KILL":
                return Update(partial(self._decide, call, [_read_task(part.get("kill"), "kill")], "stopping"))
            case "RECONCILE":
                tasks = [_read_task(task, "a task") for task in list_under(part, "reconcile", "tasks")]
                return Update(partial(self._reconcile, call, tasks))
            case "SUBSCRIBE" if _under(part, "subscribe", "framework_info"):
                is_new = _under(part, "subscribe", "framework_info", "id") is None
                return Update(partial(self._subscribe, call, is_new))
        return Update()

    def _agent_down(self, agent_id: Any) -> Update:
        return Update(partial(self._set_agent, _Agent(id=agent_id).id, up=False))

    def _set_agent(self, agent: str, up: bool) -> None:
        self._agents_up[agent] = up
        self.emit(Node(node=agent, state="up" if up else "down"))

    def _hear_from(self, *agents: str | None) -> None:
        """The scheduler API has no event for an agent's return: it just makes offers and runs tasks again."""
        for agent in filter(None, agents):
            if not self._agents_up.setdefault(agent, True):
                self._set_agent(agent, up=True)

    def _report(self, task: _Task) -> Update:
        time = round(task.timestamp * 1000) if task.timestamp else None
        return Update(partial(self._take_report, task), time)

    def _subscribe(self, call: _Call, is_new: bool) -> None:
        """A framework with no id yet has no tasks, so all that it ever launches will be seen."""
        self._decide(call, [], "running")
        self.complete |= is_new and not self._damaged
        self._may_list_all = True

    def _reconcile(self, call: _Call, tasks: list[_Task]) -> None:
        """A framework asks after tasks that it believes in. An empty list asks after all, and tells nothing."""
        if tasks:
            self.complete |= self._is_whole_list({task.task_id for task in tasks}) and not self._damaged
            self._may_list_all = False
        self._decide(call, [task for task in tasks if task.task_id not in self._wants], "running")

    def _is_whole_list(self, named: set[str]) -> bool:
        """Only the first list after subscribing must name every task. Any other may be a retry, or for a probe."""
        first = self._may_list_all or not self._records
        # A probe is of one task, which has a record.
        could_be_for_probes = len(named) == 1 or named <= self._wants.keys()
        return first and not could_be_for_probes and named >= self._alive

    def _decide(self, call: _Call, tasks: list[_Task], want: str) -> None:
        if call.framework_id is not None:
            self._calling.add(call.framework_id)
        if want == "assigned":
            # A launch accepts an offer of that agent's.
            self._hear_from(*(task.agent_id for task in tasks))
        for task in tasks:
            self._want(task, want)

    def _take_report(self, task: _Task) -> None:
        state, want = _STATES.get(task.state, task.state), self._wants.get(task.task_id)
        masters_word = task.framework_id is not None and task.framework_id not in self._calling
        self._alive.discard(task.task_id)
        if state in ("pending", "running"):
            self._hear_from(task.agent_id)
            if not masters_word:
                self._alive.add(task.task_id)
        if state in _OUTCOMES:
            if want is not None:
                state = "killed" if want == "stopping" else state
                self._want(task, "finished")
        elif task.state == "TASK_KILLING" and (want is not None or masters_word):
            self._want(task, "stopping")
        elif state == "running" and (want == "assigned" or (want is None and masters_word)):
            self._want(task, "running")
        elif state == "pending" and want is None and masters_word:
            self._want(task, "assigned")
        self.emit(Status(job=self._job_of(task), task=task.task_id, state=state, node=task.agent_id))

    def _want(self, task: _Task, want: str) -> None:
        if (job := self._job_of(task)) is None or self._wants.get(task.task_id) == want:
            return
        self._wants[task.task_id] = want
        if want == "finished":
            del self._wants[task.task_id]
        self.emit(Intent(job=job, task=task.task_id, want=want, node=task.agent_id, epoch=self.epoch))

    def _job_of(self, task: _Task) -> str | None:
        """Answers to a reconciliation carry no labels, so only the id can tell."""
        found = self._pattern.match(task.task_id)
        return (found[1] or None) if found else None


def _launched(call: Fields) -> list[_Task]:
    return [
        _read_task(task, "a launched task")
        for operation in list_under(call, "accept", "operations")
        for path in (("launch", "task_infos"), ("launch_group", "task_group", "tasks"))
        for task in list_under(operation, *path)
    ]


def _updated_task(update: Any) -> _Task:
    """The ids are under `status`. The outer `state` is the newer, when an update awaits its acknowledgement."""
    status = _under(update, "status")
    if not isinstance(status, dict):
        raise ValueError("task_updated.status is missing")
    return _Task.model_validate(
        status | {name: update[name] for name in ("framework_id", "state") if name in update}
    )
