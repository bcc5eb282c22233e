"""`trueup status`."""

from typing import TYPE_CHECKING, Any

import click

from trueup.cli.operating import json_option, say, say_json, say_rows, state_of, with_link
from trueup.cli.options import Settings, kafka_options

if TYPE_CHECKING:
    from trueup.operate.link import Link

_DRIFTED = ("missing", "unwanted", "unknown", "exempt")


@click.command("status", short_help="Show workers, lag, drift, commands and holds.")
@json_option
@kafka_options
def command(as_json: bool, settings: Settings) -> None:
    """Show what the workers have committed: their lag, nodes, tasks, open commands, and every hold."""
    from trueup.operate.findings import RecentFindings
    from trueup.operate.status import ask_kafka, status_of

    async def read(link: "Link") -> dict[str, Any]:
        state = await state_of(link)
        return status_of(state, await ask_kafka(link, state, RecentFindings(link), read_backlog=True))

    status = with_link(settings, read)
    if as_json:
        say_json(status)
        return
    _say_summary(status)
    _say_holds(status["holds"])
    _say_findings(status["findings"] or [])
    _say_tables(status)


def _say_summary(status: dict[str, Any]) -> None:
    workers, sync, tasks = status["workers"], status["sync"], status["tasks"]
    if status["old"]:
        say(f"OLD DATA: no worker has lately brought {' '.join(status['old'])} up to date.")
        say()
    running = "unknown: Kafka would not describe their group" if workers is None else len(workers) or "none"
    lag = sum(each["lag"] for each in status["partitions"])
    synced = "none yet" if sync["age"] is None else f"{_age(sync['age'])} ago"
    aside = status["jobs_set_aside"]
    apart = _counts({name: tasks[name] for name in ("waiting", *_DRIFTED)})
    say(f"Workers    {running}; lag {lag:,}")
    say(f"Rules      {_rules(status['rules'])}")
    say(f"Last sync  {synced}" + ("" if sync["required"] else " (ticks serve as syncs)"))
    say(f"Nodes      {_counts(status['nodes']) or 'none'}")
    say(
        f"Jobs       {status['jobs']:,}, of which {status['jobs_astray']:,} drifted"
        + (f", {aside:,} set aside" if aside else "")
    )
    say(f"Tasks      {tasks['wanted']:,} wanted, {tasks['found']:,} found" + (f": {apart}" if apart else ""))
    say("Commands   " + ", ".join(f"{count:,} {state}" for state, count in status["commands"].items()))
    say(f"Holds      {len(status['holds']) or 'none'}")
    if status["stale"]:
        say(f"Stale      records dropped so far: {_counts(status['stale'])}")
    for warning in status["warnings"]:
        say()
        say(f"WARNING {warning['kind']}: {warning['why']}")
        say(f"  what to do  {warning['advice']}")


def _rules(rules: dict[str, Any]) -> str:
    switch = f"; the switch to {rules['newest']} is {rules['state'].replace('_', ' ')}: {rules['why']}"
    return f"version {rules['version']}" + ("" if rules["state"] == "done" else switch)


def _say_findings(findings: list[dict[str, Any]]) -> None:
    for each in findings:
        subject = " ".join(filter(None, (each["job"], each["task"], each["node"])))
        say()
        say(f"Finding {each['kind']}, {each['count']:,} in the last hour")
        say(f"  the latest  {subject}{': ' * bool(subject)}{each['why']}")
        if each["advice"]:
            say(f"  what to do  {each['advice']}")


def _say_holds(holds: list[dict[str, Any]]) -> None:
    for hold in holds:
        since = f", since {hold['since'][:19].replace('T', ' ')}Z" if hold["since"] else ""
        say()
        say(f"Hold {hold['by']} on {hold['scope']}{since}, withholding {hold['withheld']:,}")
        say(f"  why        {hold['why']}")
        say(f"  lifted by  {hold['lift']}" + (f": {hold['run']}" if hold["run"] else ""))


def _say_tables(status: dict[str, Any]) -> None:
    workers = [
        {"worker": each["name"], "owns": " ".join(each["owns"]), "standby for": " ".join(each["standby"])}
        for each in status["workers"] or ()
    ]
    partitions = [
        {"partition": each["name"], "lag": each["lag"], "age": _age(each["age"]), "worker": each["worker"]}
        | {"last claimed by (host, pid)": each["claimed_by"]}
        for each in status["partitions"]
    ]
    jobs = [
        {"drifted job": each["job"]} | {name: each[name] for name in ("wanted", "found", *_DRIFTED)}
        for each in status["worst_jobs"]
    ]
    commands = [{"commands": each.pop("state")} | each for each in status["commands_by_reason"]]
    stuck = [
        {"stuck": each["id"]} | {name: each[name] for name in ("action", "job", "task", "node", "tries")}
        for each in status["stuck"]
    ]
    _table(jobs, status["jobs_astray"])
    _table(commands)
    _table(stuck, status["commands"]["stuck"])
    _table(workers)
    _table(partitions)


def _table(rows: list[dict[str, Any]], total: int = 0) -> None:
    if rows:
        say()
        say_rows(rows)
    if total > len(rows):
        say(f"and {total - len(rows):,} more")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _age(seconds: float | None) -> str | None:
    from trueup.messages.times import format_duration

    return None if seconds is None else format_duration(round(seconds * 1000))
