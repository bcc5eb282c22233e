"""What the core needs of a store, and one that lives in memory."""

from itertools import islice
from typing import NamedTuple, Protocol

from sortedcontainers import SortedList

Writes = dict[bytes, bytes | None]


class StoreError(Exception):
    """A store's own failure. Unlike a rule's, it would not happen again in a replay, so no job is set aside for it."""


class Changes(NamedTuple):
    """What to write; None deletes. `index` follows from `rows`, so a changelog needs only those."""

    rows: Writes
    index: Writes  # type: ignore[assignment]


class Store(Protocol):
    def get(self, key: bytes) -> bytes | None: ...

    def keys(self, start: bytes, stop: bytes, limit: int) -> list[bytes]:
        """The first keys from `start` up to but without `stop`, rising."""
        ...


class MemoryStore:
    def __init__(self) -> None:
        self.values: dict[bytes, bytes] = {}
        self._order = SortedList()

    def get(self, key: bytes) -> bytes | None:
        return self.values.get(key)

    def keys(self, start: bytes, stop: bytes, limit: int) -> list[bytes]:
        return list(islice(self._order.irange(start, stop, inclusive=(True, False)), limit))

    def write(self, *batches: Writes) -> None:
        for writes in batches:
            for key, value in writes.items():
                if value is None:
                    if self.values.pop(key, None) is not None:
                        self._order.remove(key)
                else:
                    if key not in self.values:
                        self._order.add(key)
                    self.values[key] = value
