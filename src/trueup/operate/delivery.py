"""Sends an operator's change, and sees that every partition takes it.

It reads only what the workers commit from then on, so the size of their state does not matter. A partition
has taken a change only if it has committed a row that shows it: having read past it proves nothing.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from aiokafka import ConsumerRecord
from aiokafka.errors import KafkaError

from trueup.client.sender import checked_encoding
from trueup.errors import TrueupError
from trueup.log.changelog import HEAD_KEY
from trueup.log.changelog_reader import ChangelogReader
from trueup.log.shards import CLUSTER, Shard
from trueup.messages import Approval, Event
from trueup.operate.link import Link, Offsets
from trueup.operate.workers import list_workers

Result = Literal["taken", "no_worker", "timed_out", "overruled", "ignored", "unseen"]

_MARK_SECONDS = 2
# Kafka acknowledges nothing until it has given up on a frozen broker, which takes it 10 to 20 s.
_SEND_SECONDS = 45
_ROLL_CALL_SECONDS = 1
# For a worker's clock, which dates its rows, being behind the broker's.
_LOOK_BACK_MS = 10_000
# Enough to reach back to a shard's summary, unless its last transaction was a very large one.
_LAST_ROWS = 2000


class Change(NamedTuple):
    event: Event
    keys: tuple[bytes, ...]
    """The row that it changes, in either stage. With none, the shard's summary stands for that row."""
    read: Callable[[bytes, bytes], Any] | None
    """Reads such a row from its key and value."""
    shows_in: Callable[[Any], bool]
    """Whether such a row is as the change leaves it."""
    before: Sequence[Event] = ()
    """Events that go to the same partition first."""
    restrains: bool = False
    """It only holds commands back, which the workers' gates do before they have taken it."""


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
    """The row of the shard that the change was sent to, once that has taken it."""
    holds: bool = False
    """For a change that restrains: whether it is known to stop commands everywhere, taken or not."""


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
    if change.restrains:
        on_its_way = delivery.result in ("no_worker", "timed_out")
        delivery.holds = delivery.result == "taken" or (on_its_way and await _workers_look_ahead(link))
    return delivery


def _home(link: Link, change: Change) -> Shard:
    """The shard that a change is sent to. Only the cluster stage passes it on."""
    return link.shard_of(change.event.key) if change.event.topic == "events" else CLUSTER


async def _send(link: Link, change: Change) -> Delivery:
    records = [(checked_encoding(each), each.key.encode()) for each in (*change.before, change.event)]
    home = _home(link, change)
    topic, partition = link.source(home)
    async with link.connection.producer() as producer, asyncio.timeout(_SEND_SECONDS):
        # One by one, so that none is in the log without those before it.
        for value, key in records:
            receipt = await producer.send_and_wait(topic, value, key, partition)
    is_passed_on = home == CLUSTER and not isinstance(change.event, Approval)
    return Delivery(receipt.offset, receipt.timestamp, list(link.shards) if is_passed_on else [home])


async def _workers_look_ahead(link: Link) -> bool:
    """Since version 2 of the rules, which one shard has only once every shard is ready for it."""
    partition = link.changelog(CLUSTER)
    changelog = ChangelogReader(CLUSTER, partition.topic)
    with suppress(KafkaError, TimeoutError, TrueupError):
        async with asyncio.timeout(_MARK_SECONDS):
            end = (await link.ends([partition]))[partition]
            async for records in link.read(partition, end - _LAST_ROWS, end):
                changelog.read(records)
    return changelog.summary.health.rules > 1


async def _marks_at(link: Link, moment: int) -> Offsets:
    marks = await link.ends(map(link.changelog, link.shards))
    for partition in marks:
        if (offset := await link.offset_at(partition, moment - _LOOK_BACK_MS)) is not None:
            marks[partition] = offset
    return marks


async def _watch(link: Link, change: Change, delivery: Delivery, marks: Offsets) -> None:
    shards = delivery.waiting
    watches = {link.changelog(shard): _Watch(link, shard, change, delivery.offset) for shard in shards}
    home, roll_call = watches[link.changelog(_home(link, change))], time.monotonic() + _ROLL_CALL_SECONDS
    async with link.tail({partition: marks[partition] for partition in watches}) as tail:
        while not all(each.passed for each in watches.values()):
            for partition, records in (await tail.poll(50)).items():
                watches[partition].read(records)
            if home.passed and not home.shows:
                delivery.result = "overruled"
                return
            if home.passed:
                delivery.row = home.row
                delivery.taken = [each.shard for each in watches.values() if each.passed and each.shows]
                delivery.waiting = [shard for shard in shards if shard not in delivery.taken]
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
        self._change, self._offset, self._is_home = change, offset, shard == _home(link, change)
        self._changelog = ChangelogReader(shard, link.changelog(shard).topic)

    @property
    def shows(self) -> bool:
        return self.row is not None and self._change.shows_in(self.row)

    def read(self, records: list[ConsumerRecord]) -> None:
        for record in records:
            if self.passed:
                return
            rows = self._changelog.read([record])
            if self._change.read is None:
                self.row = self._changelog.summary
            else:
                for key in rows.keys() & self._change.keys:
                    self.row = (value := rows[key]) and self._change.read(key, value)
            self.passed = record.key == HEAD_KEY and self._has_passed()

    def _has_passed(self) -> bool:
        """A change is in force from when it is applied, however long the work that it makes goes on."""
        if self._is_home:
            return self._changelog.summary.has_applied(self._offset)
        # Timers that fired just before the change are forwarded under its offset too.
        forwarded, _ = self._changelog.summary.last_forward_from(*CLUSTER)
        return forwarded > self._offset or (forwarded == self._offset and self.shows)
