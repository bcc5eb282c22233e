"""Whether a withheld command would go if trueup were enforcing."""

from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import Decision
from trueup.core.engine.stage import Stage
from trueup.core.rules import holds
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import Subject
from trueup.core.state.witnesses import Sighting
from trueup.messages.reasons import REASONS

WATCHING_HOLDS = frozenset({"shadow", "level"})
"""They only say that trueup is not yet trusted with the command, and they hide any other hold."""


def hold_if_enforcing(stage: Stage, key: bytes, command_id: str) -> str | None:
    """The hold that such a hold hides, if any. A budget does not count, since it only delays."""
    context = stage.context
    row = context.table.get(Subject, key)
    assert row is not None
    command = next(each for each in row.commands if each.id == command_id)
    name = row.names().get("job")
    if context.pause_of(name) is not None:
        return "pause"
    if name is None or not isinstance(context, JobContext):
        return None
    job = context.job(name)
    if command.action == "kill" and context.settings_of(job).protect:
        return "protect"
    if isinstance(row, Sighting):
        return row.doubted_by
    attempt = row if isinstance(row, Attempt) else None
    group = context.find_group(group_name) if (group_name := getattr(row, "group", None)) else None
    decision = Decision(command.action, next(each for each in REASONS if each == command.reason), "")
    held = holds.if_in_doubt(context, decision, job, attempt, group).hold
    # The want of an approval does not count: like a budget, it only delays.
    return "rejected" if command.approval == "refused" else held[0] if held else None
