"""The running witness: looks out, commands in."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TypeVar

from trueup.client import Client, for_witness
from trueup.client.service import first_to_end, run_service
from trueup.errors import TrueupError
from trueup.gc_tuning import collect_seldom
from trueup.kafka.connection import Connection
from trueup.messages import Command, Event, WitnessHeartbeat, printable
from trueup.witness.looking import Eyes, Look
from trueup.witness.signals import kill
from trueup.witness.telling import changes

log = logging.getLogger(__name__)

_INVENTORY_SECONDS = 300.0
# Reading a process can hang for as long as that process does, on a dead file server or a wedged GPU.
_LOOK_SECONDS = 20.0
_AFTER_KILL_SECONDS = 0.5

_Result = TypeVar("_Result")


async def run_witness(connection: Connection, eyes: Eyes, *, apply: bool, interval: float) -> None:
    collect_seldom()
    await run_service(connection, Witness(eyes, apply, interval).session)


class Witness:
    def __init__(self, eyes: Eyes, apply: bool, interval: float) -> None:
        self._eyes, self._apply, self._interval = eyes, apply, interval
        self._turn, self._killed = asyncio.Lock(), asyncio.Event()
        self._busy: Future[object] | None = None
        self._told = Look(None, [], [], [])
        self._inventory_due = 0.0

    async def session(self, client: Client) -> None:
        await self._report(client, inventory=True)
        await first_to_end(
            self._watch(client), client.serve(partial(self._obey, client), only=self._is_for_me)
        )

    def _is_for_me(self, command: Command) -> bool:
        allowed = command.action == "probe" or (self._apply and command.action == "kill")
        return allowed and for_witness(self._told.node or "")(command)

    async def _watch(self, client: Client) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._killed.wait(), self._interval)
                await asyncio.sleep(_AFTER_KILL_SECONDS)
            self._killed.clear()
            await self._report(client)

    async def _obey(self, client: Client, command: Command) -> None:
        if command.action == "probe":
            return await self._report(client, inventory=True)
        async with self._turn:
            pids = await self._in_thread(partial(kill, self._eyes, command))
        self._killed.set()
        sent = (
            f"{'SIGKILL' if command.force else 'SIGTERM'} to {' '.join(map(str, pids))}"
            if pids
            else "no signal"
        )
        log.info("%s", printable(f"Sent {sent} for {command.job} {command.task}: {command.why}"))
        return None

    async def _report(self, client: Client, *, inventory: bool = False) -> None:
        """The lock keeps an older look from overtaking a newer one."""
        async with self._turn:
            try:
                look = await self._in_thread(self._eyes.look)
            except TrueupError as error:
                look = Look(self._eyes.node, [], [], [str(error)])
            node = look.named()
            told, scheduler, events = self._told, self._eyes.scheduler, list[Event]()
            turned = (look.node, bool(look.errors)) != (told.node, bool(told.errors))
            if inventory or turned or time.monotonic() >= self._inventory_due:
                events.append(look.inventory(scheduler.system, obeys=self._apply))
                self._inventory_due = time.monotonic() + _INVENTORY_SECONDS
            elif not look.errors:
                events += changes(scheduler, node, told.tasks, look.tasks)
            await client.publish(*events, WitnessHeartbeat(node=node))
            self._told = look
            if turned:
                self._announce(look)

    def _announce(self, look: Look) -> None:
        if look.errors:
            log.error("%s", printable(f"Cannot see all of {look.node}: {look.error}"))
        else:
            manner = "obeying kills" if self._apply else "only looking"
            log.info("%s", printable(f"Watching {look.node}, {manner}; tasks: {len(look.tasks)}"))

    async def _in_thread(self, work: Callable[[], _Result]) -> _Result:
        """One at a time. The thread is a daemon, so that one that hangs does not keep the witness from ending."""
        hung = TrueupError(f"reading the processes has taken over {_LOOK_SECONDS:.0f} s")
        if self._busy is not None and not self._busy.done():
            raise hung
        future: Future[_Result] = Future()
        future.set_running_or_notify_cancel()
        self._busy = future  # type: ignore[assignment]

        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(future), _LOOK_SECONDS)
        except TimeoutError:
            raise hung from None
