"""What the operator's commands share: connecting, asking, and telling who has taken a change."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from trueup.cli.durations import duration
from trueup.cli.options import Settings
from trueup.cli.tones import Tone, toned
from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.operate.delivery import Change, Delivery
    from trueup.operate.link import Link
    from trueup.operate.state import State

T = TypeVar("T")

_MAX_REMARK = 2000
_WHY_NOT = {
    "no_worker": "no worker is running",
    "timed_out": "the wait is over; `trueup status` shows their workers and lag",
    "unseen": "their changelogs could not be read",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
why_option = click.option("--why", metavar="TEXT", help="The reason, for the record.")
by_option = click.option("--by", metavar="NAME", help="Who you are.  [default: USER@HOST]")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would be done.")
timeout_option = click.option(
    "--timeout",
    metavar="DURATION",
    default="30s",
    show_default=True,
    callback=duration,
    help="How long to wait for every partition to take the change.",
)


def text_argument(_context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    """A callback that refuses what cannot be a name."""
    from trueup.messages.limits import MAX_NAME_LENGTH

    if given is not None and not 0 < len(given) <= MAX_NAME_LENGTH:
        raise click.BadParameter(f"it must have from 1 to {MAX_NAME_LENGTH} characters.")
    if given is not None and given != given.encode(errors="replace").decode():
        raise click.BadParameter("it is not UTF-8 text.")
    return given


def remarks(by: str | None, why: str | None) -> dict[str, Any]:
    """An event's `by` and `why`. No fault in them may stand in the way of a pause."""
    from trueup.messages.text import clipped

    given = {"by": by or _whoami(), "why": why}
    return {
        name: text and clipped(text.encode(errors="replace").decode(), _MAX_REMARK)
        for name, text in given.items()
    }


def _whoami() -> str:
    import getpass
    import os
    import socket

    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = str(os.getuid())
    return f"{user}@{socket.gethostname()}"


def with_link(settings: Settings, job: Callable[["Link"], Awaitable[T]]) -> T:
    import asyncio

    from trueup.client.service import hide_kafka_logs
    from trueup.operate.link import open_link

    async def run() -> T:
        async with open_link(connection) as link:
            return await job(link)

    hide_kafka_logs()
    connection = settings.connection()
    return asyncio.run(run())


async def state_of(link: "Link") -> "State":
    """With progress on standard error, if it takes a while."""
    from trueup.cli.output import progress_bar
    from trueup.operate.state import follow_state

    with progress_bar("the workers' state", 1) as bar:

        def on_progress(share: float) -> None:
            bar.update(share - bar.n)

        async with follow_state(link, on_progress) as state:
            return state


def say(text: str = "", tone: Tone | None = None) -> None:
    from trueup.messages.text import printable

    click.echo(toned(printable(text), tone))


def note(text: str) -> None:
    from trueup.messages.text import printable

    click.echo(printable(text), err=True)


def say_json(fields: dict[str, Any]) -> None:
    import orjson

    from trueup.cli.output import json_line

    click.echo(json_line(orjson.dumps(fields)))


def say_rows(rows: list[dict[str, Any]]) -> None:
    """A table, headed by the rows' keys."""
    from trueup.cli.output import say_table
    from trueup.messages.text import clipped

    def cell(value: Any) -> int | str:
        return value if type(value) is int else "-" if value in (None, "") else clipped(value)

    say_table([tuple(rows[0]), *(tuple(map(cell, row.values())) for row in rows)])


def agreed(question: str) -> bool:
    from trueup.messages.text import printable

    click.echo(f"{printable(question)} [y/N] ", err=True, nl=False)
    answer = sys.stdin.buffer.readline() if sys.stdin else b""
    if not answer or not sys.stdin.isatty():
        note("")
    if not answer:
        raise TrueupError("nothing was changed, since nobody answered: give --yes")
    if answer.strip().lower() in (b"y", b"yes"):
        return True
    note("Nothing was changed.")
    return False


def send_change(settings: Settings, change: "Change", what: str, seconds: float) -> "Delivery":
    from trueup.operate.delivery import deliver

    def on_sent() -> None:
        note(f"The {what} is in the log. Waiting for every partition to take it...")

    return with_link(settings, lambda link: deliver(link, change, seconds, on_sent))


def warn_of_unknown_jobs(settings: Settings, glob: str) -> bool | None:
    """Whether the glob matches a job that trueup knows. None if that could not be learnt in a few seconds."""
    from trueup.operate.controls import matches_a_job

    try:
        matches = glob == "*" or with_link(settings, lambda link: matches_a_job(link, glob))
    except TrueupError as error:
        note(f"Whether {glob} matches any job was not checked: {error}")
        return None
    if matches is None:
        note(
            f"Whether {glob} matches any job was not checked, since that would take long: see `trueup status`."
        )
    elif not matches:
        note(f"Warning: {glob} matches no job that trueup knows. It applies to any that comes later.")
    return matches


def say_delivery(delivery: "Delivery", what: str, done: str, as_json: bool, **fields: Any) -> int:
    """Returns the exit status."""
    from trueup.audit.scope import exact_stamp

    taken, waiting = [*map(str, delivery.taken)], [*map(str, delivery.waiting)]
    if as_json:
        place = {"time": exact_stamp(delivery.time), "offset": delivery.offset}
        outcome = {"result": delivery.result, "taken": taken, "not_taken": waiting, "error": delivery.trouble}
        say_json({"type": "delivery", "change": what, **place, **outcome, **fields})
    elif delivery.result == "taken":
        say(f"{done} All {len(taken)} partitions have taken it." if len(taken) > 1 else done)
    elif delivery.result == "overruled":
        say(f"The {what} is NOT in force: a newer change overruled it. See `trueup status`, and try again.")
    elif delivery.result == "ignored":
        say(f"The {what} is NOT in force on {' '.join(waiting)}: they went past it without taking it.")
        say("Their state does not match the cluster topic, as when that was made anew. Stop the workers.")
    else:
        verb = "is NOT known to be" if delivery.result == "unseen" else "is NOT yet"
        why = _WHY_NOT[delivery.result] + (f" ({delivery.trouble})" if delivery.trouble else "")
        say(f"The {what} {verb} taken by {' '.join(waiting)}: {why}.")
        if delivery.holds:
            say(
                "It holds all the same: a worker looks ahead for pauses and levels before it publishes a command."
            )
        else:
            say("It stays in the log. Each partition takes it in its turn, after the records before it.")
    return 0 if delivery.result == "taken" else 1
