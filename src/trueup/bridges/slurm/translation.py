"""Slurm's listings of jobs and nodes, as events."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from trueup.bridges.sdk import (
    Advice,
    Fields,
    SchedulerView,
    Summary,
    Task,
    Update,
    clipped,
    counted,
    list_under,
)
from trueup.bridges.slurm import records
from trueup.bridges.slurm.completing import Completing
from trueup.bridges.slurm.records import millis
from trueup.messages import Command, Footprint, Job

DEFAULT_KILL_WAIT = 30

_OUTCOMES = {"COMPLETED": "complete"} | dict.fromkeys(
    ("CANCELLED", "TIMEOUT", "PREEMPTED", "DEADLINE"), "killed"
)
_WANT_AND_STATE = {
    "queued": ("queued", None),
    "starting": ("running", "running"),
    "running": ("running", "running"),
    "completing": ("stopping", "running"),
}
_LISTS = ("jobs", "nodes", "sinfo")


class SlurmTranslation(SchedulerView):
    witnessed_as = "slurm"

    def __init__(self, epoch: int, patience: float, time_to_end: int = DEFAULT_KILL_WAIT) -> None:
        """`time_to_end` is how many seconds Slurm itself allows a job to be COMPLETING."""
        super().__init__(epoch, patience)
        self._records: dict[str, records.Job] = {}
        self._parts: dict[int, set[str]] = {}
        self._completing = Completing(time_to_end, patience)
        self._listed_jobs: set[str] = set()
        self._listed_nodes: set[str] = set()

    def split(self, record: Fields) -> Iterable[Any]:
        # With --json, a command that fails still prints an empty list.
        if errors := list_under(record, "errors"):
            cause = (
                errors[0].get("description") or errors[0].get("error") if isinstance(errors[0], dict) else ""
            )
            raise ValueError(f"the command failed: {clipped(str(cause), 200)}")
        lists = [record[name] for name in _LISTS if isinstance(record.get(name), list)]
        return [item for items in lists for item in items or [{}]] if lists else [record]

    def parse(self, part: Fields) -> Update:
        if "unreadable" in part:
            raise ValueError(clipped(str(part["unreadable"]), 300))
        if "job_state" in part:
            job = records.Job.model_validate(part)
            told = job.submit_time if job.may_tell_of_next_run else _changed(job)
            return Update(partial(self._put_job_record, job), millis(told), listed=True)
        if {"name", "state"} <= part.keys() or {"node", "nodes"} <= part.keys():
            nodes = records.Nodes.model_validate(part)
            return Update(partial(self._put_nodes, nodes), millis(nodes.reason_changed_at), listed=True)
        if part:
            raise ValueError("this is neither a job as squeue gives it nor a node as sinfo does")
        return Update(listed=True)

    def missed_a_record(self) -> bool:
        was_complete, self.complete = self.complete, False
        return was_complete

    def define_job(self, job: str) -> Job:
        """A job that has lost its processes runs again if Slurm would run it again after a node's failure."""
        record = self._records[job]
        changes: Fields = {"rerun": record.requeue}
        if record.phase == "completing":
            changes["patience"] = self._completing.seconds_allowed
        return Job(job=job, epoch=self.epoch, policy=self.job_settings.model_copy(update=changes))

    def review(self) -> None:
        for name, problems in self._completing.problems(self.now):
            self.set_problems(name, problems)

    def advise(self, command: Command) -> Advice | None:
        job = self._records.get(command.job or "")
        if job is None or command.reason != "lost" or self.node_state(command.node) not in ("down", "gone"):
            return None
        fix = f"scontrol requeue {job.handle}, or scancel {job.handle}"
        return Advice(f"Slurm has it as {job.job_state} on a node that is down", fix)

    def summary(self) -> Summary:
        jobs = self._records.values()
        doubts = {
            "{} in a state that trueup does not know": sum(job.phase is None for job in jobs),
            "the nodes of {}, which were not among what was read": sum(
                job.phase != "ended" and not all(map(self.node_state, job.nodes)) for job in jobs
            ),
        }
        unchecked = [words.format(counted(number, "job")) for words, number in doubts.items() if number]
        return Summary({"job": len(jobs), "node": len(self.nodes)}, unchecked)

    def drop_unlisted(self) -> None:
        """What was read since the last call is all that Slurm has."""
        for name in [name for name in self._records if name not in self._listed_jobs]:
            job = self._records.pop(name)
            self._leave_parts(job)
            self._completing.forget(name)
            self.remove_task(name, job.task)
        for name in self.nodes:
            # A node that is in no partition is not listed, but may still have jobs.
            if name not in self._listed_nodes and not self.alive_on(name):
                self.put_node(name, "gone")
        self._listed_jobs, self._listed_nodes = set(), set()

    def is_stuck(self, job: records.Job) -> bool:
        return self._completing.is_stuck(job, self.now)

    def _put_nodes(self, nodes: records.Nodes) -> None:
        for name in nodes.name:
            self._listed_nodes.add(name)
            self.put_node(name, nodes.standing, millis(nodes.reason_changed_at))

    def _put_job_record(self, job: records.Job) -> None:
        name, earlier = job.job_id, self._records.get(job.job_id)
        self._listed_jobs.add(name)
        if job == earlier:
            return
        self._records[name] = job
        self._completing.note(job)
        known = earlier and self.find_task(name, earlier.task)
        if known and known.alive and (known.task, known.attempt) != (job.task, job.restart_cnt or 0):
            self.put_task(known.removed)
        self.put_job(name, millis(job.submit_time))
        if earlier:
            self._leave_parts(earlier)
        if job.het_job_id:
            self._parts.setdefault(job.het_job_id, set()).add(name)
        for part in self._parts_of(job):
            self.put_task(self._task(part), millis(_changed(part)))
        if earlier and earlier.task != job.task:
            self.remove_task(name, earlier.task)

    def _task(self, job: records.Job) -> Task:
        attempt, known = job.restart_cnt or 0, self.find_task(job.job_id, job.task)
        ended = ("finished", _OUTCOMES.get(job.job_state, "failed"))
        # A word that the rules do not know exempts the job from every command.
        want, state = (
            _WANT_AND_STATE.get(job.phase, ended) if job.phase else (job.job_state.lower() + "?", None)
        )
        # The steps of a heterogeneous job carry its first part's id, on the nodes of every part.
        nodes = [job.script_node, *job.nodes, *(node for part in self._parts_of(job) for node in part.nodes)]
        if job.phase == "queued":
            nodes, state = [], "lost" if known and known.state and known.attempt == attempt else None
        elif want != "running" and known and known.footprint:
            # While it is COMPLETING, Slurm lists only the nodes that have not finished.
            nodes = [known.node, *known.footprint.nodes, *nodes]
        names = list(dict.fromkeys(filter(None, nodes)))[: records.MAX_NODES]
        footprint = Footprint(
            seen_as=job.job_id,
            nodes=names,
            started=job.start_time or None if want == "running" else None,
            may_idle=job.script_node is None,
        )
        node = names[0] if names else None
        task = Task(job.job_id, job.task, want, state, node, attempt=attempt)
        # Plain squeue shows `7_2`, and not the id that a node knows. A waiting job is on no node.
        return task._replace(footprint=footprint) if job.job_id.isdecimal() or job.phase == "queued" else task

    def _parts_of(self, job: records.Job) -> list[records.Job]:
        return [self._records[name] for name in sorted(self._parts.get(job.het_job_id or 0, [job.job_id]))]

    def _leave_parts(self, job: records.Job) -> None:
        if job.het_job_id:
            self._parts[job.het_job_id].remove(job.job_id)
            if not self._parts[job.het_job_id]:
                del self._parts[job.het_job_id]


def _changed(job: records.Job) -> int | None:
    """When it came to its present phase."""
    if job.phase in ("completing", "ended"):
        return job.end_time
    return job.submit_time if job.phase == "queued" else job.start_time
