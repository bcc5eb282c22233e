"""Whether a withheld command would go if trueup were enforcing."""

from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import Decision
from trueup.core.engine.stage import Stage
from trueup.core.rules import controls, holds
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import OpenCommand, Subject
from trueup.core.state.jobs import Job
from trueup.core.state.witnesses import Sighting
from trueup.messages.reasons import REASONS

WATCHING_HOLDS = frozenset({"shadow", "level"})
"""They only say that trueup is not yet trusted with the command, and they hide any other hold."""


def hold_if_enforcing(stage: Stage, key: bytes, command_id: str) -> str | None:
    """The hold that such a hold hides, if any. A budget or the want of an approval does not count: it only delays."""
    context = stage.context
    row = context.table.get(Subject, key)
    assert row is not None
    command = next(each for each in row.commands if each.id == command_id)
    name = row.names().get("job")
    possible = controls.possible_jobs(context, row.job_prefix if isinstance(row, Sighting) else None).values()
    if any(context.pause_of(each) for each in (name, *possible)):
        return "pause"
    if name is None or not isinstance(context, JobContext):
        return None
    job = context.job(name)
    settings = [
        context.settings_of(job),
        *(context.settings_under(context.controls.policy, e) for e in possible),
    ]
    if command.action == "kill" and any(each.protect for each in settings):
        return "protect"
    if command.approval == "refused":
        return "rejected"
    doubt = row.doubted_by if isinstance(row, Sighting) else _doubt(context, job, row, command)
    return None if command.approval == "given" and doubt in holds.LIFTED_BY_APPROVAL else doubt


def _doubt(context: JobContext, job: Job, row: Subject, command: OpenCommand) -> str | None:
    attempt = row if isinstance(row, Attempt) else None
    group = context.find_group(group_name) if (group_name := getattr(row, "group", None)) else None
    decision = Decision(command.action, next(each for each in REASONS if each == command.reason), "")
    held = holds.if_in_doubt(context, decision, job, attempt, group).hold
    return held[0] if held else None
