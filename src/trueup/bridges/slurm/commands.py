"""Which of Slurm's calls carries out a command. They take no preconditions, so the job is read afresh first."""

from collections.abc import Sequence
from functools import partial
from shlex import join

from trueup.bridges.sdk import TrueupError, clipped
from trueup.bridges.sdk.live import Gap, Plan, Refused
from trueup.bridges.slurm.programs import Programs
from trueup.bridges.slurm.records import Job, Nodes
from trueup.bridges.slurm.translation import SlurmTranslation
from trueup.messages import Command


class Planner:
    def __init__(self, programs: Programs, translation: SlurmTranslation) -> None:
        self._programs, self._translation = programs, translation

    async def plan(self, command: Command) -> Plan:
        if command.action not in ("kill", "finalize", "cancel", "requeue"):
            raise Refused(f"Slurm keeps its own records, and the bridge has no call for {command.action}")
        if not (command.job and command.job.isascii() and command.job.isdecimal()):
            raise Refused("it is not one of Slurm's jobs, so only a witness with --apply can end it")
        job = await self._same_run(command.job, command.task, command.attempt or 0)
        if job is None or job.phase in ("ended", "queued"):
            if command.action == "kill":
                raise Refused("Slurm has finished with this run, so only a witness with --apply can end it")
            return Plan("do nothing: Slurm has finished with this run")
        if job.phase == "completing":
            if command.action in ("cancel", "requeue"):
                return Plan("do nothing: Slurm is ending this run")
            return await self._clear_completing(job)
        if command.action in ("kill", "finalize") or command.reason not in ("lost", "gave_up"):
            raise Refused(f"Slurm has the job as {job.job_state}, and wants it to run")
        return await self._end_ghost(job, command.action == "requeue")

    async def _end_ghost(self, job: Job, again: bool) -> Plan:
        if job.script_node is None:
            raise Refused("it is not a batch job whose script has begun, so it may rightly have no process")
        await self._check_nodes([job.script_node], drained_too=True)
        if pids := await self._script_pids(job):
            raise Refused(
                f"slurmd on {job.script_node} says that its script runs, as process {clipped(pids, 60)}"
            )
        if again and not job.requeue:
            raise Refused("the job may not be requeued")
        # Without Incomplete, a job that has just completed would run again.
        call = ("scontrol", "requeue", "Incomplete", job.handle) if again else ("scancel", job.handle)

        async def end() -> None:
            await self._programs.run(*call)
            # scancel succeeds even if it has done nothing.
            after = await self._same_run(job.job_id, job.task, job.restart_cnt or 0)
            if after is not None and after.phase == "running":
                raise TrueupError(f"the job is still {after.job_state} after {join(call)}")

        return Plan(join(call), end)

    async def _clear_completing(self, job: Job) -> Plan:
        """Slurm's only way is to set the nodes down, which would end every other job on them."""
        if not self._translation.is_stuck(job) or not job.nodes:
            raise Refused("it has not been COMPLETING on any node for long enough")
        await self._check_nodes(job.nodes, drained_too=False)
        await self._check_alone(job)
        update = partial(self._programs.run, "scontrol", "update", f"NodeName={','.join(job.nodes)}")
        reason = f"Reason=trueup: job {job.handle} is stuck COMPLETING"

        async def clear() -> None:
            # Drained, they take no new job between the last look and going down.
            await update("State=DRAIN", reason)
            try:
                await self._check_alone(job)
                await update("State=DOWN", reason)
            finally:
                await update("State=RESUME")

        return Plan(
            f"scontrol update NodeName={','.join(job.nodes)} State=DRAIN, then DOWN, then RESUME", clear
        )

    async def _same_run(self, job_id: str, task: str | None, attempt: int) -> Job | None:
        try:
            rows = await self._programs.jobs(f"--jobs={job_id}")
        except Gap as error:
            if "Invalid job id" in str(error):
                return None
            raise
        jobs = map(Job.model_validate, rows)
        return next((job for job in jobs if (job.task, job.restart_cnt or 0) == (task, attempt)), None)

    async def _check_nodes(self, names: Sequence[str], drained_too: bool) -> None:
        rows = map(Nodes.model_validate, await self._programs.nodes(f"--nodes={','.join(names)}"))
        found = {name: nodes for nodes in rows for name in nodes.name}
        for name in names:
            if name not in found or found[name].silent or found[name].standing == "down":
                raise Refused(f"Slurm does not hear from the node {name}, and settles that itself")
            if found[name].standing != "up" and not drained_too:
                raise Refused(
                    f"someone has taken the node {name} out of service, and resuming it would undo that"
                )

    async def _check_alone(self, job: Job) -> None:
        for other in map(Job.model_validate, await self._programs.jobs()):
            shared = set(other.nodes) & set(job.nodes)
            if shared and other.phase not in ("ended", "queued") and not self._translation.is_stuck(other):
                raise Refused(f"setting the node {min(shared)} down would end the job {other.handle}")

    async def _script_pids(self, job: Job) -> str:
        """A second opinion, from the node's slurmd. It has none to give of a step whose slurmstepd has died."""
        step = f"--jobs={job.job_id}.batch"
        return (
            await self._programs.run(
                "sstat", "--noheader", "--parsable2", "--pidformat", "--format=Pids", step
            )
        ).strip()
