"""Reads and tells at once, until it is stopped. A receiver that is down holds up no other."""

import asyncio
import logging
import signal
import time
from dataclasses import dataclass, field

from trueup.client.service import first_to_end
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.operate.link import open_link
from trueup.operate.notify.choosing import Choice
from trueup.operate.notify.outbox import Outbox
from trueup.operate.notify.reading import Reading
from trueup.operate.notify.receivers import Receiver
from trueup.operate.notify.wording import Message

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 2.0, 300.0


@dataclass
class Notifier:
    connection: Connection
    outbox: Outbox
    receivers: list[Receiver]
    choice: Choice
    since: int | None
    quiet: float
    max_wait: float
    _news_at: float = field(default_factory=time.monotonic)
    _ready: bool = False

    async def run(self) -> bool:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await first_to_end(stop.wait(), self._keep_reading(), *map(self._keep_telling, self.receivers))
        return True

    async def run_once(self) -> bool:
        """Returns whether every receiver has been told of all that the topics hold."""

        async def tell_all(receiver: Receiver) -> bool:
            while self.outbox.has_news(receiver.key):
                if not await self._tell(receiver):
                    return False
            return True

        await self._read(to_the_end=True)
        return all(await asyncio.gather(*map(tell_all, self.receivers)))

    async def _read(self, *, to_the_end: bool) -> None:
        async with open_link(self.connection) as link:
            reading = Reading(link, self.outbox, self.choice, self._on_news)
            await reading.find_places(self.since)
            if not (self._ready or to_the_end):
                names = ", ".join(each.name for each in self.receivers)
                log.info("Ready: telling %s of %s", names, self.choice)
            self._ready = True
            await reading.follow(to_the_end=to_the_end)

    def _on_news(self) -> None:
        self._news_at = time.monotonic()

    async def _keep_reading(self) -> None:
        complaint = None
        while True:
            try:
                await self._read(to_the_end=False)
            except TrueupError as error:
                if not self._ready:
                    raise
                if str(error) != complaint:
                    log.warning("%s; trying again", complaint := str(error))
            await asyncio.sleep(_FIRST_RETRY_SECONDS)

    async def _keep_telling(self, receiver: Receiver) -> None:
        while True:
            while not (self._ready and self.outbox.has_news(receiver.key)):
                await asyncio.sleep(_LOOK_SECONDS)
            latest = time.monotonic() + self.max_wait
            while (left := min(latest, self._news_at + self.quiet) - time.monotonic()) > 0:
                await asyncio.sleep(left)
            wait = _FIRST_RETRY_SECONDS
            while not await self._tell(receiver):
                await asyncio.sleep(wait)
                wait = min(2 * wait, _LONGEST_RETRY_SECONDS)

    async def _tell(self, receiver: Receiver) -> bool:
        message = self.outbox.begun(receiver.key) or self.outbox.begin(receiver.key)
        sending = asyncio.create_task(self._send(receiver, message))
        try:
            return await asyncio.shield(sending)
        except asyncio.CancelledError:
            # Without the answer, the next start would send the message again.
            log.info("Stopping once %s has answered", receiver.name)
            await sending
            raise

    async def _send(self, receiver: Receiver, message: Message) -> bool:
        if trouble := await asyncio.to_thread(receiver.send, message):
            log.warning("Message %s is kept for %s: %s", message.id, receiver.name, trouble)
            return False
        self.outbox.delivered(receiver.key)
        log.info("Message %s went to %s: %s", message.id, receiver.name, message.title)
        return True
