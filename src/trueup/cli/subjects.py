"""One job, task or node, and lists of tasks, as text for a terminal."""

from typing import Any

from trueup.audit.explain.wording import held_by
from trueup.cli.operating import say, say_rows
from trueup.cli.tones import Tone
from trueup.core.inspect import DRIFTS

Json = dict[str, Any]

_JOB_FLAGS = {"stopped": "stopped", "set_aside": "set aside", "unreadable": "its definition is unreadable"}


def say_subject(status: Json) -> None:
    if status["type"] == "node_status":
        _say_node(status)
    else:
        _say_job(status)
    _say_pending(status)
    if status["type"] == "task_status":
        for row in status["rows"]:
            say()
            say(f"{row['verdict'].capitalize():<11}{row['known']}", _tone(row["verdict"]))
            _say_pending(row)
    elif status["rows"]:
        say()
        say_rows([task_row(each, "task") for each in status["rows"]])
    if status["more"]:
        say(f"and {status['more']:,} more; raise --limit to see them")


def task_row(row: Json, heading: str) -> Json:
    doing = [_command(each) for each in row["commands"]] + [f"held by {each}" for each in row["holds"]]
    return {
        heading: row["name"],
        "job": row["job"],
        "node": " ".join(filter(None, (row["node"], *row["also_on"]))) or None,
        "is": row["verdict"],
        "record": row["want"],
        "reported": row["state"],
        "trueup": "; ".join(doing) or ("waits for a sync" if row["doubts"] else None),
    }


def counts(found: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in found.items() if count)


def when(exact: str) -> str:
    return f"{exact[:19].replace('T', ' ')}Z"


def _say_node(status: Json) -> None:
    state = f"{status['state']} since {when(status['since'])}" if status["state"] else "named only by tasks"
    say(f"Node       {status['node']}, {state}", None if status["state"] in ("up", "draining") else "warning")
    say(f"Why        {status['why']}")
    say(f"Heartbeat  {when(status['heard']) if status['heard'] else 'it sends none'}")
    if witness := status["witness"]:
        say(f"Witness    {witness['state']}, last heard {when(witness['heard'])}")
    if status["labels"]:
        say("Labels     " + ", ".join(f"{name}={value}" for name, value in status["labels"].items()))
    say(f"Tasks      {counts(status['verdicts']) or 'none'}")


def _say_job(status: Json) -> None:
    facts = [status["job"], *["not defined"] * (not status["declared"])]
    facts += [] if status["count"] is None else [f"with a count of {status['count']:,}"]
    say("Job        " + ", ".join(facts + [words for flag, words in _JOB_FLAGS.items() if status[flag]]))
    if pause := status["pause"]:
        why = f": {pause['why']}" if pause["why"] else ""
        say(f"Paused     as {pause['jobs']}, by {pause['by'] or 'an operator'}{why}", "warning")
    if status["type"] == "job_status":
        say_tasks(status["tasks"])


def say_tasks(tasks: dict[str, int]) -> None:
    drifted = {name: tasks[name] for name in DRIFTS}
    apart = counts({"waiting": tasks["waiting"]} | drifted)
    line = f"Tasks      {tasks['wanted']:,} wanted, {tasks['found']:,} found" + (
        f": {apart}" if apart else ""
    )
    say(line, "warning" if any(drifted.values()) else None)


def _say_pending(subject: Json) -> None:
    for each in subject["commands"]:
        say(f"Command    {_command(each)}, since {when(each['since'])} [{each['id']}]")
    for doubt in subject["doubts"]:
        say(f"Doubt      {doubt}; trueup waits for a sync")
    holds = [each["held_by"] for each in subject["commands"] if each["held_by"]] + subject["holds"]
    for hold in dict.fromkeys(holds):
        say(f"Hold       {held_by(hold).removeprefix('held by ')}", "warning")


def _command(command: Json) -> str:
    how = f"try {command['tries']}" if command["tries"] else "waiting"
    how = {"held": f"held by {command['held_by']}", "stuck": "stuck"}.get(command["state"], how)
    return f"{command['action']} ({command['reason']}), {how}"


def _tone(verdict: str) -> Tone | None:
    return "good" if verdict == "agreed" else None if verdict in ("waiting", "closing", "over") else "warning"
