"""`trueup tail`."""

import click

from trueup.cli.options import Settings, kafka_options

_TOPICS = ["actions", "findings", "events", "cluster", "dead-letters"]


@click.command("tail", short_help="Follow a topic from its start.")
@click.argument("topic", type=click.Choice(_TOPICS), default="actions")
@click.option("-e", "--exit", "exit_at_end", is_flag=True, help="Exit at the end of the topic.")
@click.option(
    "--all", "everything", is_flag=True, help="Also show trueup's own forwards, ticks, gates and the like."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@kafka_options
def command(topic: str, exit_at_end: bool, everything: bool, as_json: bool, settings: Settings) -> None:
    """Follow one of trueup's topics from its start. The default is actions, which holds the commands."""
    import asyncio

    from trueup.cli.records import record_line
    from trueup.client.following import reading
    from trueup.client.service import hide_kafka_logs

    hide_kafka_logs()
    connection = settings.connection()

    async def follow() -> None:
        async with reading(connection, f"{connection.prefix}.{topic}") as reader:
            async for batch in reader.backlog() if exit_at_end else reader.batches():
                lines = (record_line(topic, record, as_json=as_json, own=everything) for record in batch)
                click.echo("".join(f"{line}\n" for line in lines if line), nl=False)

    asyncio.run(follow())
