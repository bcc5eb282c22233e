"""`trueup approve`."""

from typing import TYPE_CHECKING

import click

from trueup.cli import operating
from trueup.cli.operating import say, say_json, say_rows, with_link
from trueup.cli.options import Settings, kafka_options
from trueup.cli.previewing import subject_columns
from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.operate.approvals import Waiting


@click.command("approve", short_help="List the commands that wait for a person; let them go or reject them.")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option(
    "--job", metavar="JOB", callback=operating.text_argument, help="All that wait, of this job or glob."
)
@click.option("--mass-unknown", is_flag=True, help="All that the mass_unknown hold keeps back.")
@click.option("--reject", is_flag=True, help="Hold them for as long as they are called for.")
@operating.why_option
@operating.by_option
@operating.yes_option
@operating.dry_run_option
@operating.timeout_option
@operating.json_option
@kafka_options
def command(
    ids: tuple[str, ...],
    job: str | None,
    mass_unknown: bool,
    reject: bool,
    why: str | None,
    by: str | None,
    yes: bool,
    dry_run: bool,
    timeout: float,
    as_json: bool,
    settings: Settings,
) -> int:
    """List the commands that wait for a person, or let those with these IDs go.

    With --job or --mass-unknown it shows the commands and asks. Your word covers just those, while they are still
    called for. To take a rejection back, approve the command by its ID.
    """
    from trueup.messages.versions import rules_of
    from trueup.operate.approvals import decide, list_waiting

    chooses = bool(ids or job or mass_unknown)
    if ids and (job or mass_unknown):
        raise click.UsageError("Give either IDs, or --job and --mass-unknown.")
    if reject and not chooses:
        raise click.UsageError("--reject needs IDs, --job or --mass-unknown.")
    state = with_link(settings, operating.state_of)
    version = min(summary.health.rules for summary in state.summaries.values())
    if chooses and not rules_of(version).approvals:
        raise TrueupError(f"the workers follow version {version} of the rules, which has no approvals")
    waiting = _chosen(list_waiting(state), ids, job, mass_unknown) if chooses else list_waiting(state)
    _show(waiting, as_json)
    if not chooses or dry_run:
        return 0
    if not waiting:
        return 1
    count = f"{len(waiting):,} command{'s' * (len(waiting) > 1)}"
    if not (ids or yes or operating.agreed(f"{'Reject' if reject else 'Approve'} {count}?")):
        return 1
    word = {"approved": not reject, **operating.remarks(by, why)}
    delivery, closed = with_link(settings, lambda link: decide(link, state, waiting, timeout, **word))
    done = f"{'Rejected' if reject else 'Approved'} {count}."
    if closed:
        done = (
            f"Of {count}, {closed:,} had ceased to be called for. Any others are {done.split()[0].lower()}."
        )
    fields = {"commands": [each.id for each in waiting], "no_longer_called_for": closed, **word}
    return operating.say_delivery(delivery, "rejection" if reject else "approval", done, as_json, **fields)


def _chosen(
    waiting: list["Waiting"], ids: tuple[str, ...], job: str | None, mass_unknown: bool
) -> list["Waiting"]:
    from trueup.messages.controls import covers
    from trueup.messages.text import clipped

    if ids:
        known = {each.id: each for each in waiting}
        if missing := next((each for each in ids if each not in known), None):
            raise TrueupError(
                f"no command {clipped(missing, 40)!r} waits, so nothing was sent: `trueup approve` lists them"
            )
        return [known[each] for each in dict.fromkeys(ids)]
    return [
        each
        for each in waiting
        if (each.held_by == "mass_unknown" if mass_unknown else each.held_by != "rejected")
        and (job is None or job == each.job or covers(job, each.job))
    ]


def _show(waiting: list["Waiting"], as_json: bool) -> None:
    from trueup.audit.scope import exact_stamp, stamp

    if as_json:
        for each in waiting:
            say_json({"type": "waiting", **each._asdict(), "since": exact_stamp(each.since)})
    elif waiting:
        say_rows(
            [
                {"id": each.id, **subject_columns(each), "held by": each.held_by, "since": stamp(each.since)}
                for each in waiting
            ]
        )
    else:
        say("No such command waits for a person.")
