"""The jobs that are COMPLETING, and which of them are stuck."""

from collections.abc import Iterator

from trueup.bridges.sdk import Problem, clipped
from trueup.bridges.slurm.records import Job, millis


class Completing:
    def __init__(self, time_to_end: int, patience: float) -> None:
        self._time_to_end, self.seconds_allowed = time_to_end, time_to_end + patience
        self._jobs: dict[str, Job] = {}
        self._first_seen: dict[str, int] = {}
        self._cleared: list[str] = []

    def note(self, job: Job) -> None:
        known = self._jobs.get(job.job_id)
        if known and (job.phase != "completing" or job.task != known.task):
            self.forget(job.job_id)
        if job.phase == "completing":
            self._jobs[job.job_id] = job

    def forget(self, name: str) -> None:
        if self._jobs.pop(name, None):
            self._first_seen.pop(name, None)
            self._cleared.append(name)

    def is_stuck(self, job: Job, now: int) -> bool:
        known = self._jobs.get(job.job_id)
        if known is None or (job.task, job.phase) != (known.task, "completing"):
            return False
        return (self._ended(known, now) or now) + 1000 * self.seconds_allowed <= now

    def problems(self, now: int) -> Iterator[tuple[str, list[Problem]]]:
        """A job has one once Slurm's own time for it is over. The patience starts then."""
        cleared, self._cleared = self._cleared, []
        yield from ((name, []) for name in cleared)
        for name, job in self._jobs.items():
            ended = self._ended(job, now)
            since = None if ended is None else ended + 1000 * self._time_to_end
            yield name, [_stuck(job, since)] if (since or 0) <= now else []

    def _ended(self, job: Job, now: int) -> int | None:
        """An end that is still to come is that of the job's next run, or comes from a clock that is ahead."""
        if (end := millis(job.end_time)) is None or not now:
            return end
        return min(end, self._first_seen.setdefault(job.job_id, now))


def _stuck(job: Job, since: int | None) -> Problem:
    where = clipped(",".join(job.nodes), 200) or "NODE"
    why = f"the job {job.handle} has ended, but is still COMPLETING on {where}"
    if since is None:
        why += ", though what was read does not say for how long"
    fix = (
        "look there for a hung epilog, an unkillable process or a dead slurmd; once no other job runs there, "
        f"scontrol update NodeName={where} State=DOWN Reason=completing, and then State=RESUME"
    )
    node = job.nodes[0] if len(job.nodes) == 1 else None
    return Problem("stuck_completing", why, fix, since, job.job_id, job.task, node)
