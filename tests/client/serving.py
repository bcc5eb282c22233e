from contextlib import asynccontextmanager

from tests.support.commands import in_background
from trueup.client import Client, Refused


@asynccontextmanager
async def serving(connection, only=lambda _: True, ledger=None):
    """Yields the commands that reach a handler, which fails as a command's `why` says."""
    seen = []

    async def handle(received):
        seen.append(received)
        errors = {"refuse": Refused("slot 0 is taken"), "fail": OSError("disk full")}
        if received.why in errors:
            raise errors[received.why]

    async with (
        Client(connection.brokers, connection.prefix) as client,
        in_background(client.serve(handle, only=only, ledger=ledger)),
    ):
        yield seen
