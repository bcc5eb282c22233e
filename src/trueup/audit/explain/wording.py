"""The rules, events and rows in words that need no manual."""

import orjson

from trueup.core.settings import DURATIONS, Settings
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import Subject
from trueup.core.state.jobs import Job, Placement, Slot
from trueup.messages import Ack, Command, Group, Intent, Pause, Policy, Status, events
from trueup.messages.fields import Hold, Reason
from trueup.messages.internal import AnyEvent, DamagedIntent, NodeReport, SettledSync
from trueup.messages.text import clipped
from trueup.messages.times import format_duration

_CONFIRMED = (
    "It waits for a sync at least `grace` after it noticed, in case the scheduler's record is only late."
)
_REFILL = ("backoff", "max_backoff", "max_attempts", "at_most_one")

# For each reason, its rule and the settings that the rule reads.
_RULES: dict[Reason, tuple[str, tuple[str, ...]]] = {
    "zombie": ("A task that is reported alive `grace` or more after it ended is killed.", ("grace",)),
    "not_wanted": (
        "A live task is killed when the scheduler has it stopping or on hold, or has had it finished for `exit_grace`.",
        ("exit_grace",),
    ),
    "job_stopped": (
        "When a job is stopped, its live tasks are killed and its other records are cancelled.",
        (),
    ),
    "not_assigned": (
        f"trueup kills a live task that the scheduler still has queued. {_CONFIRMED}",
        ("grace",),
    ),
    "unknown_task": (
        "trueup kills a live task that the scheduler has no record of, unless `unknown` is adopt and the job is "
        f"short of its count: then it has the scheduler adopt it. {_CONFIRMED}",
        ("grace", "unknown", "mass_unknown", "mass_unknown_share"),
    ),
    "start_timeout": (
        "A task that is still reported pending after `start_timeout` is killed.",
        ("start_timeout",),
    ),
    "lost": (
        "A task is lost when its node is down, or has looked for it and not found it. Its record is then closed; or "
        "its work is run again, if it had not started, its job keeps a count, or `rerun` is set.",
        ("grace", "heartbeat_timeout", "lost_after", "rerun", *_REFILL),
    ),
    "exited": (
        "A task has ended and the scheduler's record does not say so. The record is closed; or unfinished work is "
        "run again, if it had not started, its job keeps a count, or `rerun` is set.",
        ("grace", "rerun", *_REFILL),
    ),
    "on_hold": (
        f"trueup takes back a task that was put on hold before it came alive. {_CONFIRMED}",
        ("grace",),
    ),
    "gave_up": (
        "Work that has had `max_attempts` attempts is cancelled, not run again.",
        ("grace", "max_attempts"),
    ),
    "unseen": (
        "When a task that should have started is not reported running for `grace`, trueup asks.",
        ("grace",),
    ),
    "inventory": (
        "A node is asked what it runs when it is new, when it comes back, and every `inventory_every`.",
        ("inventory_every",),
    ),
    "predecessor_ended": (
        "A task that waits for another is let go once that one is over.",
        ("grace", "at_most_one"),
    ),
    "draining": ("In a job with a count, a task on a draining node is run again elsewhere.", _REFILL),
    "missing": (
        "A job with fewer tasks than its count gets one for each empty slot, at the next sync.",
        _REFILL,
    ),
    "surplus": (
        "trueup removes the tasks that a job has beyond its count and surge, first those that are not running, "
        f"and those that have been replaced. {_CONFIRMED}",
        ("grace", "at_most_one"),
    ),
    "group": (
        "Every node that is up and matches a group gets one task of the group's job, at the next sync.",
        (),
    ),
    "not_in_group": (
        f"trueup removes a task whose group no longer wants it on its node. {_CONFIRMED}",
        ("grace",),
    ),
    "unused": (
        "A job is deleted when, for `job_retention`, it has had no change, no task and no group.",
        ("job_retention",),
    ),
}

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

HOLDS: dict[Hold, str] = {
    "shadow": "shadow mode is on, in which trueup only reports; a policy without it lets the command go",
    "pause": "an operator has paused trueup; lifting the pause lets the command go",
    "protect": "the job is protected from every kill; a policy without `protect` lets the kill go",
    "kill_budget": "`max_kills_per_minute` is used up; the kill goes when its turn comes",
    "mass_unknown": "so many tasks are unknown that the scheduler's records are the likelier fault; "
    "the kill goes once fewer are, or `mass_unknown` is raised",
    "mass_silence": "so many nodes are silent that the feed is the likelier fault, so none is taken to be down",
    "not_fenced": "its node is down but not proved off, and `at_most_one` forbids a second copy; "
    "a node event saying gone frees the work",
    "no_sync": "the scheduler has stopped sending syncs",
}


def rule_of(reason: Reason) -> str:
    return _RULES[reason][0]


def settings_behind(command: Command, settings: Settings) -> dict[str, str]:
    names = [*_RULES[command.reason][1], "patience", "retry", "max_tries"]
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
