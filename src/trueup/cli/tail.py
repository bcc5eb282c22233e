"""`trueup tail`."""

import click

from trueup.cli.options import Settings, kafka_options

_TOPICS = ["actions", "findings", "events", "cluster", "dead-letters"]


@click.command("tail", short_help="Follow the commands, the findings or the events.")
@click.argument("topic", type=click.Choice(_TOPICS), default="actions")
@click.option("-e", "--exit", "exit_at_end", is_flag=True, help="Exit at the end of the topic.")
@click.option(
    "--all", "everything", is_flag=True, help="Also show trueup's own forwards, ticks, gates and the like."
)
@click.option("--since", metavar="WHEN", help="A duration such as 2h, or a time such as 2026-01-31T09:00Z.")
@click.option("--job", metavar="GLOB", help="Only what names such a job.")
@click.option("--node", metavar="GLOB", help="Only what names such a node.")
@click.option("--no-probes", is_flag=True, help="Leave out probes, and findings about them.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@kafka_options
def command(
    topic: str,
    exit_at_end: bool,
    everything: bool,
    since: str | None,
    job: str | None,
    node: str | None,
    no_probes: bool,
    as_json: bool,
    settings: Settings,
) -> None:
    """Follow one of trueup's topics from its start, or from --since. The default, actions, has the commands."""
    import asyncio

    from trueup.cli.audit_io import scope_now
    from trueup.cli.records import Wanted, record_line
    from trueup.client.following import reading
    from trueup.client.service import hide_kafka_logs

    wanted = Wanted(scope_now(since, None).since, job, node, probes=not no_probes, own=everything)
    hide_kafka_logs()
    connection = settings.connection()

    async def follow() -> None:
        async with reading(connection, f"{connection.prefix}.{topic}", since=wanted.since) as reader:
            async for batch in reader.backlog() if exit_at_end else reader.batches():
                lines = (record_line(topic, record, wanted, as_json=as_json) for record in batch)
                click.echo("".join(f"{line}\n" for line in lines if line), nl=False)

    asyncio.run(follow())
