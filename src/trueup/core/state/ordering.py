"""Ordered reads that see pending writes."""

from bisect import bisect_left, insort
from typing import Final

from trueup.core.state.keys import after_prefix
from trueup.core.state.store import Store

_FIRST_READ: Final = 8
_LARGEST_READ: Final = 512
_MAX_WINDOWS: Final = 10_000


class _Window:
    """Every member of a bucket from `low` up to `high`; to its end if that is None.

    A store is slow to step over freshly deleted keys, and queues are emptied from the front. A window remembers
    that the front is empty.
    """

    __slots__ = ("high", "low", "members", "read_size")

    def __init__(self, start: bytes) -> None:
        self.low = start
        self.high: bytes | None = start
        self.members: list[bytes] = []
        self.read_size = _FIRST_READ

    def covers(self, suffix: bytes) -> bool:
        return self.low <= suffix and (self.high is None or suffix < self.high)


class Ordering:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._added: dict[bytes, set[bytes]] = {}
        self._removed: set[bytes] = set()
        self._windows: dict[bytes, _Window] = {}

    def add(self, bucket: bytes, suffix: bytes) -> None:
        key = bucket + suffix
        if key in self._removed:
            self._removed.remove(key)
        elif (added := self._added.get(bucket)) is None:
            self._added[bucket] = {suffix}
        else:
            added.add(suffix)
        window = self._windows.get(bucket)
        if window is not None and window.covers(suffix):
            insort(window.members, suffix)
            if len(window.members) > 2 * _LARGEST_READ:
                window.high = window.members[_LARGEST_READ]
                del window.members[_LARGEST_READ:]

    def remove(self, bucket: bytes, suffix: bytes) -> None:
        added = self._added.get(bucket)
        if added is not None and suffix in added:
            added.remove(suffix)
        else:
            self._removed.add(bucket + suffix)
        window = self._windows.get(bucket)
        if window is not None and window.covers(suffix):
            del window.members[bisect_left(window.members, suffix)]

    def first(self, bucket: bytes, start: bytes) -> bytes | None:
        window = self._windows.get(bucket)
        if window is None or start < window.low or (window.high is not None and start > window.high):
            window = self._windows[bucket] = _Window(start)
        while (place := bisect_left(window.members, start)) == len(window.members):
            if window.high is None:
                return None
            if window.members:
                window.low, window.members = start, []
            self._extend(bucket, window, window.high)
        return window.members[place]

    def take_changes(self) -> tuple[list[bytes], set[bytes]]:
        """The keys added and removed. The store must have them before the next read."""
        added = [bucket + suffix for bucket, suffixes in self._added.items() for suffix in suffixes]
        removed, self._added, self._removed = self._removed, {}, set()
        if len(self._windows) > _MAX_WINDOWS:
            # The short buckets are the partition's own queues, where a window saves most.
            self._windows = {bucket: window for bucket, window in self._windows.items() if len(bucket) <= 3}
        return added, removed

    def _extend(self, bucket: bytes, window: _Window, start: bytes) -> None:
        stored = self._store.keys(bucket + start, after_prefix(bucket), window.read_size)
        high = stored[-1][len(bucket) :] + b"\0" if len(stored) == window.read_size else None
        members = [key[len(bucket) :] for key in stored if key not in self._removed]
        members += [s for s in self._added.get(bucket, ()) if start <= s and (high is None or s < high)]
        members.sort()
        window.members, window.high = members, high
        window.read_size = min(4 * window.read_size, _LARGEST_READ)
