"""Takes in the scheduler's records of attempts."""

from typing import Final, cast, get_args

from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.ingest import agreement, claims
from trueup.core.ingest.reports import apply_report, mark_reused, record_outcome
from trueup.core.rules import evidence
from trueup.core.state.attempts import LIVE_WANTS, Attempt, attempts_of
from trueup.core.state.base import EventOrder, order_of
from trueup.core.state.footprints import Footprint, stored
from trueup.core.state.jobs import Job
from trueup.core.state.keys import falling, name
from trueup.messages.common import AnyIntent
from trueup.messages.fields import Want
from trueup.messages.internal import DamagedIntent
from trueup.messages.text import clipped

_WANTS: Final = get_args(Want)


def apply_intent(state: JobContext, job: Job, event: AnyIntent) -> Attempt | None:
    """Returns the attempt, unless the intent changes nothing."""
    # Each read of a pydantic field costs as much as a call.
    want, epoch, number, node = event.want, event.epoch, event.attempt, event.node
    attempt, order = state.attempt(job, event.task, number), order_of(event, state.event_time, epoch)
    if attempt.intent is not None and order.is_stale(attempt.intent):
        state.count_stale("intent", epoch, attempt.intent.epoch, **attempt.names())
        if attempt.ignored_epoch < epoch < attempt.intent.epoch and state.rules.resets:
            attempt.ignored_epoch = epoch
            state.table.save(attempt)
        if state.rules.records_move and _shows_a_move(attempt, event):
            _note_move(attempt, node)
            state.table.save(attempt)
            return attempt
        return None
    earlier = evidence.EarlierRecord(attempt.want, attempt.intended_node, attempt.epoch)
    if epoch > attempt.epoch and want != "finished" and not attempt.reused:
        # After a restore the scheduler may have an attempt open that it had finished. That is no reuse of its id.
        attempt.reopened |= attempt.finished_at is not None
        attempt.finished_at, attempt.job_deleted = None, False
    attempt.intent, attempt.epoch, attempt.epoch_unreadable = order, epoch, False
    attempt.exempt = want not in _WANTS
    if (footprint := event.footprint) is not None:
        attempt.footprint = stored(Footprint, footprint)
    if number or job.task_rows:
        _note_highest(state, job, event)
    if (slot := event.slot) is not None:
        attempt.slot = slot
    if attempt.exempt:
        why = (
            f"the scheduler wants {clipped(want)!r}, which trueup does not know; such attempts are left alone"
        )
        state.report_once(f"want {want}", "unexpected_state", why, **attempt.names())
        return attempt

    was_wanted, earlier_node, attempt.superseded = (
        attempt.wanted,
        attempt.node,
        attempt.superseded and want in LIVE_WANTS,
    )
    _take_want(state, attempt, cast(Want, want), event.hold)
    attempt.after, attempt.group = event.after, event.group
    if want != "finished":
        attempt.sent_to_node = want != "queued"
    # A kill must still find the node when the record that asks for it leaves the node out.
    if node is not None or want in LIVE_WANTS:
        attempt.intended_node = node
    if attempt.signed_by or attempt.claims:
        agreement.take_over(state, attempt)
        claim = claims.on_record(attempt, earlier.want is not None, earlier.node)
        if claim is not None:
            apply_report(state, attempt, claim.state, claim.node, EventOrder(claim.time), signed=True)
    newly_put = earlier.want != attempt.want and earlier.want in (None, "queued", "assigned")
    if (newly_put and attempt.state is None and attempt.outcome is None) or attempt.node != earlier_node:
        attempt.placed_at = max(attempt.placed_at, order.time)
    if attempt.intended_node != earlier.node and state.rules.records_move:
        _note_move(attempt, earlier.node)
    if (
        (earlier.want or attempt.outcome)
        and state.rules.retries_are_reuse
        and attempt.wanted
        and not attempt.reused
    ):
        attempt.retry = evidence.sign_of_retry(attempt, earlier)
        if attempt.retry == "likely" and attempt.outcome and want != "queued" and (want, node) != earlier[:2]:
            mark_reused(state, attempt, f"it had ended {attempt.outcome}, and is now {want} again")
    if (outcome := event.outcome) is not None:
        unasked = (was_wanted or attempt.wanted) and outcome != "killed"
        record_outcome(state, attempt, outcome, order.time, unasked)
        attempt.completed_late &= outcome != "complete"
    return attempt


def _shows_a_move(attempt: Attempt, overtaken: AnyIntent) -> bool:
    """A record that was overtaken still tells where the attempt was before."""
    return (
        attempt.former_node is None
        and overtaken.epoch == attempt.epoch
        and None not in (overtaken.node, attempt.intended_node)
        and overtaken.node != attempt.intended_node
    )


def _note_move(attempt: Attempt, left: str | None) -> None:
    former = attempt.former_node
    if left is not None and (former is None or attempt.reported_node != former):
        former = left
    attempt.former_node, attempt.stayed = left if former == attempt.intended_node else former, False
    if attempt.former_node and attempt.intent is not None:
        attempt.moved_at = attempt.intent.time
    if attempt.former_node and attempt.intended_node and attempt.reported_node is None:
        attempt.missing = False


def apply_damaged_intent(state: JobContext, job: Job, event: DamagedIntent) -> Attempt:
    """It may have asked for anything, so the attempt is left alone until a good intent comes."""
    if event.attempt is None:
        shared = state.task(job, event.task)
        shared.exempt = True
        state.table.save(shared)
        state.scan_task(ScanKind.EXEMPT, job.job, event.task)
        attempt = state.highest_attempt(job.job, event.task) or state.attempt(job, event.task, 0)
    else:
        attempt = state.attempt(job, event.task, event.attempt)
    exempt(state, attempt)
    why = f"its intent is unreadable ({event.cause}); it is left alone until a good one comes"
    state.report_once(f"damage {event.cause}", "unexpected_state", why, **attempt.names())
    return attempt


def exempt(state: JobContext, attempt: Attempt) -> None:
    attempt.exempt = attempt.epoch_unreadable = True
    attempt.epoch = max(attempt.epoch, state.totals.epoch)


def finish(state: JobContext, attempt: Attempt, epoch: int) -> None:
    """The scheduler is done with an attempt, whatever it last said of it."""
    attempt.want, attempt.hold, attempt.epoch = "finished", False, max(attempt.epoch, epoch)
    attempt.reopened = attempt.reused = attempt.exempt = attempt.epoch_unreadable = False
    if attempt.finished_at is None:
        attempt.finished_at = state.log_time


def supersede(state: JobContext, attempt: Attempt, epoch: int) -> None:
    """A higher attempt has come."""
    attempt.superseded |= (
        state.rules.replaced_alive and attempt.want not in ("stopping", "finished") and not attempt.hold
    )
    finish(state, attempt, epoch)


def expire_record(state: JobContext, job: Job, attempt: Attempt) -> bool:
    """At a sync: remove a record that the scheduler left out of its new epoch. Returns whether it was old."""
    epoch = state.progress.sync_epoch
    if epoch is None or attempt.epoch >= epoch or (attempt.want is None and not attempt.exempt):
        return False
    shared = state.find_task(job, attempt.task)
    if attempt.epoch_unreadable:
        # The unreadable intent may have been part of this very epoch.
        attempt.epoch, attempt.epoch_unreadable = epoch, False
    elif shared is not None and shared.epoch >= epoch and shared.highest > attempt.number:
        supersede(state, attempt, epoch)
    else:
        attempt.want, attempt.hold, attempt.reused, attempt.exempt = None, False, False, False
        attempt.after = attempt.group = None
        if shared is not None and shared.epoch < epoch:
            state.drop_task(job, attempt.task)
    return True


def _take_want(state: JobContext, attempt: Attempt, want: Want, hold: bool) -> None:
    if want == "finished":
        finish(state, attempt, attempt.epoch)
    elif attempt.finished_at is None or attempt.reused:
        attempt.want, attempt.hold = want, hold
    elif want in LIVE_WANTS and not hold:
        attempt.want, attempt.hold = want, hold
        mark_reused(state, attempt, f"it was finished and is now {want} again")
    else:
        attempt.want = "finished"


def _note_highest(state: JobContext, job: Job, event: AnyIntent) -> None:
    """An intent for a higher attempt finishes every lower one."""
    shared = state.task(job, event.task) if event.attempt else state.find_task(job, event.task)
    if shared is None or event.epoch < shared.epoch:
        return
    # After a restore the scheduler may be back at an earlier attempt.
    earlier = shared.highest if event.epoch == shared.epoch else 0
    shared.highest, shared.epoch, shared.exempt = max(earlier, event.attempt), event.epoch, False
    state.table.save(shared)
    if event.attempt > earlier:
        start, stop = (name(event.task) + falling(number) + b"\0" for number in (event.attempt, earlier))
        state.scan(ScanKind.SUPERSEDE, attempts_of(job.job), start, stop)
