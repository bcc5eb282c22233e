"""`trueup report`."""

from pathlib import Path

import click

from trueup.cli.operating import say, say_json
from trueup.cli.options import Settings, kafka_options
from trueup.cli.span_options import span_options


@click.command("report", short_help="Say what drifted, and what trueup did or would have done.")
@span_options
@click.option("--json", "as_json", is_flag=True, help="Print the report as one line of JSON.")
@kafka_options
def command(
    export: str | None,
    since: str | None,
    until: str | None,
    job: str | None,
    html: Path | None,
    as_json: bool,
    settings: Settings,
) -> None:
    """Say what drifted, where and for how long; what trueup did, or would have done had it been enforcing;
    what was refused or stuck; and what orphans held while they ran.

    It replays the topics, or an EXPORT. It only reads, and is safe while workers run.
    """
    from trueup.audit.check import narrowed
    from trueup.audit.history import history_of, report_of, wording
    from trueup.audit.page import render_report
    from trueup.audit.scratch import scratch_database
    from trueup.cli.audit_io import check_directory, opened, scope_now, write_page
    from trueup.cli.output import say_table
    from trueup.cli.stories import say_wrapped

    scope = scope_now(since, until, job)
    check_directory(html)
    with scratch_database() as database:
        with opened(export, settings, scope) as evidence:
            history = history_of(evidence, narrowed(scope, evidence.manifest), database)
        report = report_of(history)
        if html:
            write_page(html, render_report(history, report))
    if as_json:
        say_json(report | {"headline": wording.headline(report), "caveats": wording.caveats(report)})
        return
    say_wrapped("", wording.headline(report))
    for line in wording.caveats(report):
        say(line, "warning")
    for section in wording.sections(report):
        say()
        say(section.title, "heading")
        for sentence in section.sentences:
            say_wrapped("  ", sentence)
        for table in (each for each in section.tables.values() if len(each) > 1):
            say()
            say_table(table)
