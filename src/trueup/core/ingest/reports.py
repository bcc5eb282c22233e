"""Takes in what executors find, from statuses and inventories."""

from typing import Final, cast, get_args

from trueup.core.engine.job_context import JobContext
from trueup.core.ingest import agreement, claims
from trueup.core.rules import evidence
from trueup.core.state.attempts import Attempt, Claim
from trueup.core.state.base import EventOrder
from trueup.core.state.jobs import Job
from trueup.core.state.shard import GivenFinding
from trueup.messages.common import AnyStatus
from trueup.messages.events import NoticeEvent
from trueup.messages.fields import Outcome, TaskState
from trueup.messages.reasons import FindingKind
from trueup.messages.text import clipped

_STATES: Final = get_args(TaskState)
_OUTCOMES: Final = get_args(Outcome)
_MAX_REMEMBERED_DUPLICATES: Final = 16


def is_recognised(
    state: JobContext, reported: str, job: str, task: str, number: int, node: str | None
) -> bool:
    if reported in _STATES:
        return True
    why = (
        f"an executor reports {clipped(reported)!r}, which trueup does not know; such reports change nothing"
    )
    state.report_once(
        f"state {reported}", "unexpected_state", why, job=job, task=task, attempt=number, node=node
    )
    return False


def note_unattributed(state: JobContext, event: AnyStatus) -> None:
    about = f"task {event.attempt} {event.node!r} {event.task}"
    why = "its status names no job, so it is left alone"
    state.report_once(about, "unattributed", why, task=event.task, attempt=event.attempt, node=event.node)


def apply_notice(state: JobContext, event: NoticeEvent) -> None:
    """A sender repeats a notice for as long as it holds."""
    names = event.model_dump(include={"job", "task", "attempt", "node", "slot"})
    about = f"notice {event.kind} {list(names.values())!a}"
    given = state.table.named(GivenFinding, about)
    if given is None and not event.cleared:
        state.report_once(about, cast(FindingKind, event.kind), event.why, **names)
    elif given is not None and event.cleared:
        state.table.delete(given)
    elif given is not None:
        given.conditions = {}
        state.enqueue_review(given)


def apply_report(
    state: JobContext,
    attempt: Attempt,
    reported: str,
    node: str | None,
    order: EventOrder,
    listed: bool = False,
    signed: bool = False,
) -> bool:
    """Take in a status, or an entry that an inventory has `listed`. Returns whether the attempt may have changed."""
    agreement.take_over(state, attempt, node)
    was_hearsay = attempt.hearsay
    if signed and node is not None:
        if (counts_as := claims.admit(state, attempt, Claim(node, reported, order.time))) is None:
            return True
        reported = counts_as
    elif was_hearsay:
        claims.on_unsigned_report(attempt, node)
    return _take_report(state, attempt, reported, node, order, listed) or was_hearsay != attempt.hearsay


def _take_report(
    state: JobContext, attempt: Attempt, reported: str, node: str | None, order: EventOrder, listed: bool
) -> bool:
    if attempt.former_node and reported in ("failed", "killed") and evidence.is_former_node(attempt, node):
        # That is how the copy left behind has ended, and not the attempt.
        reported = "lost"
    moved = node is not None and node != attempt.node
    elsewhere = moved and attempt.node is not None and evidence.is_about_another_copy(attempt, reported, node)
    if node is not None and (elsewhere or attempt.also_on):
        _track_second_copy(state, attempt, node, is_there=elsewhere and reported in ("pending", "running"))
    if elsewhere:
        _note_duplicate(state, attempt, reported, node)
        return False
    unasked = reported in _OUTCOMES and (attempt.wanted or attempt.want is None)
    # Each node counts its `seq` by itself.
    is_new_sender = moved and attempt.former_node is not None and node == attempt.intended_node
    if attempt.report is not None and not is_new_sender and order.is_stale(attempt.report):
        # An outcome that was only held up on its way is still the attempt's outcome.
        if reported not in _OUTCOMES or attempt.outcome or order.senders_order(attempt.report) is not None:
            state.count_stale("inventory_entry" if listed else "status")
            return False
        record_outcome(state, attempt, cast(Outcome, reported), order.time, unasked)
        return True
    if (
        attempt.retry == "possible"
        and reported in ("pending", "running")
        and _follows_outcome(attempt, order)
    ):
        attempt.retry = "likely"
    attempt.report = agreement.as_report(order, attempt.report) if listed else order
    state.table.save(attempt)
    if attempt.moved_at is not None and evidence.may_precede_arrival(attempt, reported, node, state.settings):
        attempt.reported_node = attempt.state = None
        attempt.missing, attempt.placed_at = False, order.time
        return True
    if (
        attempt.former_node
        and not attempt.stayed
        and evidence.shows_it_stayed(attempt, reported, node, state.settings)
    ):
        attempt.stayed = True
    elif (
        reported == "running" == attempt.state
        and node
        and node == attempt.reported_node
        and not attempt.outcome
    ):
        return False
    attempt.reported_node = node or attempt.reported_node
    if reported == "lost":
        lose(attempt)
    elif reported in _OUTCOMES:
        attempt.alive_after_end = False
        record_outcome(state, attempt, cast(Outcome, reported), order.time, unasked)
    elif attempt.outcome is None:
        if moved and attempt.former_node:
            # That it ran on the node which it has left does not mean that it has started on this one.
            attempt.state = None
        _find_alive(attempt, reported, order.time, moved, state.progress.skew)
    else:
        _find_alive_after_end(state, attempt, order.time, moved)
    return True


def apply_omission(state: JobContext, job: Job, attempt: Attempt) -> bool:
    """Its node's inventory is in hand. Returns whether that proves the attempt is not there."""
    node = state.find_node(attempt.node)
    if attempt.listed_in == state.totals.inventories or node is None or node.inventory is None:
        return False
    agreement.take_over(state, attempt)
    proof = evidence.proves_omission(node.inventory, attempt, state.settings_of(job))
    if proof:
        attempt.report = agreement.as_report(node.inventory, attempt.report)
        lose(attempt)
    # An attempt that was never reported gets a probe of its own.
    elif (
        proof is False
        and attempt.state
        and state.rules.early_inventories
        and node.listed_early != node.revision
    ):
        node.listed_early = node.revision
        state.table.save(node)
        state.note_node(node.node, "listed_early")
    return bool(proof)


def omit_second_copy(state: JobContext, attempt: Attempt, node: str) -> None:
    """That node is gone, or its whole inventory is in hand."""
    known = state.find_node(node)
    if attempt.listed_in != state.totals.inventories or (known is not None and known.state == "gone"):
        _track_second_copy(state, attempt, node, is_there=False)


def mark_reused(state: JobContext, attempt: Attempt, what_happened: str) -> None:
    attempt.reused = True
    if state.rules.retries_are_reuse:
        attempt.retry = "likely"
    why = f"{what_happened}; a retry must raise `attempt`, so it is left alone"
    state.report("reused_id", why, **attempt.names())


def lose(attempt: Attempt) -> None:
    attempt.missing, attempt.state, attempt.alive_after_end = True, None, False


def record_outcome(state: JobContext, attempt: Attempt, outcome: Outcome, time: int, unasked: bool) -> None:
    """The first outcome stands for good."""
    if attempt.outcome is None:
        attempt.outcome, attempt.ended_at = outcome, time
        if unasked and not attempt.kill_sent and attempt.failure is None:
            attempt.failure = "uncounted"
    elif (
        outcome != attempt.outcome
        and state.rules.outcome_conflicts
        and not (attempt.outcome_conflict or attempt.retry == "likely")
    ):
        attempt.outcome_conflict = True
        why = f"it ended {attempt.outcome}, and is now said to have ended {outcome}; the first outcome stands"
        state.report("outcome_conflict", why, **attempt.names())


def _follows_outcome(attempt: Attempt, order: EventOrder) -> bool:
    """By its sender's word, so the report is not merely late."""
    return (
        attempt.report is not None
        and attempt.outcome is not None
        and order.senders_order(attempt.report) is True
    )


def _find_alive_after_end(state: JobContext, attempt: Attempt, time: int, moved: bool) -> None:
    if evidence.is_alive_after_end(attempt, time, state.settings) and (moved or not attempt.alive_after_end):
        attempt.alive_after_end, attempt.missing, attempt.placed_at = True, False, time
        if attempt.reopened and attempt.wanted and not attempt.reused:
            # So it was no restore: the scheduler has started new work under an old id.
            mark_reused(state, attempt, "it had ended and was finished, and now runs again")
    if evidence.is_run_again(attempt, time, moved, state.settings):
        mark_reused(state, attempt, f"it had ended {attempt.outcome}, and now runs again under a new record")


def _find_alive(attempt: Attempt, reported: str, time: int, moved: bool, skew: int) -> None:
    if attempt.state is None or moved or attempt.running_since is None:
        attempt.skew_then = skew
    if attempt.state is None or moved:
        attempt.placed_at = attempt.alive_since = time
    attempt.missing = False
    if reported == "running":
        attempt.state = "running"
        attempt.running_since = time if attempt.running_since is None else attempt.running_since
    elif attempt.state != "running":
        attempt.state, attempt.last_pending = "pending", time


def _track_second_copy(state: JobContext, attempt: Attempt, node: str, *, is_there: bool) -> None:
    if state.rules.second_copies and is_there != (node in attempt.also_on):
        others = [each for each in attempt.also_on if each != node]
        attempt.also_on = (*others, *[node] * is_there)[-_MAX_REMEMBERED_DUPLICATES:]
        state.table.save(attempt)


def _note_duplicate(state: JobContext, attempt: Attempt, reported: str, node: str | None) -> None:
    if reported != "lost" and node is not None and node not in attempt.duplicates:
        attempt.duplicates = (*attempt.duplicates, node)[-_MAX_REMEMBERED_DUPLICATES:]
        state.table.save(attempt)
        why = f"it is alive on {attempt.node}, but {node} reports it {reported} too"
        state.report("duplicate", why, **attempt.names() | {"node": node})
