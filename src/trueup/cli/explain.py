"""`trueup explain`."""

from typing import TYPE_CHECKING

import click

from trueup.cli.operating import note, say_json
from trueup.cli.options import Settings, kafka_options
from trueup.cli.translating import from_options, run_on_option
from trueup.messages.versions import NEWEST_RULES, rules_of

if TYPE_CHECKING:
    from trueup.audit.explain import Story
    from trueup.bridges.runtime.replaying import ReplayInput


@click.command("explain", short_help="Tell the story of a command, a task, a job or a node.")
@click.argument("what")
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option("--job", metavar="NAME", help="WHAT is a task of this job.")
@click.option("--node", "is_node", is_flag=True, help="WHAT is a node, even if a job or task has that name.")
@click.option(
    "--since", metavar="WHEN", help="On Kafka: begin at the last checkpoint before this, to be quick."
)
@click.option(
    "--last", metavar="N", type=click.IntRange(1), default=200, show_default=True, help="Steps to show."
)
@from_options
@run_on_option
@click.option(
    "--rules", type=click.IntRange(1, NEWEST_RULES), help="For files of events: the version of the rules."
)
@click.option("--json", "as_json", is_flag=True, help="Print the story as one line of JSON.")
@kafka_options
def command(
    what: str,
    files: tuple[str, ...],
    job: str | None,
    is_node: bool,
    since: str | None,
    last: int,
    system: str | None,
    job_pattern: str | None,
    run_for: float | None,
    rules: int | None,
    as_json: bool,
    settings: Settings,
) -> int:
    """Tell why WHAT was killed, repaired or left alone: a command's id, a job, a task, JOB/TASK, or a node.

    It reads the topics; or FILE, which is an export, files of events or, with --from, a system's records.
    """
    from trueup.audit.explain import explain
    from trueup.bridges.runtime.replaying import ReplayInput
    from trueup.cli.audit_io import opened, scope_now, sole_export
    from trueup.cli.stories import say_story, story_json

    if since is not None and files:
        raise click.UsageError("--since applies only to Kafka.")
    if is_node and job is not None:
        raise click.UsageError("give --job or --node, not both.")
    export, rejected = sole_export(files), 0
    if files and export is None:
        rules = rules or NEWEST_RULES
        timeline = ReplayInput(files, note, system, job_pattern, rules_of(rules))
        story, rejected = (
            _from_events(timeline, run_for or 0, what, job, last, rules, is_node),
            timeline.rejected,
        )
    elif system or run_for or rules:
        raise click.UsageError("--from, --run-on and --rules apply only to files of events or of records.")
    else:
        with opened(export, settings, scope_now(since, None)) as evidence:
            story = explain(evidence, what, job, last, node=is_node)
    if as_json:
        say_json(story_json(story))
    else:
        say_story(story)
    return 1 if rejected else 0


def _from_events(
    timeline: "ReplayInput", run_for: float, what: str, job: str | None, last: int, rules: int, is_node: bool
) -> "Story":
    """A story takes several passes, and a pipe gives only one, so the events are kept on disk."""
    import pickle
    import tempfile
    from collections.abc import Iterator
    from contextlib import suppress

    from trueup.audit.explain import explain_events
    from trueup.messages.internal import AnyEvent

    with tempfile.TemporaryFile() as kept:
        for timed in timeline.events(run_for):
            pickle.dump(timed, kept)

        def events() -> Iterator[tuple[AnyEvent, int]]:
            kept.seek(0)
            with suppress(EOFError):
                while True:
                    yield pickle.load(kept)

        return explain_events(events, what, job, last, rules, node=is_node)
