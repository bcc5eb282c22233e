"""Nomad's event stream and listings, as events."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from trueup.bridges.nomad import problems, records
from trueup.bridges.nomad.jobs import Allocation, JobState
from trueup.bridges.nomad.records import millis
from trueup.bridges.sdk import (
    MAX_DURATION_SECONDS,
    Advice,
    Fields,
    NodeState,
    SchedulerView,
    Summary,
    SystemRecord,
    Task,
    Update,
    WholeNumber,
    counted,
    list_under,
)
from trueup.messages import Command, Job

_NODE_STATES: dict[str, NodeState] = {"ready": "up", "down": "down"}
# A field that only one kind of record has. A trimmed paste may have lost some.
_MARKS = {
    "ClientStatus": "Allocation",
    "TriggeredBy": "Evaluation",
    **dict.fromkeys(("Drain", "SchedulingEligibility", "NodeClass"), "Node"),
    **dict.fromkeys(("Stop", "TaskGroups", "JobSummary"), "Job"),
}
# Nomad collects ended allocations with no event, so they are forgotten here after a while.
_KEEP_ENDED = 3_600_000


class _StreamEvent(SystemRecord):
    Topic: str
    Type: str = ""
    Index: WholeNumber
    Payload: Fields


class _Node(NamedTuple):
    name: str
    version: int
    since: int | None


class NomadTranslation(SchedulerView):
    witnessed_as = "nomad"

    def __init__(self, epoch: int, patience: float, namespaces: Sequence[str] = ()) -> None:
        super().__init__(epoch, patience)
        self.has_everything = False
        """The whole cluster was listed, so what is not here does not exist."""
        self._namespaces = namespaces
        self.followed = list(namespaces) or None
        self._states: dict[str, JobState] = {}
        self._changed_jobs: dict[str, None] = {}
        self._predecessors: dict[str, str] = {}
        self._successors: dict[str, str] = {}
        self._node_names: dict[str, str] = {}
        self._node_records: dict[str, _Node] = {}
        self._unread_jobs: dict[str, tuple[str, str]] = {}

    def split(self, record: Fields) -> Iterable[Any]:
        if "Events" in record and "ID" not in record:
            return list_under(record, "Events")
        # `nomad job inspect` wraps the job.
        return [record["Job"] if record.keys() == {"Job"} else record]

    def parse(self, part: Fields) -> Update:
        if not part:
            return Update()
        if "Topic" in part:
            event = _StreamEvent.model_validate(part)
            deleted = event.Payload.get("Deleted") is True or event.Type == "NodeDeregistration"
            return self._parse_as(event.Topic, event.Payload.get(event.Topic), event.Index, deleted)
        for mark, topic in _MARKS.items():
            if mark in part:
                return self._parse_as(topic, part, None, False)._replace(listed=True)
        raise ValueError("this is neither a frame of Nomad's event stream nor an allocation, job or node")

    def define_job(self, job: str) -> Job:
        state, settings = self._states[job], self.job_settings
        if state.grace is not None:
            settings = settings.model_copy(
                update={"exit_grace": min(state.grace / 1e9, MAX_DURATION_SECONDS)}
            )
        return Job(job=job, epoch=self.epoch, stopped=state.stopped, policy=settings)

    def review(self) -> None:
        changed, self._changed_jobs = self._changed_jobs, {}
        for name in changed:
            job = self._states.get(name, JobState())
            job.has_all_allocations |= self.has_everything
            found = list(problems.count_problems(name, job, self.has_everything))
            for each in job.allocations.values():
                if (
                    each.stopped
                    and each.task.alive
                    and (state := self.node_state(each.task.node)) in ("down", "gone")
                ):
                    found.append(problems.stopped_but_running(each, state, self.node_since(each.task.node)))
            self.set_problems(name, found)
            if not (job.version or job.allocations or job.open_evaluations):
                self._states.pop(name, None)

    def has_left(self, node: str) -> bool:
        return not self.node_state(node) and all(known.name != node for known in self._node_records.values())

    def advise(self, command: Command) -> Advice | None:
        return problems.advice(command, self.node_state(command.node))

    def summary(self) -> Summary:
        self.review()
        jobs = self._states.values()
        allocations = [each for job in jobs for each in job.allocations.values()]
        wanted = [job for job in jobs if not job.stopped and job.type in ("", "service")]
        nodes = [node for node in self._node_records.values() if self.node_state(node.name) != "gone"]
        doubts = {
            "the node of {}, which was not among what was read": (
                sum(each.live and not self.node_state(each.task.node) for each in allocations), "allocation"
            ),
            "the count of {}, since its whole definition was not read": (
                sum(job.counts is None and bool(job.version or job.allocations) for job in wanted), "job"
            ),
            "{} for too few allocations, since no list of them was read": (
                sum(job.counts is not None and not job.has_all_allocations for job in wanted), "job"
            ),
            "how long ago Nomad stopped {} with no ModifyTime; the last task event was used": (
                sum(each.stopped and each.live and not each.dated for each in allocations), "allocation"
            ),
        }  # fmt: skip
        read = {
            "job": sum(bool(job.version) for job in jobs),
            "allocation": len(allocations),
            "node": len(nodes),
        }
        return Summary(
            read, [words.format(counted(*number)) for words, number in doubts.items() if number[0]]
        )

    def note_whole_listing(self) -> None:
        self.has_everything = True
        self._changed_jobs |= dict.fromkeys(self._states)

    def take_unread_jobs(self) -> list[tuple[str, str]]:
        """For each job whose shutdown times are needed and not known: a namespace and one stopping allocation."""
        jobs, self._unread_jobs = self._unread_jobs, {}
        return [
            where for job, where in jobs.items() if job in self._states and self._states[job].grace is None
        ]

    def jobs_without_counts(self) -> list[str]:
        """Those whose count could be exceeded or missed, unless the id could be taken for another path of the API."""
        return [
            name
            for name, job in self._states.items()
            if job.counts is None
            and not job.stopped
            and name.count("/") == 1
            and not name.endswith(("/.", "/.."))
            and (
                job.type == "service"
                or (job.type == "batch" and sum(a.live for a in job.allocations.values()) > 1)
            )
        ]

    def down_nodes(self) -> list[str]:
        return [
            node_id for node_id, node in self._node_records.items() if self.node_state(node.name) == "down"
        ]

    def unlisted_nodes(self) -> list[str]:
        """The ids of the nodes that only live allocations name."""
        unlisted = self._node_names.keys() - self._node_records.keys()
        return sorted(node_id for node_id in unlisted if self.alive_on(self._node_names[node_id]))

    def undated_nodes(self) -> list[str]:
        """The ids of the nodes that have work and are not ready, where no record has said since when."""
        return [
            node_id
            for node_id, node in self._node_records.items()
            if node.since is None
            and self.node_state(node.name) in ("down", "unknown")
            and self.alive_on(node.name)
        ]

    def node_is_gone(self, node_id: str) -> None:
        """Nomad has said that it has no such node."""
        known = self._node_records.get(node_id, _Node(self._node_names[node_id], 0, None))
        self._put_node(node_id, known, "gone")

    def _parse_as(self, topic: str, fields: Any, index: int | None, deleted: bool) -> Update:
        """A stream's own index is preferred: the record of something deleted keeps its old one."""
        streamed = index is not None
        if topic == "Node":
            node = records.Node.model_validate(fields)
            index = index or node.modify_index
            return Update(
                partial(self._take_node, node, index, deleted), node.status_updated_at * 1000 or None, index
            )
        if topic == "Allocation":
            allocation = records.Allocation.model_validate(fields)
            index, time, namespace = (
                index or allocation.modify_index,
                allocation.changed_at,
                allocation.namespace,
            )
            apply = partial(self._take_allocation, allocation, index, not streamed and allocation.job is None)
        elif topic == "Job":
            job = records.Job.model_validate(fields)
            index, time, namespace = index or job.modify_index or 1, job.submit_time, job.namespace
            new = streamed and index == job.create_index
            apply = partial(self._purge, job, index) if deleted else partial(self._take_job, job, index, new)
        elif topic == "Evaluation":
            evaluation = records.Evaluation.model_validate(fields)
            index, time, namespace = (
                index or evaluation.modify_index,
                evaluation.modify_time,
                evaluation.namespace,
            )
            apply = partial(self._take_evaluation, evaluation, index)
        else:
            return Update(position=index or 0)
        if self._namespaces and namespace not in self._namespaces:
            return Update(position=index)
        return Update(apply, millis(time), index)

    def _state(self, job: str) -> JobState:
        self._changed_jobs[job] = None
        return self._states.get(job) or self._states.setdefault(job, JobState())

    def _take_job(self, job: records.Job, index: int, new: bool = False) -> None:
        state = self._state(job.name)
        state.take(job, index)
        state.has_all_allocations |= new
        if state.allocations:
            self.put_job(job.name, state.submitted)

    def _purge(self, job: records.Job, index: int) -> None:
        """Its allocations go with it, and get no event of their own."""
        state = self._state(job.name)
        state.take_shutdown_times(job)
        for task, allocation in list(state.allocations.items()):
            if allocation.version <= index:
                if allocation.client_status != "complete":
                    # Its client may have yet to stop it, in the job's own time.
                    self.put_job(job.name, state.submitted)
                    self.put_task(allocation.task.removed._replace(footprint=state.purged(allocation)))
                self._forget(job.name, task)
        if state.version <= index and not state.allocations:
            del self._states[job.name]

    def _take_evaluation(self, evaluation: records.Evaluation, index: int) -> None:
        if not evaluation.open and evaluation.job_name not in self._states:
            return
        state = self._state(evaluation.job_name)
        if index >= state.open_evaluations.get(evaluation.id, 0):
            state.note_activity(millis(evaluation.modify_time))
            state.open_evaluations[evaluation.id] = index
            if not evaluation.open:
                del state.open_evaluations[evaluation.id]

    def _take_node(self, node: records.Node, index: int, deleted: bool) -> None:
        name, known = self._name_node(node.id, node.name), self._node_records.get(node.id)
        if known is not None and index < known.version:
            return
        state = "gone" if deleted else _NODE_STATES.get(node.status, "unknown")
        record = _Node(name, index, (self.now if deleted else node.status_updated_at * 1000) or None)
        if deleted or node.status != "initializing":
            self._put_node(node.id, record, "draining" if state == "up" and node.drain else state)
        else:
            self._node_records[node.id] = record

    def _put_node(self, node_id: str, record: _Node, state: NodeState) -> None:
        self._node_records[node_id] = record
        if state != self.node_state(record.name):
            self._changed_jobs |= {task.job: None for task in self.alive_on(record.name)}
        self.put_node(record.name, state, record.since)

    def _name_node(self, node_id: str, name: str) -> str:
        """Names are not unique, and ids are not readable."""
        return self._node_names.setdefault(node_id, f"{name[:300]}/{node_id[:8]}".removeprefix("/"))

    def _take_allocation(self, allocation: records.Allocation, index: int, from_list: bool) -> None:
        task, job = allocation.id, allocation.job_name
        state = self._state(job)
        known = state.allocations.get(task)
        if allocation.job is not None:
            # It is the version that the allocation runs, so it gives shutdown times, but not today's count.
            state.take_shutdown_times(allocation.job)
        state.type = state.type or allocation.job_type or (allocation.job.type if allocation.job else "")
        state.has_all_allocations |= from_list
        self.put_job(job, state.submitted)
        if known is not None and index < known.version:
            return
        if allocation.stopped and allocation.live and state.grace is None:
            self._unread_jobs[job] = allocation.namespace, task
        node = self._name_node(allocation.node_id, allocation.node_name)
        sides = Task(
            job, task, *_sides(allocation, state, known), node, footprint=state.footprint(allocation)
        )
        kept = state.allocations[task] = Allocation.of(allocation, index, sides)
        # The stream names an allocation's predecessor, and a listing its successor.
        for earlier, later in ((allocation.previous_allocation, task), (task, allocation.next_allocation)):
            if earlier and later:
                self._successors[earlier], self._predecessors[later] = later, earlier
        self._show(state, task)
        self._show(state, self._successors.get(task, ""))
        if kept.task.want == "finished" and not allocation.live:
            self.call_at(self.now + _KEEP_ENDED, partial(self._forget_unless_changed, job, task, index))

    def _show(self, job: JobState, task: str) -> None:
        """A successor waits only for as long as Nomad itself takes its predecessor to be live."""
        if (allocation := job.allocations.get(task)) is None:
            return
        earlier = job.allocations.get(self._predecessors.get(task, ""))
        waits = (
            earlier is not None and earlier.live and earlier.task.alive and allocation.task.want == "assigned"
        )
        self.put_task(
            allocation.task._replace(after=self._predecessors[task] if waits else None), allocation.since
        )

    def _forget_unless_changed(self, job: str, task: str, index: int) -> None:
        known = self._states[job].allocations.get(task) if job in self._states else None
        # One that awaits its replacement is what shows that the job is not simply short.
        if known is not None and known.version == index and (self.has_everything or not known.followup):
            self._forget(job, task)

    def _forget(self, job: str, task: str) -> None:
        state = self._states[job]
        state.note_activity(state.allocations.pop(task).changed)
        self.remove_task(job, task)
        if self._successors.get(earlier := self._predecessors.pop(task, "")) == task:
            del self._successors[earlier]
        self._show(state, self._successors.pop(task, ""))


def _sides(
    allocation: records.Allocation, job: JobState, before: Allocation | None
) -> tuple[str, str | None]:
    """What Nomad wants of an allocation, and what its client says."""
    status, stopped = allocation.client_status, allocation.stopped
    if not stopped and allocation.desired_status != "run":
        return f"desired status {allocation.desired_status}", None
    if status == "complete" and stopped:
        # Nomad may also stop one that had already completed.
        by_itself = before.task.state == "complete" if before else allocation.was_never_killed
        return "finished", "complete" if by_itself else "killed"
    if status in ("complete", "failed", "lost"):
        return "finished", status
    if status == "unknown":
        # The job's `disconnect` block decides what becomes of it, and no rule acts on queued, lost work.
        return "finished" if stopped else "queued", "lost"
    if not allocation.live:
        return f"client status {status}", None
    if not stopped:
        return "assigned" if status == "pending" else "running", status
    return "finished", "lost" if job.only_cleans_up(allocation) else status
