"""When a command that is called for is not sent. The first hold that matches applies."""

from typing import Final, NamedTuple

from trueup.core.engine.context import Context
from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import Decision, Held, Review
from trueup.core.rules import controls
from trueup.core.settings import Settings
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import OpenCommand
from trueup.core.state.jobs import Group, Job
from trueup.core.state.shard import Totals
from trueup.core.state.witnesses import Sighting
from trueup.messages.reasons import REASONS

SEEN_BY_RECEIVERS: Final = ("shadow", "level", "pause", "protect", "approval", "rejected")
LIFTED_BY_APPROVAL: Final = ("approval", "mass_unknown")

_UNLIMITED: Final = 2**63
_DISRUPTIONS: Final = ("kill", "requeue", "cancel")
# The scheduler has asked for these outright, so they rest on no timeout.
_ASKED_FOR: Final = ("not_wanted", "job_stopped")


class Limit(NamedTuple):
    """A budget for first tries: one job's, or the partition's."""

    job: str | None
    most: int
    held: Held


def hold(review: Review, decision: Decision, command: OpenCommand) -> Held | None:
    held, needs_approval = controls.hold(review, decision)
    return held or _unless_approved(decision, command, needs_approval) or _for_gap(review, decision)


def for_witness(state: JobContext, counts_as_unknown: bool) -> Held | None:
    """A witness's kill may have no record whose epoch could be checked, and always rests on a sync."""
    if why := awaited_epoch(state.totals) or state.totals.contested:
        return "stale_epoch", why
    return _for_mass_unknown(state.totals, counts_as_unknown)


def limits(review: Review, decision: Decision) -> list[Limit]:
    found, context = [], review.context
    most = review.settings.max_disruptions_per_minute
    if most is not None and decision.action in _DISRUPTIONS and context.rules.disruption_budget:
        why = f"the job's {most} disruptions a minute are spent"
        found.append(Limit(review.row.names()["job"], most, ("disruption_budget", why)))
    if decision.action == "kill" and (REASONS[decision.reason].budgeted or isinstance(review.row, Sighting)):
        most = most_per_minute(context, None)
        found.append(Limit(None, most, ("kill_budget", f"this partition's {most} kills a minute are spent")))
    return found


def most_per_minute(context: Context, job: str | None) -> int:
    if job is None:
        return -(-context.settings.max_kills_per_minute // context.layout.partitions)
    most = context.settings_under(context.controls.policy, job).max_disruptions_per_minute
    return _UNLIMITED if most is None else most


def is_mass_unknown(totals: Totals, settings: Settings) -> bool:
    """When much of the cluster is unknown, the scheduler's records are the likelier fault."""
    return totals.cluster_unknown > max(
        settings.mass_unknown, settings.mass_unknown_share * totals.cluster_live
    )


def if_in_doubt(
    state: JobContext,
    decision: Decision,
    job: Job,
    attempt: Attempt | None = None,
    group: Group | None = None,
) -> Decision:
    """The decision, with a hold if trueup has reason to doubt what it rests on."""
    held = _for_unreadable(decision, job, group) or _for_sweep(state, decision, job)
    # A task whose record is cancelled or requeued is killed afterwards.
    if held is None and decision.action in _DISRUPTIONS and attempt is not None:
        held = _for_epochs(state, decision, job, attempt, group)
    if held is None and decision.action == "kill" and attempt is not None:
        held = _for_mass_unknown(state.totals, attempt.contribution.unknown)
    return decision if held is None else decision._replace(hold=held)


def awaited_epoch(totals: Totals) -> str | None:
    if totals.reset_epoch is None:
        return None
    return f"the epoch was reset to {totals.reset_epoch}, and the scheduler has not sent everything under a higher one"


def _for_gap(review: Review, decision: Decision) -> Held | None:
    if decision.action == "probe" or decision.reason in _ASKED_FOR:
        return None
    settings = review.settings
    timeouts = {"start_timeout": settings.start_timeout, "deadline": settings.max_runtime}
    if review.is_past_gap(timeouts.get(decision.reason, settings.grace)):
        return None
    return "log_gap", "the log has a gap, in which less time may have passed than it seems"


def _for_sweep(state: JobContext, decision: Decision, job: Job) -> Held | None:
    if state.sweep is None or not (state.sweep.changes_exclusion and state.settings_of(job).at_most_one):
        return None
    if decision.action == "probe" or decision.reason in _ASKED_FOR:
        return None
    return "new_policy", "at_most_one has changed, and not every task has been looked at under it yet"


def _for_unreadable(decision: Decision, job: Job, group: Group | None) -> Held | None:
    if (
        job.unreadable
        and decision.action != "probe"
        and (job.unreadable_may_restrain or REASONS[decision.reason].needs_definition)
    ):
        return "unreadable_definition", f"the latest definition of {job.job} is unreadable"
    if group is not None and group.unreadable and decision.reason in ("group", "not_in_group"):
        return "unreadable_definition", f"the latest definition of group {group.group} is unreadable"
    return None


def _for_epochs(
    state: JobContext, decision: Decision, job: Job, attempt: Attempt, group: Group | None
) -> Held | None:
    totals = state.totals
    if not state.rules.guarded_epochs:
        return None
    if why := awaited_epoch(totals):
        return "stale_epoch", why
    if totals.contested is not None and REASONS[decision.reason].doubt:
        return "stale_epoch", totals.contested
    epoch = attempt.epoch if attempt.want else 0
    if job.order is not None and REASONS[decision.reason].needs_definition:
        epoch = max(epoch, job.order.epoch)
    if group is not None and decision.reason == "not_in_group":
        epoch = max(epoch, group.order.epoch)
    # Where ticks serve as syncs, the scheduler need not send any.
    if epoch > totals.epoch and (totals.epoch or state.settings.require_sync):
        return "stale_epoch", f"that rests on a record of epoch {epoch}, which no sync has had"
    return None


def _for_mass_unknown(totals: Totals, is_unknown: bool) -> Held | None:
    if not (is_unknown and totals.mass_unknown):
        return None
    share = f"{totals.cluster_unknown} of the cluster's {totals.cluster_live} live tasks"
    return "mass_unknown", f"{share} are unknown, so none is killed"


def _unless_approved(decision: Decision, command: OpenCommand, needs_approval: bool) -> Held | None:
    """A person can overrule `mass_unknown`, but no other doubt."""
    if command.approval == "refused":
        return "rejected", f"{command.decided_by} has rejected it"
    if command.approval == "given":
        return None if decision.hold and decision.hold[0] in LIFTED_BY_APPROVAL else decision.hold
    if decision.hold is None and needs_approval:
        return "approval", f"approve_reasons has {decision.reason}"
    return decision.hold
