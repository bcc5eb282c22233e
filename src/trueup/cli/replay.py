"""`trueup replay`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from trueup.cli.operating import note, say
from trueup.cli.translating import find_kafka, from_options, run_on_option, showing, source_options
from trueup.messages.versions import NEWEST_RULES, rules_of

if TYPE_CHECKING:
    from collections.abc import Iterable

    from trueup.audit.changes import Comparison
    from trueup.messages import Command, Finding, Policy

_OTHER_POLICY = "the other policy"


@click.command("replay")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--findings", is_flag=True, help="Print findings as well as commands.")
@click.option(
    "--policy", metavar="FILE", help="Use this policy (JSON, TOML or YAML) in place of those in the files."
)
@from_options
@run_on_option
@click.option(
    "--rules",
    type=click.IntRange(1, NEWEST_RULES),
    help="Use this version of the rules.  [default: the newest for files; for an export, as recorded]",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@source_options
def command(
    files: tuple[str, ...],
    findings: bool,
    policy: str | None,
    system: str | None,
    job_pattern: str | None,
    run_for: float | None,
    rules: int | None,
    as_json: bool,
    **kafka_flags: Any,
) -> int:
    """Run the rules over files of events, or an export, with no Kafka, and print the commands. `-` is standard input.

    With --policy it prints that policy's commands, and then which of them are added, dropped or moved in time.
    So it does with --rules for an export, which shows what an upgrade would change.
    With --from custom, the first FILE is the bridge's own; with no other, its live sources are read once.
    A bad line is reported with its number and skipped, and the exit status is then 1.
    """
    from trueup.audit.changes import Comparison
    from trueup.audit.scope import Scope
    from trueup.audit.scratch import scratch_database
    from trueup.audit.whatif import with_policy
    from trueup.bridges.runtime.replaying import ReplayInput
    from trueup.cli.audit_io import sole_export
    from trueup.core import Pipeline
    from trueup.files import read_policy
    from trueup.gc_tuning import collect_seldom

    collect_seldom()
    replacement = None if policy is None else read_policy(policy)
    if export := sole_export(files):
        if system or job_pattern or run_for:
            raise click.UsageError(
                "An export is replayed as it is, with no --from, --job-pattern or --run-on."
            )
        return _replay_export(export, replacement, rules, findings, as_json)
    rules = rules or NEWEST_RULES
    timeline = ReplayInput(
        files, note, system, job_pattern, rules_of(rules), showing(as_json), partial(find_kafka, kafka_flags)
    )
    events = timeline.events(run_for=run_for or 0)
    if replacement is None:
        pipeline = Pipeline(rules=rules)
        _print((output for event, time in events for output in pipeline.feed(event, time)), findings, as_json)
    else:
        with scratch_database() as database:
            comparison = Comparison(database, Scope())
            _print(
                with_policy(events, partial(_in_place_of, replacement), comparison, rules), findings, as_json
            )
            _print_changes(comparison, as_json, _OTHER_POLICY)
    for line in timeline.closing_lines():
        note(line)
    return 1 if timeline.rejected else 0


def _in_place_of(policy: "Policy", real: "Policy") -> "Policy":
    """--run-on stops nodes from timing out by a policy of its own, and that must hold in both runs."""
    from trueup.messages.limits import MAX_DURATION_SECONDS

    kept = (
        {"heartbeat_timeout": real.heartbeat_timeout}
        if real.heartbeat_timeout == MAX_DURATION_SECONDS
        else {}
    )
    return policy.model_copy(update={"seq": None, "at": None} | kept)


def _replay_export(
    export: str, policy: "Policy | None", rules: int | None, findings: bool, as_json: bool
) -> int:
    from trueup.audit.check import narrowed
    from trueup.audit.replay import in_time_order, outputs_of
    from trueup.audit.scope import Scope
    from trueup.audit.scratch import scratch_database
    from trueup.audit.whatif import WhatIf
    from trueup.cli.audit_io import opened
    from trueup.cli.options import Settings

    stops: list[str] = []
    with scratch_database() as database:
        with opened(export, Settings(), Scope(), replays=2 if policy or rules else 1) as evidence:
            scope = narrowed(Scope(), evidence.manifest)
            if rules == evidence.manifest.rules == 1:
                rules = None
            what_if = WhatIf(policy, scope, database, rules) if policy or rules else None
            outputs = outputs_of(evidence, stops.append, what_if.observer if what_if else None)
            if what_if:
                for _ in outputs:
                    pass
                outputs = what_if.outputs(evidence)
            ordered = in_time_order(outputs, scope, database)
        _print(ordered, findings, as_json)
        if what_if:
            _print_changes(
                what_if.comparison, as_json, _OTHER_POLICY if policy else f"version {rules} of the rules"
            )
    for stop in stops:
        note(stop)
    note(f"Read an export of {evidence.manifest.prefix}, with about {evidence.manifest.size():,} records.")
    return 1 if stops else 0


def _print(outputs: "Iterable[Command | Finding]", findings: bool, as_json: bool) -> None:
    from trueup.cli.output import format_line

    for output in outputs:
        if findings or output.type == "command":
            click.echo(format_line(output, as_json))


def _print_changes(comparison: "Comparison", as_json: bool, other: str) -> None:
    from trueup.cli.audit_io import say_what_if

    if not as_json:
        say()
    say_what_if(comparison, comparison.conclude(), as_json, other)
