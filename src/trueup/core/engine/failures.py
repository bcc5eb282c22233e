"""A rule that raises, or never ends, costs one job and not the shard. A replay fails in the same way."""

from typing import Final

from trueup.core.engine.job_context import JobContext
from trueup.core.state.base import Subject
from trueup.core.state.jobs import Job
from trueup.core.state.store import StoreError
from trueup.errors import TrueupError
from trueup.messages.text import clipped

# A record that makes less work than this needs no watching.
MUCH_WORK: Final = 10_000
# Many times what any change needs, for each attempt and slot of the job.
_REVIEWS_PER_ROW: Final = 50


def set_aside(state: JobContext, name: str | None, error: Exception, row: Subject | None = None) -> None:
    """Raises the error again if it is no job's, or if the state is still in format 1, which cannot record this."""
    not_a_rule = isinstance(error, StoreError | TrueupError | OSError | MemoryError)
    if not_a_rule or name is None or not state.is_home_of(name) or state.progress.work is None:
        raise error
    job = state.job(name)
    if not job.set_aside:
        job.set_aside = True
        state.totals.set_aside += 1
        state.table.save(state.totals)
        why = (
            f"the rules failed on it ({clipped(f'{type(error).__name__}: {error}')}), so it gets no commands"
        )
        state.report("set_aside", f"{why} until `trueup reset --job`", job=name)
    park(state, job)
    if row is not None:
        park(state, row)


def park(state: JobContext, row: Subject) -> None:
    """In place of a review, for a row of a job that is set aside."""
    row.due, row.sync_due, row.conditions, row.commands = None, None, {}, ()
    if isinstance(row, Job):
        row.unbalanced = row.balance_at_sync = False
    state.table.save(row)


def count_review(state: JobContext, job: Job) -> None:
    """A job's reviews at one instant of one record are bounded by its size."""
    instant = state.progress.offset, state.log_time
    if job.allowance is None or job.allowance[:2] != instant:
        size = job.attempts + job.active + job.vacant + (job.count or 0)
        job.allowance = (*instant, MUCH_WORK + _REVIEWS_PER_ROW * size)
    if job.allowance[2] == 0:
        raise RuntimeError("its reviews do not come to an end")
    job.allowance = (*instant, job.allowance[2] - 1)
    state.table.save(job)
