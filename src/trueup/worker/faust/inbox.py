"""Read a partition from a chosen offset, with no gap and no repeat, although Faust may drop what it fetched."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol

from faust.types import TP

_BUFFER_BYTES = 4 << 20
_RECORD_OVERHEAD_BYTES = 300


class Fetched(Protocol):
    """A record as aiokafka's parser makes it."""

    offset: int
    timestamp: int
    key: bytes
    value: bytes | None
    headers: list[tuple[str, bytes]]


class OutOfRange(Exception):
    """The partition does not hold the offset that was asked for."""


@dataclass
class Batch:
    """All committed records from `start` up to `end`. Transaction markers take offsets too, so it may be empty."""

    inbox: "Inbox"
    start: int
    end: int
    log_end: int
    records: list[Fetched] = field(default_factory=list)
    out_of_range: bool = False

    def __post_init__(self) -> None:
        self.size = sum([len(record.value or b"") + _RECORD_OVERHEAD_BYTES for record in self.records])


class Inbox:
    """One reader's place in one partition."""

    def __init__(self, offset: int) -> None:
        self.fetch_from = offset
        self.log_end: int | None = None
        self._received_to = offset
        self._batches: deque[Batch] = deque()
        self._size = 0
        self._arrived = asyncio.Event()

    @property
    def has_room(self) -> bool:
        return self._size < _BUFFER_BYTES

    def receive(self, batch: Batch) -> None:
        if batch.start > self._received_to:
            self.rewind()
        elif batch.end >= self._received_to:
            if batch.start < self._received_to:
                batch.records = [record for record in batch.records if record.offset >= self._received_to]
            self._received_to, self.log_end = batch.end, batch.log_end
            self._batches.append(batch)
            self._size += batch.size
            self._arrived.set()

    def rewind(self) -> None:
        """Fetch again whatever was fetched and has not arrived."""
        self.fetch_from = self._received_to

    async def take(self, timeout: float | None = None) -> Batch | None:
        """All that has arrived, as one batch; None if nothing does in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._arrived.wait()
        if not self._batches:
            return None
        whole = self._batches.popleft()
        while self._batches:
            batch = self._batches.popleft()
            whole.records += batch.records
            whole.end, whole.log_end = batch.end, batch.log_end
            whole.out_of_range |= batch.out_of_range
        self._size = 0
        self._arrived.clear()
        if whole.out_of_range:
            raise OutOfRange(whole.end)
        return whole


class Inboxes:
    """The partitions that are being read. The consumer fetches these, and pauses the rest."""

    def __init__(self, first_offset: Callable[[TP], Awaitable[int]], on_change: Callable[[], None]) -> None:
        self.first_offset = first_offset
        self._on_change = on_change
        self.open: dict[TP, Inbox] = {}

    @contextmanager
    def reading(self, partition: TP, offset: int) -> Iterator[Inbox]:
        inbox = self.open[partition] = Inbox(offset)
        self._on_change()
        try:
            yield inbox
        finally:
            del self.open[partition]

    def rewind(self) -> None:
        for inbox in self.open.values():
            inbox.rewind()
        self._on_change()
