"""`trueup agent`."""

import socket

import click

from trueup.cli.options import Settings, kafka_options, node_key_option


def _labels(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    labels = {}
    for text in given:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not name or not equals:
            raise click.BadParameter(f"{text!r} is not of the form NAME=VALUE.")
        labels[name] = value
    return labels


@click.command("agent", short_help="Run a node's tasks as real processes.")
@click.option("--node", metavar="NAME", help="This node's name.  [default: its key's, or the host's name]")
@click.option(
    "--label",
    "labels",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_labels,
    help="A label for groups to select.",
)
@click.option(
    "--heartbeat",
    type=click.FloatRange(0.1, 10),
    default=5.0,
    show_default=True,
    metavar="SECONDS",
    help="Time between heartbeats.",
)
@click.option("--stop-tasks", is_flag=True, help="Stop the tasks on exit. By default they run on.")
@node_key_option
@kafka_options
def command(
    node: str | None, labels: dict[str, str], heartbeat: float, stop_tasks: bool, settings: Settings
) -> None:
    """Run the tasks that `trueup dispatch` gives this node, report on them, and obey trueup's commands.

    Whoever can write to the topic PREFIX.launches can run programs here, as this user.
    """
    import asyncio

    from trueup.agent.agent import run_agent
    from trueup.client.node_key import node_of

    connection = settings.connection()
    node = node_of(connection, node)
    name = socket.gethostname() if node is None else node
    asyncio.run(
        run_agent(
            connection,
            settings.data_dir,
            name,
            labels,
            heartbeat_seconds=heartbeat,
            stop_tasks=stop_tasks,
        )
    )
