"""Sends an operator's change, and sees that every partition takes it.

It reads only what the workers commit from then on, so the size of their state does not matter. A partition
has taken a change only if it has committed a row that shows it: having read past it proves nothing.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from aiokafka import ConsumerRecord
from aiokafka.errors import KafkaError

from trueup.client.client import checked_encoding
from trueup.errors import TrueupError
from trueup.log.changelog import HEAD_KEY
from trueup.log.changelog_reader import ChangelogReader
from trueup.log.shards import CLUSTER, Shard
from trueup.messages import Node, Pause, Policy
from trueup.operate.link import Link, Offsets
from trueup.operate.workers import list_workers

Result = Literal["taken", "no_worker", "timed_out", "overruled", "ignored", "unseen"]

_MARK_SECONDS = 2
# Kafka acknowledges nothing until it has given up on a frozen broker, which takes it 10 to 20 s.
_SEND_SECONDS = 45
_ROLL_CALL_SECONDS = 1
# For a worker's clock, which dates its rows, being behind the broker's.
_LOOK_BACK_MS = 10_000


class Change(NamedTuple):
    event: Pause | Policy | Node
    keys: tuple[bytes, ...]
    """The row that it changes, in either stage."""
    read: Callable[[bytes, bytes], Any]
    """Reads such a row from its key and value."""
    shows_in: Callable[[Any], bool]
    """Whether such a row is as the change leaves it."""


@dataclass
class Delivery:
    offset: int
    time: int
    waiting: list[Shard]
    taken: list[Shard] = field(default_factory=list)
    result: Result = "timed_out"
    trouble: str | None = None
    """For `unseen`: why the changelogs could not be read."""
    row: Any = None
    """The cluster stage's row, once it has taken the change."""


async def deliver(link: Link, change: Change, seconds: float, on_sent: Callable[[], None]) -> Delivery:
    """Raises only if the change may not be in the log."""
    marks: Offsets = {}
    # No trouble with the changelogs may keep a pause waiting.
    with suppress(KafkaError, TimeoutError, TrueupError):
        async with asyncio.timeout(_MARK_SECONDS):
            marks = await link.ends(map(link.changelog, link.shards))
    delivery = await _send(link, change)
    on_sent()
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await _watch(link, change, delivery, marks or await _marks_at(link, delivery.time))
    except (KafkaError, TrueupError) as error:
        if delivery.waiting:
            delivery.result, delivery.trouble = "unseen", str(error)
    delivery.taken.sort()
    return delivery


async def _send(link: Link, change: Change) -> Delivery:
    event, value = change.event, checked_encoding(change.event)
    async with link.connection.producer() as producer, asyncio.timeout(_SEND_SECONDS):
        receipt = await producer.send_and_wait(link.topics.cluster, value, event.key.encode(), 0)
    return Delivery(receipt.offset, receipt.timestamp, list(link.shards))


async def _marks_at(link: Link, moment: int) -> Offsets:
    marks = await link.ends(map(link.changelog, link.shards))
    for partition in marks:
        if (offset := await link.offset_at(partition, moment - _LOOK_BACK_MS)) is not None:
            marks[partition] = offset
    return marks


async def _watch(link: Link, change: Change, delivery: Delivery, marks: Offsets) -> None:
    watches = {link.changelog(shard): _Watch(link, shard, change, delivery.offset) for shard in link.shards}
    cluster, roll_call = watches[link.changelog(CLUSTER)], time.monotonic() + _ROLL_CALL_SECONDS
    async with link.tail(marks) as tail:
        while not all(each.passed for each in watches.values()):
            for partition, records in (await tail.poll(50)).items():
                watches[partition].read(records)
            if cluster.passed and not cluster.shows:
                delivery.result = "overruled"
                return
            if cluster.passed:
                delivery.row = cluster.row
                delivery.taken = [each.shard for each in watches.values() if each.passed and each.shows]
                delivery.waiting = [shard for shard in link.shards if shard not in delivery.taken]
            if delivery.waiting and time.monotonic() >= roll_call:
                if await list_workers(link) == []:
                    delivery.result = "no_worker"
                    return
                roll_call = time.monotonic() + _ROLL_CALL_SECONDS
    if any(each.row is None for each in watches.values()):
        delivery.result = "ignored"
    else:
        delivery.result = "overruled" if delivery.waiting else "taken"


class _Watch:
    def __init__(self, link: Link, shard: Shard, change: Change, offset: int) -> None:
        self.shard, self.passed = shard, False
        self.row: Any = None
        self._change, self._offset = change, offset
        self._changelog = ChangelogReader(shard, link.changelog(shard).topic)

    @property
    def shows(self) -> bool:
        return self.row is not None and self._change.shows_in(self.row)

    def read(self, records: list[ConsumerRecord]) -> None:
        for record in records:
            if self.passed:
                return
            rows = self._changelog.read([record])
            for key in rows.keys() & self._change.keys:
                self.row = (value := rows[key]) and self._change.read(key, value)
            self.passed = record.key == HEAD_KEY and self._has_passed()

    def _has_passed(self) -> bool:
        """A change is in force from when it is applied, however long the work that it makes goes on."""
        if self.shard == CLUSTER:
            return self._changelog.summary.has_applied(self._offset)
        # Timers that fired just before the change are forwarded under its offset too.
        forwarded, _ = self._changelog.summary.last_forward_from(*CLUSTER)
        return forwarded > self._offset or (forwarded == self._offset and self.shows)
