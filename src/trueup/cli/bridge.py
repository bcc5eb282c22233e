"""`trueup bridge`."""

from typing import TYPE_CHECKING

import click

from trueup.cli.bridge_group import BridgeGroup, patience_option
from trueup.cli.options import Settings, kafka_options

if TYPE_CHECKING:
    from trueup.bridges.sdk import Bridge
    from trueup.client import Client
    from trueup.messages import Command

_APPLY = click.Option(["--apply"], is_flag=True, help="Carry commands out, and acknowledge each.")


def _build(name: str, kind: "type[Bridge]") -> click.Command | None:
    @click.command(name, params=[_APPLY] if kind.can_apply else [])
    @click.option("--observe-only", is_flag=True, help="Send events, and read no commands.")
    @patience_option(kind)
    @click.option(
        "--take-over", is_flag=True, help="Use the prefix even though it has served another cluster."
    )
    @click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
    @kafka_options
    def follow(
        bridge: "Bridge",
        observe_only: bool,
        patience: float,
        take_over: bool,
        as_json: bool,
        settings: Settings,
        apply: bool = False,
    ) -> None:
        """Follow it, and tell trueup each change."""
        import asyncio
        from contextlib import ExitStack, closing
        from functools import partial

        from trueup.bridges.runtime.copies import Copy
        from trueup.bridges.runtime.live import LiveBridge, Responder
        from trueup.bridges.runtime.node_memory import NodeMemory
        from trueup.bridges.runtime.ownership import Ownership
        from trueup.bridges.runtime.responding import Applier, DryRun
        from trueup.bridges.sdk.live import KafkaCluster, SharedSystem
        from trueup.client.service import run_service
        from trueup.client.storage import make_directory

        if apply and observe_only:
            raise click.UsageError("--apply and --observe-only cannot be used together.")
        connection, show = settings.connection(), partial(_show, as_json)
        system = bridge.system(KafkaCluster(connection.brokers, connection.properties, connection.prefix))
        directory = settings.data_dir / "bridges" / connection.prefix / name
        respond: Responder = Applier(directory / "ledger.db", show) if apply else DryRun(connection, show)
        make_directory(directory)
        with ExitStack() as stack:
            ownership = Ownership(directory.parent / "owner.db", connection, name, take_over)
            stack.callback(ownership.close)

            def bridge_with(memory: NodeMemory) -> LiveBridge:
                return LiveBridge(system, patience, memory, ownership, None if observe_only else respond)

            async def lead(client: "Client") -> None:
                # Copies may share a data directory, which is the leader's alone.
                with closing(await NodeMemory.when_free(directory / "nodes.db")) as memory:
                    await bridge_with(memory).run(client, reached=True)

            if isinstance(system, SharedSystem):
                run = Copy(system, connection, patience, ownership, lead, apply).run
            else:
                run = bridge_with(stack.enter_context(closing(NodeMemory(directory / "nodes.db")))).run
            asyncio.run(run_service(connection, run))

    return follow if kind.is_live() else None


command = BridgeGroup(
    "bridge",
    _build,
    short_help="Feed a running scheduler or job queue to trueup.",
    help="Feed a running scheduler to trueup. A bridge only prints what it would do, unless it is given --apply.",
)


def _show(as_json: bool, answered: "Command", result: str, detail: str) -> None:
    import orjson

    from trueup.cli.output import json_line, render
    from trueup.messages import encode, printable

    if as_json:
        fields = orjson.loads(encode(answered)) | {"result": result, "detail": detail}
        click.echo(json_line(orjson.dumps(fields)))
    else:
        click.echo(f"{render(answered)}\n    {result}: {printable(detail)}")
