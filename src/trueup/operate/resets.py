"""An operator's resets: of an epoch that was a mistake, and of a job that was set aside."""

from trueup.core.inspect import JobView, job_key, read_view
from trueup.errors import TrueupError
from trueup.messages import Reset
from trueup.messages.text import clipped
from trueup.messages.versions import rules_of
from trueup.operate.controls import fetch_controls, fetch_job
from trueup.operate.delivery import Change
from trueup.operate.link import Link


async def plan_reset(link: Link, event: Reset) -> Change:
    """Refuses a reset that the workers would make nothing of."""
    if (epoch := event.epoch) is not None:
        version = (await fetch_controls(link)).cluster.health.rules
        if not rules_of(version).resets:
            raise TrueupError(f"the workers follow version {version} of the rules, which has no reset")
        return Change(event, (), None, lambda summary: summary.has_reset(epoch))
    job = await fetch_job(link, event.key)
    if job is None:
        raise TrueupError(f"trueup knows no job {clipped(event.key, 60)!r}")
    if not job.set_aside:
        raise TrueupError(f"the job {clipped(event.key, 60)!r} is not set aside")
    return Change(
        event, (job_key(event.key),), read_view, lambda row: isinstance(row, JobView) and not row.set_aside
    )
