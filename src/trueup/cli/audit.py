"""`trueup audit`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trueup.cli.operating import say, say_json
from trueup.cli.options import Settings, kafka_options
from trueup.cli.span_options import span_options
from trueup.cli.tones import Tone

if TYPE_CHECKING:
    from trueup.audit.check import Audit

_TONES: dict[str, Tone] = {"clean": "good", "incomplete": "warning", "differences": "bad"}


@click.command("audit", short_help="Replay the log, and compare it with what was published.")
@span_options
@click.option("--policy", metavar="FILE", help="Also show what this policy would have done differently.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines; the last is the summary.")
@kafka_options
def command(
    export: str | None,
    since: str | None,
    until: str | None,
    job: str | None,
    policy: str | None,
    html: Path | None,
    as_json: bool,
    settings: Settings,
) -> int:
    """Replay the topics, or an EXPORT, and compare the result with the commands and findings that were published.

    It only reads, and is safe while workers run. The exit status is 0 only if all of the span was checked and
    everything matches.
    """
    from trueup.audit import report
    from trueup.audit.check import audit, narrowed
    from trueup.audit.history import History, report_of
    from trueup.audit.scratch import scratch_database
    from trueup.audit.whatif import WhatIf
    from trueup.cli.audit_io import check_directory, opened, say_what_if, scope_now, write_page
    from trueup.files import read_policy

    scope, other = scope_now(since, until, job), None if policy is None else read_policy(policy)
    check_directory(html)
    with scratch_database() as database:
        with opened(export, settings, scope, replays=1 if other is None else 2) as evidence:
            what_if = None if other is None else WhatIf(other, narrowed(scope, evidence.manifest), database)
            history = History(evidence, narrowed(scope, evidence.manifest), database) if html else None
            observer = what_if.observer if what_if else None
            result = audit(evidence, scope, database, observer, history, evidence.spread)
            for _ in what_if.outputs(evidence) if what_if else ():
                pass
        compared = (what_if.comparison, what_if.comparison.conclude()) if what_if else None
        if html and history:
            from trueup.audit.page import render_page

            write_page(html, render_page(result, report_of(history), compared))
        try:
            if compared:
                say_what_if(*compared, as_json)
            if as_json:
                for difference in result.matcher.differences():
                    say_json(report.difference_json(difference))
                say_json(report.summary_json(result))
            else:
                if compared:
                    say()
                _say_audit(result)
        except BrokenPipeError:
            # Elsewhere a reader that stops early gives status 0, which here would mean clean.
            _discard_output()
        return 0 if result.verdict == "clean" else 1


def _say_audit(result: "Audit") -> None:
    from trueup.audit import report
    from trueup.audit.scope import stamp
    from trueup.cli.output import say_table

    for each in result.matcher.differences():
        what = f"{each.result} {each.kind} at {report.place(each)}"
        say(f"{stamp(each.time)}  {what}: {report.subject(each)}: {each.detail}")
    if result.verdict == "differences":
        say()
    say_table(report.counts_table(result))
    say()
    say(report.span(result))
    for line in (*result.coverage.notes, *(f"Gap: {gap}" for gap in result.coverage.gaps)):
        say(f"{line}.")
    say(": ".join(report.verdict(result)), _TONES[result.verdict])


def _discard_output() -> None:
    import os
    import sys

    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
