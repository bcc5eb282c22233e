"""`trueup export`."""

import click

from trueup.cli.operating import note
from trueup.cli.options import Settings, kafka_options


@click.command("export", short_help="Write the log to one file, for use with no Kafka.")
@click.argument("file", default="-")
@click.option("--since", metavar="WHEN", help="A time such as 2026-01-31T09:00Z, or a duration such as 2h.")
@click.option("--until", metavar="WHEN", help="Likewise. A time with no zone is UTC.")
@kafka_options
def command(file: str, since: str | None, until: str | None, settings: Settings) -> int:
    """Write the log and what was published to FILE, which `replay`, `audit` and `explain` read with no Kafka.

    It is gzipped if its name ends in .gz. The default is standard output. The exit status is 1 if some partition
    in it cannot be replayed.
    """
    from trueup.audit.export import write_export
    from trueup.cli.audit_io import opened, scope_now

    with opened(None, settings, scope_now(since, until)) as evidence:
        digest = write_export(evidence, file)
    unusable = [each for each in evidence.manifest.inputs if each.unusable]
    for each in unusable:
        note(f"{each.name} cannot be replayed: {each.unusable}")
    note(f"Wrote {'the export' if file == '-' else file}, sealed with SHA-256 {digest}")
    return 1 if unusable else 0
