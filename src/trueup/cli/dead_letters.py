"""`trueup dead-letters`."""

from typing import TYPE_CHECKING

import click

from trueup.cli import operating
from trueup.cli.operating import note, say, say_json, with_link
from trueup.cli.options import Settings, kafka_options

if TYPE_CHECKING:
    from trueup.operate.link import Link


@click.command("dead-letters", short_help="List unreadable records, or send them again once fixed.")
@click.option("--since", metavar="WHEN", help="List only those from this time on, or of the last 2h, say.")
@click.option(
    "--resend",
    "file",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="Send these again: lines of the --json list, each with its `value` fixed.",
)
@click.option("--force", is_flag=True, help="Send them even if a later event has the same subject.")
@operating.dry_run_option
@operating.json_option
@kafka_options
def command(
    since: str | None, file: str | None, force: bool, dry_run: bool, as_json: bool, settings: Settings
) -> int:
    """List the records that the workers could not read, each with its number, place and cause.

    With --resend, a letter is refused if it is still unreadable, was sent again already, or would undo a later
    event. The rest are sent, and the exit status is then 1.
    """
    if file is None and (force or dry_run):
        raise click.UsageError("--force and --dry-run apply only to --resend.")
    if file is not None and since is not None:
        raise click.UsageError("--since applies only to the list.")
    if file is not None:
        return _resend(settings, file, force, dry_run, as_json)
    _list(settings, since, as_json)
    return 0


def _list(settings: Settings, since: str | None, as_json: bool) -> None:
    from trueup.audit.scope import stamp
    from trueup.cli.audit_io import scope_now
    from trueup.messages.text import clipped
    from trueup.operate.letters import read_letters

    async def run(link: "Link") -> int:
        count = 0
        async for letter in read_letters(link, since=start):
            count, record, source = count + 1, letter.record, letter.source
            if as_json:
                say_json(letter.as_json())
                continue
            place = f"{source.topic}-{source.partition} at {letter.source_offset}" if source else "?"
            say(f"{record.offset}  {stamp(record.timestamp)}  {place}: {letter.cause}")
            say(f"    {clipped((record.value or b'')[:1000].decode(errors='backslashreplace'))}")
        return count

    start = scope_now(since, None).since
    if not with_link(settings, run):
        note("There are no dead letters" + (" from then on." if since else "."))


def _resend(settings: Settings, file: str, force: bool, dry_run: bool, as_json: bool) -> int:
    from trueup.files.opening import source_name
    from trueup.operate.resending import read_corrections, resend

    lines = read_corrections(file)
    with_link(settings, lambda link: resend(link, lines, force=force, dry_run=dry_run))
    for each in lines:
        if as_json:
            result = "refused" if each.refusal else "sound" if dry_run else "sent"
            place = {"line": each.line, "letter": each.number}
            say_json({"type": "resent", **place, "result": result, "why": each.refusal})
        elif each.refusal:
            letter = "" if each.number is None else f" letter {each.number}:"
            note(f"{source_name(file)}:{each.line}:{letter} {each.refusal}")
    refused = sum(each.refusal is not None for each in lines)
    if not as_json:
        say(f"{len(lines) - refused} {'would be sent' if dry_run else 'sent'}, {refused} refused")
    return 1 if refused else 0
