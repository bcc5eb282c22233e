"""`trueup status`."""

from typing import TYPE_CHECKING, Any

import click

from trueup.cli.operating import json_option, say, say_json, say_rows, state_of, text_argument, with_link
from trueup.cli.options import Settings, kafka_options

if TYPE_CHECKING:
    from trueup.operate.link import Link


@click.command("status", short_help="Show drift, commands and holds, or one job, task or node.")
@click.argument("what", required=False, callback=text_argument)
@click.option("--job", metavar="NAME", callback=text_argument, help="WHAT is a task of this job.")
@click.option("--node", "is_node", is_flag=True, help="WHAT is a node, even if a job or task has that name.")
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    help="Tasks and jobs to list.",
)
@json_option
@kafka_options
def command(
    what: str | None, job: str | None, is_node: bool, limit: int, as_json: bool, settings: Settings
) -> None:
    """Show what the workers have committed: their lag, nodes, drifted tasks, open commands, and every hold.

    With WHAT, show how one job, task, JOB/TASK or node stands.
    """
    from trueup.cli.subjects import say_subject
    from trueup.gc_tuning import collect_seldom
    from trueup.operate.findings import RecentFindings
    from trueup.operate.status import ask_kafka, old_shards, status_of
    from trueup.operate.subjects import find_subject, subject_status

    if is_node and (what is None or job is not None):
        raise click.UsageError("--node takes a node's name, and no --job.")
    what, job = (job, None) if what is None else (what, job)

    async def read(link: "Link") -> dict[str, Any]:
        state = await state_of(link)
        if what is not None:
            target = find_subject(state, what, job, node=is_node)
            return subject_status(state, target, limit) | {"old": [*map(str, old_shards(state))]}
        return status_of(state, await ask_kafka(link, state, RecentFindings(link), read_backlog=True), limit)

    collect_seldom()
    status = with_link(settings, read)
    if as_json:
        say_json(status)
        return
    if status["old"]:
        say(f"OLD DATA: no worker has lately brought {' '.join(status['old'])} up to date.", "bad")
        say()
    if what is not None:
        say_subject(status)
        return
    _say_summary(status)
    _say_holds(status["holds"])
    _say_findings(status["findings"] or [])
    _say_tables(status)


def _say_summary(status: dict[str, Any]) -> None:
    from trueup.cli.subjects import counts, say_tasks

    workers, sync, tasks = status["workers"], status["sync"], status["tasks"]
    running = "unknown: Kafka would not describe their group" if workers is None else len(workers) or "none"
    lag = sum(each["lag"] for each in status["partitions"])
    synced = "none yet" if sync["age"] is None else f"{_age(sync['age'])} ago"
    aside = status["jobs_set_aside"]
    say(f"Mode       {status['mode']['words']}", None if status["mode"]["enforcing"] else "warning")
    say(f"Health     {status['headline']}", "good" if status["healthy"] else "bad")
    say(f"Workers    {running}; lag {lag:,}")
    say(f"Rules      {_rules(status['rules'])}")
    say(f"Last sync  {synced}" + ("" if sync["required"] else " (ticks serve as syncs)"))
    say(f"Nodes      {counts(status['nodes']) or 'none'}")
    if status["witnesses"]:
        say(f"Witnesses  {counts(status['witnesses'])}")
    say(
        f"Jobs       {status['jobs']:,}, of which {status['jobs_astray']:,} drifted"
        + (f", {aside:,} set aside" if aside else "")
    )
    say_tasks(tasks)
    say("Commands   " + ", ".join(f"{count:,} {state}" for state, count in status["commands"].items()))
    say(f"Holds      {len(status['holds']) or 'none'}")
    if status["stale"]:
        say(f"Stale      records dropped so far: {counts(status['stale'])}")
    for warning in status["warnings"]:
        say()
        say(f"WARNING {warning['kind']}: {warning['why']}", "bad")
        say(f"  what to do  {warning['advice']}")
    # The others are told as findings.
    for concern in (each for each in status["attention"] if each["lasts"]):
        named = [" ".join(filter(None, each.values())) for each in concern["examples"]]
        more = concern["count"] - len(named)
        say()
        say(f"Still so, {concern['kind']}: {concern['why']}", "bad")
        say("  where       " + ", ".join(named) + f" and {more:,} more" * (more > 0))
        if concern["advice"]:
            say(f"  what to do  {concern['advice']}")


def _rules(rules: dict[str, Any]) -> str:
    switch = f"; the switch to {rules['newest']} is {rules['state'].replace('_', ' ')}: {rules['why']}"
    return f"version {rules['version']}" + ("" if rules["state"] == "done" else switch)


def _say_findings(findings: list[dict[str, Any]]) -> None:
    for each in findings:
        subject = " ".join(filter(None, (each["job"], each["task"], each["node"])))
        say()
        say(
            f"Finding {each['kind']}, {each['count']:,} in the last hour",
            "warning" if each["advice"] else None,
        )
        say(f"  the latest  {subject}{': ' * bool(subject)}{each['why']}")
        if each["advice"]:
            say(f"  what to do  {each['advice']}")


def _say_holds(holds: list[dict[str, Any]]) -> None:
    for hold in holds:
        since = f", since {hold['since'][:19].replace('T', ' ')}Z" if hold["since"] else ""
        say()
        say(f"Hold {hold['by']} on {hold['scope']}{since}, withholding {hold['withheld']:,}", "warning")
        say(f"  why        {hold['why']}")
        say(f"  lifted by  {hold['lift']}" + (f": {hold['run']}" if hold["run"] else ""))


def _say_tables(status: dict[str, Any]) -> None:
    from trueup.cli.subjects import task_row
    from trueup.core.inspect import DRIFTS

    workers = [
        {"worker": each["name"], "owns": " ".join(each["owns"]), "standby for": " ".join(each["standby"])}
        for each in status["workers"] or ()
    ]
    partitions = [
        {"partition": each["name"], "lag": each["lag"], "age": _age(each["age"]), "worker": each["worker"]}
        | {"last claimed by (host, pid)": each["claimed_by"]}
        for each in status["partitions"]
    ]
    kinds = [name for name in DRIFTS if status["tasks"][name]]
    jobs = [
        {"drifted job": each["job"]} | {name: each[name] for name in ("wanted", "found", *kinds)}
        for each in status["worst_jobs"]
    ]
    commands = [{"commands": each.pop("state")} | each for each in status["commands_by_reason"]]
    stuck = [
        {"stuck": each["id"]} | {name: each[name] for name in ("action", "job", "task", "node", "tries")}
        for each in status["stuck"]
    ]
    _table(
        [task_row(each, "drifted task") for each in status["drifted_tasks"]],
        sum(status["tasks"][name] for name in DRIFTS)
        - sum(each["count"] - 1 for each in status["drifted_tasks"]),
    )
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


def _age(seconds: float | None) -> str | None:
    from trueup.messages.times import format_duration

    return None if seconds is None else format_duration(round(seconds * 1000))
