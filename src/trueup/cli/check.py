"""`trueup check`."""

from typing import TYPE_CHECKING, Any

import click

from trueup.cli.bridge_group import BridgeGroup, patience_option
from trueup.cli.translating import find_kafka, showing, source_options
from trueup.cli.witness import node_option

if TYPE_CHECKING:
    from trueup.bridges.runtime.checking import Report
    from trueup.bridges.sdk import Bridge, Problem

_EXIT = {"healthy": 0, "drift": 1, "unknown": 2}
_HINT_AFTER_SECONDS = 5
_HERE = click.option(
    "--here", is_flag=True, help="Set what really runs on this node against the records. Run it as root."
)
_QUIET = click.option("-q", "--quiet", is_flag=True, help="Do not show each record beside its events.")


def _moment(_context: click.Context, _option: click.Parameter, given: str | None) -> int | None:
    from trueup.messages.times import parse_time, to_millis

    try:
        moment = None if given is None else parse_time(given)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None
    if moment is not None and (moment.tzinfo is None or not 1980 <= moment.year < 2200):
        raise click.BadParameter("give a time of these years with its offset, such as 2026-01-31T12:00:00Z.")
    return None if moment is None else to_millis(moment)


def _build(name: str, kind: "type[Bridge]") -> click.Command:
    from trueup.witness.schedulers import SCHEDULERS

    @click.command(name)
    @click.argument("files", metavar="[FILE]...", nargs=-1)
    @patience_option(kind)
    @click.option("--at", metavar="TIME", callback=_moment, help="When the files were saved.  [default: now]")
    @click.option("--json", "as_json", is_flag=True, help="Print the report as one line of JSON.")
    def check(
        bridge: "Bridge",
        files: tuple[str, ...],
        patience: float,
        at: int | None,
        as_json: bool,
        quiet: bool = False,
        here: bool = False,
        node: str | None = None,
        **kafka_flags: Any,
    ) -> int:
        """Say what is wrong in it now. It is listed once, unless FILE or a pipe gives its records."""
        import asyncio
        import gc

        from trueup.bridges.runtime.checking import check_files, check_live
        from trueup.client.service import hide_kafka_logs

        def complain(text: str) -> None:
            click.echo(text, err=True)

        # All that is read is kept to the end, so the collector's walks would find nothing.
        gc.disable()
        hide_kafka_logs()
        bridge.show = None if quiet else showing(as_json)
        files = files or (("-",) if _has_input() else ())
        if at is not None and not files:
            raise click.UsageError("--at applies only to files.")
        if node is not None and not here:
            raise click.UsageError("--node applies only to --here.")
        if here:
            from trueup.bridges.runtime.here import check_here
            from trueup.witness.looking import Eyes

            report = check_here(bridge, Eyes(SCHEDULERS[name](), node), files, patience, at, complain)
        elif files:
            report = check_files(bridge, files, patience, at, complain)
        else:
            kafka = find_kafka(kafka_flags) if kind.uses_kafka else None
            report = asyncio.run(check_live(bridge, patience, complain, kafka))
        (_print_json if as_json else _print)(report)
        return _EXIT[report.result]

    if name in SCHEDULERS:
        node_option(_HERE(check))
    if kind.shows_records:
        _QUIET(check)
    if kind.uses_kafka:
        source_options(check)
    return check


command = BridgeGroup(
    "check",
    _build,
    short_help="Say what is wrong in a cluster now, with no Kafka.",
    help="Say what is wrong in a cluster now. It needs no Kafka, and only reads.\n\n"
    "The exit status is 0 if the cluster is healthy, 1 if it has drifted, and 2 if trueup could not look.",
)


def _has_input() -> bool:
    """Whether records were piped or redirected in. cron and CI leave an empty pipe there, which gives none."""
    import io
    import os
    import select
    import stat
    import sys
    from typing import cast

    if sys.stdin is None or stat.S_IFMT(os.fstat(sys.stdin.fileno()).st_mode) not in (
        stat.S_IFIFO,
        stat.S_IFREG,
    ):
        return False
    if not select.select([sys.stdin], [], [], _HINT_AFTER_SECONDS)[0]:
        click.echo(
            "Waiting for records on standard input. To list the running system, add < /dev/null", err=True
        )
    return bool(cast(io.BufferedReader, sys.stdin.buffer).peek(1))


def _print(report: "Report") -> None:
    from trueup.bridges.sdk import counted
    from trueup.messages import printable

    for problem in report.problems:
        click.echo(printable(_line(problem, report.at)))
    result = {
        "healthy": "healthy",
        "drift": counted(len(report.problems), "problem"),
        "unknown": "could not tell",
    }[report.result]
    summary = report.summary
    source = f" from {report.system}" if report.system else ""
    click.echo(printable(f"{result}: read {summary}{source}"))
    for what in summary.unchecked:
        click.echo(printable(f"could not check {what}"))


def _line(problem: "Problem", now: int) -> str:
    from trueup.cli.output import clock_time
    from trueup.messages.times import format_duration, from_millis

    where = " ".join(filter(None, (problem.job, problem.task)))
    if problem.node:
        where = f"{where} on {problem.node}" if where else problem.node
    since = "an unknown time"
    if problem.since is not None:
        since = f"{clock_time(from_millis(problem.since))} ({format_duration(now - problem.since)})"
    return f"{problem.kind}  {where}  since {since}: {problem.why}. To fix it: {problem.fix}"


def _print_json(report: "Report") -> None:
    import orjson

    from trueup.cli.output import json_line
    from trueup.messages.times import from_millis

    fields = {
        "result": report.result,
        "at": from_millis(report.at),
        "problems": [
            each._asdict() | {"since": each.since and from_millis(each.since)} for each in report.problems
        ],
        "system": report.system,
        "read": report.summary.read,
        "unchecked": list(report.summary.unchecked),
    }
    click.echo(json_line(orjson.dumps(fields, option=orjson.OPT_UTC_Z)))
