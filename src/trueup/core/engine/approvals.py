"""A person's word on single commands. It is kept on each open command, and so ends with it."""

from trueup.core.engine.context import Context
from trueup.core.state import keys
from trueup.core.state.base import OpenCommand, Subject
from trueup.messages.events import Approval
from trueup.messages.text import clipped


def find_command(context: Context, key: str, command_id: str) -> tuple[Subject, OpenCommand] | None:
    """An open command of this job or node that has been sent, or put before a person."""
    row = context.table.first_row(Subject, keys.SENT + keys.name(key), command_id.encode())
    command = next((each for each in row.commands if each.id == command_id), None) if row else None
    return None if row is None or command is None else (row, command)


def apply_approval(context: Context, event: Approval) -> None:
    """A yes counts only for a command that was waiting for one. A no also ends the tries of any other."""
    for command_id in event.commands:
        found = find_command(context, event.key, command_id)
        if found is None or (event.approved and found[1].approval is None):
            context.count_stale("approval")
            continue
        row, command = found
        command.approval = "given" if event.approved else "refused"
        command.decided_by = clipped(event.by) if event.by else "an operator"
        context.enqueue_review(row)
