"""The rules, events and rows in words that need no manual."""

from typing import cast

import orjson

from trueup.core.settings import DURATIONS, Settings
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import Subject
from trueup.core.state.jobs import Job, Placement, Slot
from trueup.messages import Ack, Command, Group, Intent, Pause, Policy, Status, events
from trueup.messages.internal import AnyEvent, DamagedIntent, NodeReport, SettledSync
from trueup.messages.reasons import HOLDS as HOLDS
from trueup.messages.reasons import REASONS, Reason
from trueup.messages.text import clipped
from trueup.messages.times import format_duration

_DOUBTS = {
    "unknown_task": "it is alive, but the scheduler has no record of it",
    "not_assigned": "it is alive, but the scheduler has it only queued",
    "surplus": "its job seems not to need it for its count",
    "not_in_group": "its group seems no longer to want it there",
    "no_predecessor": "the task that it waits for seems never to have run",
    "stopping_and_ended": "it has ended, but the scheduler still has it stopping",
    "completed": "it has completed, but the scheduler still wants it",
    "assigned_on_hold": "it is on hold and not alive, but still assigned",
    "running_on_hold": "it is on hold and over, but the scheduler has it running",
    "died_before_running": "it is over, but the scheduler still expects it to start",
    "died_running": "it is over, but the scheduler has it running",
}


def rule_of(reason: str) -> str:
    return REASONS[cast(Reason, reason)].wording


def settings_behind(command: Command, settings: Settings) -> dict[str, str]:
    names = [*REASONS[cast(Reason, command.reason)].settings, "patience", "retry", "max_tries"]
    names += ["force_after", "max_kills_per_minute"] if command.action == "kill" else []
    return {name: _setting(name, getattr(settings, name)) for name in names}


def doubt_of(name: str) -> str:
    return _DOUBTS.get(name, name.replace("_", " "))


def name_of(row: Subject) -> str:
    if isinstance(row, Attempt):
        return task_name(row.task, row.number)
    if isinstance(row, Slot):
        return f"slot {row.number}"
    if isinstance(row, Placement):
        return f"the place on {row.node}"
    return "the job" if isinstance(row, Job) else str(row.names().get("node"))


def task_name(task: str, attempt: int | None) -> str:
    return f"{task} (attempt {attempt})" if attempt else task


def known_of(attempt: Attempt) -> str:
    on_node = f" on {attempt.node}" if attempt.node else ""
    if attempt.found == "alive":
        found = f"is {attempt.state}{on_node}"
    elif attempt.found == "ended":
        found = f"has ended {attempt.outcome}" + (
            f", yet is reported alive{on_node}" if attempt.zombie else ""
        )
    elif attempt.found == "lost":
        found = f"was not found{on_node}" if attempt.missing else f"is lost with its node {attempt.node}"
    else:
        found = "has not been reported by any executor"
    if attempt.exempt:
        record = "the scheduler's record of it cannot be understood"
    elif attempt.want is None:
        record = "the scheduler has no record of it"
    else:
        record = f"the scheduler has it {attempt.want}" + (" and on hold" if attempt.hold else "")
    return f"{name_of(attempt)} {found}; {record}"


def tell(event: AnyEvent, job: str | None, task: str | None) -> str:
    """An event, as it bears on that task."""
    match event:
        case Intent():
            details = _details(node=event.node, slot=event.slot, after=event.after, outcome=event.outcome)
            state = event.want + (" and on hold" if event.hold else "")
            return f"The scheduler records {task_name(event.task, event.attempt)} as {state}{details}"
        case DamagedIntent():
            return f"The scheduler sends an unreadable record of {event.task} ({event.cause})"
        case Status():
            who = event.node or "An executor"
            return (
                f"{who} reports {task_name(event.task, event.attempt)} {event.state}{_quoted(event.message)}"
            )
        case events.Job():
            verb = "deletes" if event.deleted else "stops" if event.stopped else "defines"
            policy = event.policy and event.policy.model_dump(exclude_none=True)
            details = _details(kind=event.kind, count=event.count, surge=event.surge or None)
            return f"The scheduler {verb} the job" + (
                "" if event.deleted else details + _policy(policy or {}, ", with")
            )
        case Ack():
            return f"Command {event.command} is answered: {answer(event)}"
        case NodeReport():
            return _node_report(event, job, task)
        case SettledSync():
            if event.epoch is None:
                return "A tick serves as a sync, since require_sync is off"
            return "The scheduler syncs: all that it has decided is in the log"
        case Group():
            what = (
                "is deleted"
                if event.deleted
                else f"runs {event.job} where {', '.join(event.selector) or 'nothing'}"
            )
            return f"Group {event.group} {what}"
        case Policy():
            given = event.model_dump(exclude_none=True, exclude={"type", "time", "seq", "at"})
            return "The policy becomes" + (_policy(given, "") or " the defaults")
        case Pause():
            jobs = "all jobs" if event.jobs == "*" else event.jobs
            return f"{event.by or 'An operator'} {'pauses' if event.paused else 'resumes'} {jobs}{_quoted(event.why)}"
    if event.type == "start":
        return "A worker takes the partition over"
    return f"{event.key} sends its {event.type}" if event.key != event.type else f"A {event.type} arrives"


def answer(ack: Ack) -> str:
    return ack.result + _quoted(ack.message)


def _node_report(event: NodeReport, job: str | None, task: str | None) -> str:
    if event.tasks is None:
        state = "silent (unknown)" if event.state == "unknown" else event.state
        return f"Node {event.node} is {state}" + _details(labels=event.labels or None)
    listed = [entry for entry in event.tasks if entry.job == job and task in (None, entry.task)]
    names = ", ".join(f"{task_name(entry.task, entry.attempt)} {entry.state}" for entry in listed[:5])
    has = names + (", …" if len(listed) > 5 else "") if listed else f"no {task or 'task of this job'}"
    return f"{event.node} lists what it runs: {has}"


def _policy(given: dict[str, object], lead: str) -> str:
    shown = (
        f"{name}={_setting(name, round(value * 1000) if name in DURATIONS and isinstance(value, float) else value)}"
        for name, value in given.items()
    )
    return f"{lead} {clipped(', '.join(shown), 400)}" if given else ""


def _setting(name: str, value: object) -> str:
    if name in DURATIONS and isinstance(value, int):
        return format_duration(value)
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _details(**fields: object) -> str:
    shown = ", ".join(f"{name} {clipped(str(value))}" for name, value in fields.items() if value is not None)
    return f" ({shown})" if shown else ""


def _quoted(message: str | None) -> str:
    return f' ("{clipped(message)}")' if message else ""
