"""Keeps trueup's picture of a running system: a listing under a new epoch, then each change, and syncs."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from trueup.bridges.runtime.node_memory import NodeMemory
from trueup.bridges.runtime.ownership import OwnedSync, Owner, Ownership
from trueup.bridges.runtime.sending import now_millis
from trueup.bridges.sdk import Fields, Translation
from trueup.bridges.sdk.live import Gap, ListAgain, System, first_to_end
from trueup.client import Client, TrueupError
from trueup.messages import Command, Event, printable

log = logging.getLogger(__name__)

_SYNC_SECONDS = 2.0
_RETRY_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0, 15.0)
# A cluster's ids change slowly, and what is stored must keep up with them.
_IDENTIFY_SECONDS = 3600.0
_MAX_BACKLOG = 200_000
# Each inventory waits for all before it, and a whole batch must be acknowledged within the client's timeout.
_BATCH = 500


class Session:
    """One unbroken stretch of following a system."""

    def __init__(self, system: System, translation: Translation, client: Client, owner: Owner) -> None:
        self.system, self.translation, self.client, self.owner = system, translation, client, owner
        self._backlog: deque[Fields] = deque()
        self._stirred = asyncio.Event()
        self._listed = asyncio.Event()

    def listed(self, record: Fields) -> None:
        for part in self.translation.read(record):
            if isinstance(part, str):
                self.unreadable(part)
            else:
                part.apply()

    def unreadable(self, cause: str) -> None:
        self.translation.missed_a_record()
        log.warning("Skipped a record of %s: %s", self.system.name, printable(cause))

    def end_listing(self) -> None:
        self._listed.set()

    def changed(self, record: Fields) -> None:
        if len(self._backlog) >= _MAX_BACKLOG:
            raise Gap(f"fell {_MAX_BACKLOG} records behind {self.system.name}")
        self._backlog.append(record)
        self._stirred.set()

    def answer_probe(self, command: Command) -> bool:
        """Whether it was a probe, and the translation has answered it."""
        self._stirred.set()
        return command.action == "probe" and self.translation.answer_probe(command)

    async def listing(self) -> None:
        await self._listed.wait()

    async def publish(self, events: list[Event]) -> None:
        for start in range(0, len(events), _BATCH):
            await self.client.publish(*events[start : start + _BATCH])

    async def follow(self, after_sync: Callable[[], None]) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            # Whatever had come when the system answered is published before the sync.
            caught_up = await self.system.catch_up(self)
            await self._publish_backlog()
            if caught_up and self.translation.complete and len(self._backlog) <= _BATCH:
                await self.client.publish(OwnedSync(**dict(self.translation.sync()), bridge=self.owner))
                after_sync()
            due = clock() + _SYNC_SECONDS
            while clock() < due:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(due):
                        await self._stirred.wait()
                await self._publish_backlog()

    async def _publish_backlog(self) -> None:
        self._stirred.clear()
        for _ in range(len(self._backlog)):
            self.listed(self._backlog.popleft())
        self.translation.advance(now_millis())
        await self.publish(self.translation.take_events())


Responder = Callable[[Session], Coroutine[Any, Any, object]]


class LiveBridge:
    def __init__(
        self,
        system: System,
        patience: float,
        memory: NodeMemory,
        ownership: Ownership,
        respond: Responder | None,
    ) -> None:
        self._system, self._patience, self._respond = system, patience, respond
        self._memory, self._ownership = memory, ownership
        self._told: Translation | None = None
        self._failures = 0

    async def run(self, client: Client, reached: bool = False) -> None:
        """Once the system has been reached, losing it is only a gap."""
        complaint = None
        while True:
            epoch = max(now_millis(), self._memory.epoch + 1)
            try:
                async with self._system.connect(epoch, self._patience) as translation:
                    owner = await self._ownership.claim(await self._system.identity())
                    translation.advance(now_millis())
                    session = Session(self._system, translation, client, owner)
                    await first_to_end(
                        self._system.follow(session), self._tell(session), self._identify(session)
                    )
            except ListAgain as reason:
                log.info("%s; listing again", printable(str(reason)))
            except Gap as gap:
                if self._told is None and not reached:
                    raise TrueupError(str(gap)) from None
                if not self._failures or str(gap) != complaint:
                    complaint = str(gap)
                    log.warning("%s; will list again", printable(complaint))
            await asyncio.sleep(_RETRY_SECONDS[min(self._failures, len(_RETRY_SECONDS) - 1)])
            self._failures += 1

    async def _identify(self, session: Session) -> None:
        while True:
            await asyncio.sleep(_IDENTIFY_SECONDS)
            session.owner = await self._ownership.claim(await self._system.identity())

    async def _tell(self, session: Session) -> None:
        translation, memory = session.translation, self._memory
        await session.listing()
        memory.keep(translation.epoch, [*memory.nodes, *translation.nodes])
        await session.publish(translation.opening_events(self._told, memory.nodes))
        self._told = translation
        log.info(
            "Following %s under epoch %d: %s", self._system.name, translation.epoch, translation.summary()
        )

        def after_sync() -> None:
            memory.keep(translation.epoch, translation.nodes)
            # A stream that breaks at once each time must not have the system listed without pause.
            if now_millis() - translation.epoch > 1000 * _SYNC_SECONDS:
                self._failures = 0

        await first_to_end(session.follow(after_sync), *([self._respond(session)] if self._respond else []))
