"""What a bridge does with trueup's commands: says what it would do, or does it."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from trueup.bridges.runtime.live import Session
from trueup.bridges.sdk.live import Gap
from trueup.client import Refused, TrueupError
from trueup.client.following import bookmarks_after, reading
from trueup.client.receiver import read_command
from trueup.kafka.connection import Connection
from trueup.messages import Command

Show = Callable[[Command, str, str], None]
"""Takes a command, its result (`would`, `would refuse`, `done`, `refused` or `failed`), and the call or the reason."""


def _is_for_bridge(session: Session, command: Command) -> bool:
    """To answer a command that is for the node itself would end its tries."""
    return not (command.witness or command.unconfirmed) and session.system.takes(command)


class DryRun:
    """It acknowledges nothing, so every command stays open for a bridge that applies."""

    def __init__(self, connection: Connection, show: Show) -> None:
        self._connection, self._show = connection, show
        self._bookmarks: dict[int, int] = {}
        self._shown: dict[tuple[str, int], float] = {}

    async def __call__(self, session: Session) -> None:
        async with reading(self._connection, self._connection.topics.actions, self._bookmarks) as reader:
            async for batch in reader.batches():
                now = time.time()
                commands = filter(None, (read_command(record.value) for record in batch))
                for command in filter(partial(_is_for_bridge, session), commands):
                    if command.expires.timestamp() >= now and (command.id, command.try_) not in self._shown:
                        await self._show_plan(session, command)
                        self._shown[command.id, command.try_] = command.expires.timestamp()
                self._bookmarks |= bookmarks_after(batch)
                self._shown = {key: expires for key, expires in self._shown.items() if expires >= now}

    async def _show_plan(self, session: Session, command: Command) -> None:
        if session.answer_probe(command):
            return
        try:
            self._show(command, "would", (await session.system.plan(command)).words)
        except Refused as refusal:
            self._show(command, "would refuse", str(refusal))
        except Gap:
            raise
        except TrueupError as error:
            self._show(command, "failed", str(error))


class Applier:
    def __init__(self, ledger: Path, show: Show) -> None:
        self._ledger, self._show = ledger, show

    async def __call__(self, session: Session) -> None:
        await session.client.serve(
            lambda command: self._apply(session, command),
            only=partial(_is_for_bridge, session),
            ledger=self._ledger,
        )

    async def _apply(self, session: Session, command: Command) -> None:
        """A `Gap` leaves the command unanswered, to be checked afresh after the next listing."""
        if session.answer_probe(command):
            return
        try:
            plan = await session.system.plan(command)
            if plan.call is not None:
                await plan.call()
        except Gap:
            raise
        except (Refused, TrueupError) as error:
            self._show(command, "refused" if isinstance(error, Refused) else "failed", str(error))
            raise
        self._show(command, "done", plan.words)
