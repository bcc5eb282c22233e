"""From a row to its view."""

from typing import Final, cast

from trueup.core.inspect.views import (
    CommandView,
    Doubt,
    JobView,
    NodeView,
    PlacementView,
    SightingView,
    SlotView,
    TaskView,
    Verdict,
    View,
    WitnessView,
)
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import OpenCommand, Row, Subject
from trueup.core.state.codec import decode_row
from trueup.core.state.footprints import resources_of
from trueup.core.state.jobs import Job, Placement, Slot
from trueup.core.state.keys import name
from trueup.core.state.nodes import Node, WatchedNode
from trueup.core.state.witnesses import Sighting, Witness
from trueup.messages.fields import NodeState
from trueup.messages.reasons import HOLDS, REASONS

_VIEWED_TAGS: Final = frozenset(
    kind.TAG for kind in (Attempt, Job, Slot, Placement, WatchedNode, Sighting, Witness)
)
_DOUBT_REASONS: Final = frozenset(reason for reason, about in REASONS.items() if about.doubt)


def read_view(key: bytes, value: bytes | None) -> View | None:
    """The view of a stored row. None if it is deleted, or is only the core's bookkeeping."""
    return view_of(decode_row(key, value)) if value is not None and key[:1] in _VIEWED_TAGS else None


def job_key(job: str) -> bytes:
    return Job.TAG + name(job)


def is_job_key(key: bytes) -> bool:
    return key.startswith(Job.TAG)


def node_keys(node: str) -> tuple[bytes, bytes]:
    """Its row in the cluster stage, and its copy in each job stage."""
    return WatchedNode.TAG + name(node), Node.TAG + name(node)


def read_node_state(key: bytes, value: bytes) -> NodeState | None:
    """From either of those rows."""
    return cast(WatchedNode | Node, decode_row(key, value)).state


def view_of(row: Row) -> View | None:
    match row:
        case Attempt():
            commands, doubts, holds = _pending(row)
            return TaskView(
                row.job, row.task, row.node, commands, doubts, holds, row.number, _verdict(row, holds), row.want,
                row.hold, row.found, row.outcome or row.state, row.missing, row.zombie, row.exempt, row.reused,
                row.witnessed, _also_on(row), "unheard_noted" in row.conditions,
            )  # fmt: skip
        case Job():
            definition = row.declared, row.stopped, row.count
            return JobView(
                row.job,
                None,
                None,
                *_pending(row),
                *definition,
                row.active,
                row.attempts,
                row.policy,
                row.set_aside,
                row.unreadable,
            )
        case Slot():
            failures = 0 if row.vacancy is None else row.failures_in_a_row
            return SlotView(row.job, None, None, *_pending(row), row.number, row.done, row.gave_up, failures)
        case Placement():
            return PlacementView(row.job, None, row.node, *_pending(row))
        case Sighting():
            since, held = row.reported or (None, resources_of(row.seen.copies))
            return SightingView(
                row.job, row.task, row.node, *_pending(row), row.attempt, row.seen.task, row.verdict, row.reason,
                row.fault, row.in_question, held, since, row.attempt_is_alive,
                tuple(copy.id for copy in row.seen.copies),
            )  # fmt: skip
        case Witness():
            return WitnessView(
                None,
                None,
                row.node,
                *_pending(row),
                row.state,
                row.system,
                row.obeys,
                row.heard_at,
                row.error,
                row.state == "blind" or "blind_reported" in row.conditions,
            )
        case WatchedNode():
            heard_at = row.heard_at if row.sends_heartbeats else None
            told = row.last_node_event
            declared = told is not None and (told.time >= row.state_since or not row.sends_heartbeats)
            return NodeView(
                None, None, row.node, *_pending(row), row.state, row.state_since, heard_at, row.labels or {},
                declared, row.spoke_while_gone,
            )  # fmt: skip
    return None


def _pending(row: Subject) -> tuple[tuple[CommandView, ...], tuple[Doubt, ...], tuple[str, ...]]:
    if not (row.commands or row.conditions):
        return (), (), ()
    doubts = tuple(
        Doubt(doubt, each.since, each.phase == "confirmed")
        for doubt, each in row.conditions.items()
        if each.phase in ("doubted", "overdue", "confirmed")
    )
    holds = tuple(condition for condition in row.conditions if condition in HOLDS)
    overdue = any(each.phase == "overdue" for each in row.conditions.values())
    return tuple(map(_command, row.commands)), doubts, holds + ("no_sync",) * overdue


def _command(command: OpenCommand) -> CommandView:
    held_by = None if command.tries_ended else command.held_by
    return CommandView(
        command.id, command.action, command.reason, "stuck" if command.tries_ended else "held" if held_by else "open",
        held_by, command.since, command.tries, command.first_try, command.last_try, command.approval,
        command.decided_by,
    )  # fmt: skip


def _also_on(attempt: Attempt) -> tuple[str, ...]:
    return attempt.also_on and tuple(node for node in attempt.also_on if node != attempt.node)


def _verdict(attempt: Attempt, holds: tuple[str, ...]) -> Verdict:
    verdict = _against_its_record(attempt, holds)
    if verdict == "agreed" and _also_on(attempt):
        return "duplicate"
    return "stranded" if "not_fenced" in holds and verdict in ("agreed", "waiting", "closing") else verdict


def _against_its_record(attempt: Attempt, holds: tuple[str, ...]) -> Verdict:
    if attempt.found == "alive" or attempt.zombie:
        if attempt.left_alone:
            return "exempt"
        if attempt.want is None and not (attempt.zombie or attempt.surplus):
            return "unknown"
        return "agreed" if attempt.wanted and not _is_being_removed(attempt) else "unwanted"
    if attempt.wanted and attempt.found != "unseen":
        return "missing"
    if attempt.wanted:
        return "closing" if _is_being_removed(attempt) else "waiting"
    unsettled = attempt.want not in (None, "finished") or attempt.contribution.may_be_running
    return "closing" if unsettled or attempt.commands or holds else "over"


def _is_being_removed(attempt: Attempt) -> bool:
    """The rules have called for that, or wait for a sync to. Such a doubt is named after its reason."""
    if not (attempt.commands or attempt.conditions):
        return False
    return any(command.action in ("kill", "cancel") for command in attempt.commands) or any(
        condition.removesuffix("_noticed") in _DOUBT_REASONS for condition in attempt.conditions
    )
