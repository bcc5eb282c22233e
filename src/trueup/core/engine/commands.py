"""From a decision to a command: patience, holds, tries and answers."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Final

from trueup.core.engine import approvals, budget, gates
from trueup.core.engine.context import Context
from trueup.core.engine.review import Decision, Held, Review
from trueup.core.rules import controls, holds
from trueup.core.settings import doubled
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import OpenCommand, Subject
from trueup.messages.events import Ack
from trueup.messages.outputs import Cause, Command
from trueup.messages.text import clipped
from trueup.messages.times import format_duration

_NEVER: Final = 2**63


def update_commands(review: Review, decisions: Iterable[Decision]) -> None:
    """End a review: keep one command open for each decision, and close all others."""
    row, commands = review.row, []
    for decision in decisions:
        command = next((command for command in row.commands if command.action == decision.action), None)
        if command is None:
            command = OpenCommand(decision.action, decision.reason, "", review.log_time, 0)
            _begin(review.context, row, command)
        elif _has_outgrown_approval(command, decision) or (
            command.reason != decision.reason and _is_another_command(review, command)
        ):
            command = OpenCommand(decision.action, decision.reason, "", command.since, 0)
            _begin(review.context, row, command)
        if command.reason != decision.reason and command.approval == "given":
            command.approval = command.decided_by = None
        command.reason = decision.reason
        _send_if_due(review, command, decision)
        commands.append(command)
    row.commands = tuple(commands)
    review.finish()


def answer(context: Context, ack: Ack) -> tuple[Subject, OpenCommand] | None:
    """Apply an ack to its open command. Returns that, unless the ack changes nothing."""
    row, command = approvals.find_command(context, ack.key, ack.command) or (None, None)
    if row is not None and command is not None and ack.signed_with and not _is_for(ack.node, row, command):
        why = f"{ack.node} answers the {command.action}, which is not for it, so that changes nothing"
        names = row.names() | {"node": ack.node, "command": command.id}
        context.report_once(f"ack {command.id} {ack.node}", "not_its_work", why, **names)
        return None
    if row is None or command is None or not command.tries or ack.result == "done" or command.tries_ended:
        return None
    if ack.result == "refused":
        command.tries_ended, command.failed_at = True, context.log_time
        why = f"the {command.action} was refused: {clipped(ack.message or 'no reason was given')}"
        context.report(
            "refused", why, action=command.action, reason=command.reason, command=command.id, **row.names()
        )
    elif command.failed_at is None:
        command.failed_at = context.log_time
    context.enqueue_review(row)
    return row, command


def restart_expired(context: Context, row: Subject) -> None:
    """At a start: tries that were made while catching up reached nobody."""
    for command in row.commands:
        if command.tries and command.last_try + context.settings.max_retry <= context.log_time:
            _begin(context, row, command)
            context.enqueue_review(row)


def _is_for(node: str | None, row: Subject, command: OpenCommand) -> bool:
    others = row.footprint.nodes if isinstance(row, Attempt) and row.footprint else ()
    is_its_node = node == row.names().get("node") or node in others
    return is_its_node and command.action in ("kill", "release", "probe")


def _has_outgrown_approval(command: OpenCommand, decision: Decision) -> bool:
    return command.approval in ("awaited", "given") and not set(decision.copies) <= set(command.shown_copies)


def _is_another_command(review: Review, command: OpenCommand) -> bool:
    """Obeying a kill twice does no harm. Any other command may be on its way, unless it is known to have failed."""
    # A person who was shown it under its old reason has not seen this one.
    only_shown = command.approval is not None and not command.tries
    return review.context.rules.new_reason_new_command and (
        command.action == "kill" or command.failed_at is not None or only_shown
    )


def _begin(context: Context, row: Subject, command: OpenCommand) -> None:
    progress = context.progress
    progress.commands_begun += 1
    # With the time in it, an id is not used again even if the topics are deleted and made anew.
    place = (
        f"{context.topic} {context.partition} {progress.offset} {progress.commands_begun} {context.log_time}"
    )
    command.id = blake2b(f"{place} {command.action} ".encode() + row.key(), digest_size=8).hexdigest()
    command.offset, command.tries, command.tries_ended, command.failed_at = progress.offset, 0, False, None
    if command.approval == "given":
        command.approval = command.decided_by = None


def _send_if_due(review: Review, command: OpenCommand, decision: Decision) -> None:
    context, settings = review.context, review.settings
    if command.failed_at is not None and review.reached(command.failed_at + settings.start_over):
        _begin(context, review.row, command)
    held = None
    if command.tries or review.reached(command.since + settings.patience):
        held = holds.hold(review, decision, command) or _try(review, command, decision)
    by = held[0] if held else None
    if by not in ("kill_budget", "disruption_budget"):
        command.queue_place, command.in_job_queue = None, False
    if by in holds.SEEN_BY_RECEIVERS and command.tries:
        # A receiver that saw the change has skipped the last try.
        command.resend = context.rules.resend_after_pause
    is_before_a_person = by in holds.LIFTED_BY_APPROVAL and context.rules.approvals
    is_new_to_them = is_before_a_person and command.approval is None
    if is_new_to_them:
        command.approval, command.shown_copies = "awaited", decision.copies
    if held is not None and (is_new_to_them or by not in (command.held_by, "catching_up")):
        shown_as = command.id if is_before_a_person else None
        review.report_held(held[0], f"{decision.why}; {held[1]}", decision, shown_as)
    command.held_by = by


def _try(review: Review, command: OpenCommand, decision: Decision) -> Held | None:
    """Returns the hold, if a try is due and a gate or a budget stands in its way."""
    context, settings = review.context, review.settings
    if command.tries_ended or (
        command.tries and not command.resend and not review.reached(_next_try(review, command))
    ):
        return None
    if gates.is_behind(context):
        return _wait_to_catch_up(context, command)
    if command.tries >= settings.max_tries and not command.resend:
        _give_up(review, command, decision)
        return None
    limits = [] if command.tries else holds.limits(review, decision)
    if limits and (held := budget.spend(context, review.row, command, limits)):
        return held
    _send(review, command, decision)
    review.reached(_next_try(review, command))
    return None


def _wait_to_catch_up(context: Context, command: OpenCommand) -> Held:
    """One finding serves for all, and a command that waits for a budget keeps its place."""
    if command.queue_place is not None:
        return "disruption_budget" if command.in_job_queue else "kill_budget", "it waits for its turn"
    why = f"{context.topic}-{context.partition} is behind, and sends nothing until it has read what the log held"
    if context.gates is not None and not context.gates.behind_reported:
        context.gates.behind_reported = True
        context.table.save(context.gates)
        context.report("held", why, by="catching_up")
    return "catching_up", why


def _next_try(review: Review, command: OpenCommand) -> int:
    return command.last_try + doubled(review.settings.retry, command.tries - 1, review.settings.max_retry)


def _give_up(review: Review, command: OpenCommand, decision: Decision) -> None:
    command.tries_ended = True
    command.failed_at = review.log_time if command.failed_at is None else command.failed_at
    again = command.failed_at + review.settings.start_over
    review.reached(again)
    wait = format_duration(again - review.log_time)
    why = f"{decision.why}; {command.tries} tries changed nothing, and it starts over in {wait}"
    names = review.row.names()
    review.context.report(
        "stuck", why, action=command.action, reason=command.reason, command=command.id, **names
    )


def _send(review: Review, command: OpenCommand, decision: Decision) -> None:
    context, log_time = review.context, review.log_time
    command.first_try = command.first_try if command.tries else log_time
    command.tries, command.last_try, command.resend = command.tries + 1, log_time, False
    force = decision.action == "kill" and log_time - command.first_try >= review.settings.force_after
    # No receiver needs to know of a scheduled pause, if each try has expired by then.
    expires = min(log_time + review.settings.max_retry, controls.next_pause(review, decision) or _NEVER)
    sent = Command(
        id=command.id,
        action=decision.action,
        reason=decision.reason,
        force=force or None,
        approved_by=command.decided_by,
        try_=command.tries,
        time=context.to_datetime(log_time),
        expires=context.to_datetime(expires),
        why=decision.why,
        cause=Cause(partition=context.partition, offset=command.offset),
        **review.row.names() | decision.extras(),
    )
    context.effects.commands.append(sent)
