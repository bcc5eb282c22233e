"""`trueup send`."""

import json
from functools import partial
from typing import cast

import click

from trueup.cli.options import Settings, kafka_options, node_key_option
from trueup.cli.translating import from_options


@click.command("send", short_help="Validate events and publish them.")
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
)
@from_options
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
@node_key_option
@kafka_options
def command(
    files: tuple[str, ...], system: str | None, job_pattern: str | None, as_json: bool, settings: Settings
) -> int:
    """Validate the events in each FILE (- is standard input) and publish them to the right topics.

    A bad line is reported with its number and the rest are sent; the exit status is then 1. Syncs that follow a
    bad intent, job or group are rejected too, since they could get its tasks killed.
    """
    from trueup.bridges.runtime.sending import send_translated
    from trueup.client.node_key import node_of
    from trueup.client.sender import checked_encoding
    from trueup.client.service import hide_kafka_logs
    from trueup.client.stream import EventStream
    from trueup.errors import TrueupError
    from trueup.files import read_events
    from trueup.log.node_records import own_word
    from trueup.messages import Event, Sync
    from trueup.messages.internal import DamagedGroup, DamagedIntent, DamagedJob

    hide_kafka_logs()
    rejected, bad_record = 0, None
    node = node_of(connection := settings.connection())
    with EventStream(connection) as stream:
        if system is not None:
            complain = partial(click.echo, err=True)
            rejected = send_translated(system, job_pattern, files, stream.put, complain)
        for line in read_events(files if system is None else ()):
            event, error = cast(Event, line.event), line.error
            if isinstance(line.event, DamagedIntent | DamagedJob | DamagedGroup):
                bad_record = (
                    bad_record or f"{line.event.type.removeprefix('damaged_')} at {line.source}:{line.number}"
                )
            elif isinstance(event, Sync) and bad_record:
                error = f"sync: not sent, because the {bad_record} was rejected"
            elif error is None:
                try:
                    checked_encoding(event if node is None else own_word(event, node))
                except (TrueupError, ValueError) as refusal:
                    error = str(refusal)
            if error is None:
                stream.put(event)
            else:
                rejected += 1
                click.echo(line._replace(error=error).complaint, err=True)
    counts = {"sent": stream.sent, "rejected": rejected}
    click.echo(json.dumps(counts) if as_json else f"{stream.sent} sent, {rejected} rejected")
    return 1 if rejected else 0
