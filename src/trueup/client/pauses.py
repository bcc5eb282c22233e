"""Whether a pause, a level or a policy has overtaken a command. Not public.

These lie among every node's heartbeats in the cluster topic. So that topic is read only when a command is about
to be obeyed, and only from where the worker stood in it when it decided on that command.
"""

import logging
import time
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from trueup.client.errors import Unreachable
from trueup.client.following import connecting
from trueup.core.inspect import ControlsView
from trueup.kafka import headers
from trueup.kafka.connection import Connection, close
from trueup.log.reading import read_control
from trueup.messages import Command, Pause, printable
from trueup.messages.controls import Control, PauseRule
from trueup.messages.times import to_millis

log = logging.getLogger(__name__)

# For a command that does not say where its worker stood: how long a pause may have been on its way to it.
_LOOK_BACK_MS = 60_000
_WAIT_MS = 10


class _Logged(NamedTuple):
    offset: int
    time: int
    event: Control


class Pauses:
    """It connects at the first command."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # Uncommitted records too, since anyone's open transaction would hide every later pause. To believe a
        # pause that is then aborted only costs a try.
        self._consumer = connection.new_consumer(
            isolation_level="read_uncommitted", fetch_max_wait_ms=_WAIT_MS
        )
        self._cluster = TopicPartition(connection.topics.cluster, 0)
        self._allowed: bool | None = None
        self._span = range(0)
        self._found: list[_Logged] = []
        """Every control in that span of offsets."""
        self._latest_time = 0
        self._announced: _Logged | None = None

    async def overtook(self, command: Command, record: ConsumerRecord) -> bool:
        """True even after the resume: the command may since have been withdrawn, and is sent again if not."""
        if self._allowed is False:
            return False
        try:
            pause = await self._overtaker(command, _known_to(record))
        except TopicAuthorizationFailedError:
            await self._go_blind()
            return False
        except KafkaError as error:
            place = f"{self._cluster.topic} at {self._connection.brokers}"
            raise Unreachable(f"cannot read the pauses in {place}: {error}") from None
        if pause is not None and pause != self._announced:
            self._announced = pause
            what = (
                f"pause of {pause.event.jobs}"
                if isinstance(pause.event, Pause)
                else f"latest {pause.event.type}"
            )
            log.info("Skipping the commands that came before the %s, which holds them", printable(what))
        return pause is not None

    async def aclose(self) -> None:
        await close(self._consumer)

    async def _overtaker(self, command: Command, known_to: int | None) -> _Logged | None:
        if self._allowed is None:
            await self._try_reading()
        end = (await self._consumer.end_offsets([self._cluster]))[self._cluster]
        if known_to is not None and known_to < end:
            return self._first_to_hold(command, await self._between(known_to + 1, end), since=0)
        decided = to_millis(command.time)
        times = {self._cluster: max(0, decided - _LOOK_BACK_MS)}
        first = (await self._consumer.offsets_for_times(times))[self._cluster]
        recent = await self._between(min(first.offset, end) if first else end, end)
        # Only a worker of the first release does not say where it stood, and it sends again only after a pause.
        return self._first_to_hold(
            command, [each for each in recent if isinstance(each.event, Pause)], decided
        )

    def _first_to_hold(self, command: Command, controls: list[_Logged], since: int) -> _Logged | None:
        """The control under which the command would have been held at some moment from `since` until now."""
        standing, decided = ControlsView({}), to_millis(command.time)
        now = max(round(time.time() * 1000), self._latest_time)
        for each, following in zip_longest(controls, controls[1:]):
            if not (
                isinstance(each.event, Pause) and PauseRule.sent_at(each.event, each.time).has_ended(decided)
            ):
                standing = standing.after(each.event, each.time)
            until = following.time if following else now
            if following and following.time <= since:
                continue
            start = max(each.time, since)
            beginnings = [
                rule.begins for rule in standing.pauses if rule.begins and start < rule.begins <= until
            ]
            if any(standing.would_hold(command, moment) for moment in (start, *beginnings)):
                return each
        return None

    async def _between(self, start: int, end: int) -> list[_Logged]:
        if start > self._span.stop or end < self._span.stop:
            self._span, self._found = range(start, start), []
        earlier = await self._read(start, self._span.start)
        self._found = [*earlier, *self._found, *await self._read(self._span.stop, end)]
        self._span = range(min(start, self._span.start), end)
        return [each for each in self._found if each.offset >= start]

    async def _read(self, start: int, end: int) -> list[_Logged]:
        found: list[_Logged] = []
        if start >= end:
            return found
        self._consumer.seek(self._cluster, start)
        self._consumer.resume(self._cluster)
        while await self._consumer.position(self._cluster) < end:
            for record in (await self._consumer.getmany(timeout_ms=_WAIT_MS)).get(self._cluster, ()):
                event = read_control(record.value, record.headers)
                self._latest_time = record.timestamp
                if record.offset < end and event is not None:
                    found.append(_Logged(record.offset, record.timestamp, event))
        self._consumer.pause(self._cluster)
        return found

    async def _try_reading(self) -> None:
        """The right to write shows a topic and its offsets, so only a fetch tells whether it may be read."""
        with connecting():
            await self._connection.start(self._consumer)
        if self._cluster.topic not in await self._consumer.topics():
            raise TopicAuthorizationFailedError(self._cluster.topic)
        self._consumer.assign([self._cluster])
        await self._consumer.seek_to_end(self._cluster)
        while self._consumer.highwater(self._cluster) is None:
            await self._consumer.getmany(timeout_ms=_WAIT_MS)
        self._consumer.pause(self._cluster)
        self._allowed = True

    async def _go_blind(self) -> None:
        self._allowed = False
        await self.aclose()
        log.warning(
            "This user may not read %s, so it cannot see a pause, and obeys the commands that were published "
            "before one. To have those skipped, grant it Read on that topic.",
            self._cluster.topic,
        )


def _known_to(record: ConsumerRecord) -> int | None:
    text = dict(record.headers).get(headers.CONTROLS)
    with suppress(ValueError):
        return max(-1, int(text or b""))
    return None
