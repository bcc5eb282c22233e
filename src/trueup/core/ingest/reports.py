"""Takes in what executors find, from statuses and inventories."""

from typing import cast, get_args

from trueup.core.engine.job_context import JobContext
from trueup.core.rules import evidence
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import EventOrder
from trueup.core.state.jobs import Job
from trueup.messages.events import Status
from trueup.messages.fields import Outcome, TaskState
from trueup.messages.text import clipped

_STATES = get_args(TaskState)
_OUTCOMES = get_args(Outcome)
_MAX_REMEMBERED_DUPLICATES = 16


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


def note_unattributed(state: JobContext, event: Status) -> None:
    about = f"task {event.attempt} {event.node!r} {event.task}"
    why = "its status names no job, so it is left alone"
    state.report_once(about, "unattributed", why, task=event.task, attempt=event.attempt, node=event.node)


def apply_report(
    state: JobContext,
    attempt: Attempt,
    reported: str,
    node: str | None,
    order: EventOrder,
    listed: bool = False,
) -> bool:
    """Take in a status, or an entry that an inventory has `listed`. Returns whether the attempt may have changed."""
    moved = node is not None and node != attempt.node
    if moved and attempt.node is not None and _is_about_another_copy(state, attempt, reported, node):
        return False
    if attempt.report is not None and order.is_stale(attempt.report):
        # An outcome that was only held up on its way is still the attempt's outcome.
        if reported not in _OUTCOMES or attempt.outcome or order.senders_order(attempt.report) is not None:
            return False
        record_outcome(attempt, cast(Outcome, reported), order.time, attempt.wanted or attempt.want is None)
        return True
    attempt.report = _keeping_order(attempt.report, order) if listed else order
    state.table.save(attempt)
    if (
        reported == "running" == attempt.state
        and node == attempt.reported_node
        and node
        and not attempt.outcome
    ):
        return False
    attempt.reported_node = node or attempt.reported_node
    if reported == "lost":
        lose(attempt)
    elif reported in _OUTCOMES:
        attempt.alive_after_end = False
        if attempt.outcome is None:
            record_outcome(
                attempt, cast(Outcome, reported), order.time, attempt.wanted or attempt.want is None
            )
    elif attempt.outcome is None:
        _find_alive(attempt, reported, order.time, moved)
    elif order.time >= attempt.ended_at + state.settings.grace and (moved or not attempt.alive_after_end):
        attempt.alive_after_end, attempt.missing, attempt.placed_at = True, False, order.time
        if attempt.reopened and attempt.wanted and not attempt.reused:
            # So it was no restore: the scheduler has started new work under an old id.
            attempt.reused = True
            why = "it had ended and was finished, and now runs again; a retry must raise `attempt`, so it is left alone"
            state.report("reused_id", why, **attempt.names())
    return True


def apply_omission(state: JobContext, job: Job, attempt: Attempt) -> bool:
    """Its node's inventory is in hand. Returns whether that proves the attempt is not there."""
    node = state.find_node(attempt.node)
    if attempt.listed_in == state.totals.inventories or node is None or node.inventory is None:
        return False
    counts_from = evidence.omission_counts_from(attempt, state.settings_of(job))
    if counts_from is None or node.inventory.time < counts_from or node.inventory.is_stale(attempt.report):
        return False
    attempt.report = _keeping_order(attempt.report, node.inventory)
    lose(attempt)
    return True


def lose(attempt: Attempt) -> None:
    attempt.missing, attempt.state, attempt.alive_after_end = True, None, False


def record_outcome(attempt: Attempt, outcome: Outcome, time: int, unasked: bool) -> None:
    attempt.outcome, attempt.ended_at = outcome, time
    if unasked and not attempt.kill_sent and attempt.failure is None:
        attempt.failure = "uncounted"


def _find_alive(attempt: Attempt, reported: str, time: int, moved: bool) -> None:
    if attempt.state is None or moved:
        attempt.placed_at = attempt.alive_since = time
    attempt.missing = False
    if reported == "running":
        attempt.state = "running"
        attempt.running_since = time if attempt.running_since is None else attempt.running_since
    elif attempt.state != "running":
        attempt.state, attempt.last_pending = "pending", time


def _is_about_another_copy(state: JobContext, attempt: Attempt, reported: str, node: str | None) -> bool:
    alive, intended = attempt.found == "alive", node == attempt.intended_node
    if reported == "lost":
        # That it is not on one node says nothing of the node where it is.
        return alive or not intended
    if not alive or intended:
        return False
    if node is not None and node not in attempt.duplicates:
        attempt.duplicates = (*attempt.duplicates, node)[-_MAX_REMEMBERED_DUPLICATES:]
        state.table.save(attempt)
        why = f"it is alive on {attempt.node}, but {node} reports it {reported} too"
        state.report("duplicate", why, **attempt.names() | {"node": node})
    return True


def _keeping_order(known: EventOrder | None, inventory: EventOrder) -> EventOrder:
    """An inventory has no `seq` for each attempt, so later statuses are still measured against the last one."""
    if known is None:
        return inventory
    return EventOrder(inventory.time, 0, known.seq, known.at if inventory.at is None else inventory.at)
