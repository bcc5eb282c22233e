"""The rules, events and rows in words that need no manual."""

from typing import cast

import orjson

from trueup.audit.explain import witnessing
from trueup.audit.scope import stamp
from trueup.core.inspect import JobView, PlacementView, SightingView, SlotView, TaskView, View, WitnessView
from trueup.messages import (
    Ack,
    Approval,
    Enforce,
    Finding,
    Group,
    Intent,
    NoticeEvent,
    Pause,
    Policy,
    Reset,
    Status,
    events,
)
from trueup.messages.internal import (
    AnyEvent,
    DamagedGroup,
    DamagedIntent,
    DamagedJob,
    Gate,
    NodeReport,
    Relayed,
    SettledSync,
    Upgrade,
)
from trueup.messages.reasons import FINDINGS, HOLDS, REASONS, ReasonInfo
from trueup.messages.settings import SETTINGS, Settings
from trueup.messages.text import clipped
from trueup.messages.times import format_duration, to_millis

_DOUBTS = {
    "unknown_task": "it is alive, but the scheduler has no record of it",
    "not_assigned": "it is alive, but the scheduler has it only queued",
    "surplus": "its job seems not to need it for its count",
    "not_in_group": "its group seems no longer to want it there",
    "orphan": "a witness sees it, but the scheduler does not want it there",
    "extra_copy": "a witness sees a copy that the scheduler may not own",
    "no_predecessor": "the task that it waits for seems never to have run",
    "stopping_and_ended": "it has ended, but the scheduler still has it stopping",
    "completed": "it has completed, but the scheduler still wants it",
    "assigned_on_hold": "it is on hold and not alive, but still assigned",
    "running_on_hold": "it is on hold and over, but the scheduler has it running",
    "died_before_running": "it is over, but the scheduler still expects it to start",
    "died_running": "it is over, but the scheduler has it running",
}


_UNKNOWN_REASON = ReasonInfo("This trueup does not know that reason.")


def about(reason: str) -> ReasonInfo:
    return cast(dict[str, ReasonInfo], REASONS).get(reason, _UNKNOWN_REASON)


def held_by(hold: str) -> str:
    return f"held by {hold}" + (f": {HOLDS[hold]}" if hold in HOLDS else "")


def advice_on(finding: Finding) -> str:
    """What to do about it, if the table of findings says."""
    advice = cast(dict[str, str], FINDINGS).get(finding.kind, "").partition("; ")[2]
    return f" ({advice})" if advice else ""


def closing_of(gate: Gate) -> str:
    if gate.control is None:
        return "The worker finds that the shard is behind, and holds its commands until it has caught up"
    what = (
        f"a {gate.control.type} that is still on its way (offset {gate.control_offset} of the cluster topic)"
    )
    return f"The worker finds {what}, and holds what that covers: {tell(gate.control, None, None)}"


def settings_named(names: list[str], settings: Settings) -> dict[str, str]:
    return {name: _setting(name, getattr(settings, name)) for name in names}


def node_state(state: str | None) -> str:
    return "silent (unknown)" if state == "unknown" else str(state)


def doubt_of(name: str) -> str:
    return _DOUBTS.get(name, name.replace("_", " "))


def name_of(view: View) -> str:
    if isinstance(view, TaskView):
        return task_name(view.task, view.attempt)
    if isinstance(view, SightingView):
        return f"{view.task} on {view.node}"
    if isinstance(view, WitnessView):
        return f"the witness on {view.node}"
    if isinstance(view, SlotView):
        return f"slot {view.slot}"
    if isinstance(view, PlacementView):
        return f"the place on {view.node}"
    return "the job" if isinstance(view, JobView) else str(view.node)


def task_name(task: str, attempt: int | None) -> str:
    return f"{task} (attempt {attempt})" if attempt else task


def known_of(attempt: TaskView) -> str:
    on_node = f" on {attempt.node}" if attempt.node else ""
    if attempt.found == "alive":
        found = f"is {attempt.state or 'seen by the witness'}{on_node}"
        found += f", and also on {', '.join(attempt.also_on)}" if attempt.also_on else ""
    elif attempt.witnessed == "ghost":
        found = f"is a ghost: no witness sees any of it{on_node}"
    elif attempt.found == "ended":
        found = f"has ended {attempt.state}" + (f", yet is reported alive{on_node}" if attempt.zombie else "")
    elif attempt.found == "lost":
        found = f"was not found{on_node}" if attempt.omitted else f"is lost with its node {attempt.node}"
    else:
        found = "has not been reported by any executor"
    if attempt.unreadable:
        record = "the scheduler's record of it cannot be understood"
    elif attempt.want is None:
        record = "the scheduler has no record of it"
    else:
        record = f"the scheduler has it {attempt.want}" + (" and on hold" if attempt.on_hold else "")
    return f"{name_of(attempt)} {found}; {record}"


def tell(event: AnyEvent, job: str | None, task: str | None) -> str:
    """An event, as it bears on that task, and who is proved to have said it."""
    signature = getattr(event, "signed_with", None)
    signer = f" [signed by {getattr(event, 'node', '')}, key {signature.key}]" if signature else ""
    return _told(event, job, task) + signer


def _told(event: AnyEvent, job: str | None, task: str | None) -> str:
    if told := witnessing.tell(event):
        return told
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
            policy = event.policy and event.policy.written()
            details = _details(kind=event.kind, count=event.count, surge=event.surge or None)
            return f"The scheduler {verb} the job" + (
                "" if event.deleted else details + _policy(policy or {}, ", with")
            )
        case Ack():
            return f"Command {event.command} is answered: {answer(event)}"
        case events.Node():
            state = f"declares {event.node} {event.state}" if event.state else f"describes {event.node}"
            return f"A node event {state}" + _details(labels=event.labels or None)
        case NodeReport():
            return _node_report(event, job, task)
        case SettledSync():
            if event.epoch is None:
                return "A tick serves as a sync, since require_sync is off"
            contested = f". But {event.contested}" if event.contested else ""
            return f"The scheduler syncs: all that it has decided is in the log{contested}"
        case Group():
            what = (
                "is deleted"
                if event.deleted
                else f"runs {event.job} where {', '.join(event.selector) or 'nothing'}"
            )
            return f"Group {event.group} {what}"
        case Policy():
            lead = (
                f"{event.by} changes the policy{_quoted(event.why)} to" if event.by else "The policy becomes"
            )
            return lead + (_policy(event.written(), "") or " the defaults")
        case Enforce():
            jobs = "all jobs" if event.jobs == "*" else event.jobs
            return (
                f"{event.by or 'An operator'} sets the level of {jobs} to {event.level}{_quoted(event.why)}"
            )
        case Approval():
            what = event.commands[0] if len(event.commands) == 1 else f"{len(event.commands):,} commands"
            verb = "approves" if event.approved else "rejects"
            return f"{event.by or 'An operator'} {verb} {what}{_quoted(event.why)}"
        case Pause():
            jobs = "all jobs" if event.jobs == "*" else event.jobs
            jobs += f" from {stamp(to_millis(event.begins))}" if event.begins else ""
            jobs += f" for {format_duration(round(event.lasts * 1000))}" if event.lasts else ""
            jobs += ", and calls off their scheduled pauses" if event.scheduled else ""
            return f"{event.by or 'An operator'} {'pauses' if event.paused else 'resumes'} {jobs}{_quoted(event.why)}"
        case DamagedJob() | DamagedGroup():
            what = "the job" if isinstance(event, DamagedJob) else f"group {event.group}"
            return f"The scheduler sends an unreadable definition of {what} ({event.cause})"
        case Reset():
            what = f"takes {event.job} up again" if event.job else f"resets the epoch to {event.epoch}"
            return f"{event.by or 'An operator'} {what}{_quoted(event.why)}"
        case NoticeEvent():
            return f"A bridge {'withdraws' if event.cleared else 'gives'} the notice {event.kind}"
        case events.NodeKey():
            return (
                f"{event.by or 'An operator'} {'revokes' if event.revoked else 'adds'} a key of {event.node}"
            )
        case Relayed():
            return "The worker has relayed what the nodes had signed up to now"
        case Upgrade():
            return f"The shard switches to version {event.rules} of the rules, and reviews all that it knows"
        case Gate():
            return "The shard has read all that the log held when its worker found it behind"
    if event.type == "start":
        return "A worker takes the partition over"
    return f"{event.key} sends its {event.type}" if event.key != event.type else f"A {event.type} arrives"


def answer(ack: Ack) -> str:
    return ack.result + _quoted(ack.message)


def _node_report(event: NodeReport, job: str | None, task: str | None) -> str:
    if event.tasks is None:
        return f"Node {event.node} is {node_state(event.state)}" + _details(labels=event.labels or None)
    listed = [entry for entry in event.tasks if entry.job == job and task in (None, entry.task)]
    names = ", ".join(f"{task_name(entry.task, entry.attempt)} {entry.state}" for entry in listed[:5])
    has = names + (", …" if len(listed) > 5 else "") if listed else f"no {task or 'task of this job'}"
    return f"{event.node} lists what it runs: {has}"


def _policy(given: dict[str, object], lead: str) -> str:
    shown = ", ".join(f"{name}={_setting(name, value)}" for name, value in given.items())
    return f"{lead} {clipped(shown, 400)}" if given else ""


def _setting(name: str, value: object) -> str:
    if name in SETTINGS and SETTINGS[name].is_duration and isinstance(value, int | float):
        # A policy has seconds, and the settings in force have whole milliseconds.
        return format_duration(value if isinstance(value, int) else round(value * 1000))
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _details(**fields: object) -> str:
    shown = ", ".join(f"{name} {clipped(str(value))}" for name, value in fields.items() if value is not None)
    return f" ({shown})" if shown else ""


def _quoted(message: str | None) -> str:
    return f' ("{clipped(message)}")' if message else ""
