"""A stage's rows: read through a cache, changed in memory, and handed over in batches."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, TypeVar, cast

from msgspec import Struct

from trueup.core.state.base import Row
from trueup.core.state.codec import ROW_TYPES, decode_row, is_row_key
from trueup.core.state.encoding import encode_row
from trueup.core.state.keys import Entry, name, row_key
from trueup.core.state.ordering import Ordering
from trueup.core.state.store import Changes, Store, Writes

R = TypeVar("R", bound=Row)


class _Cached(Struct, gc=False):
    """What is known of one key. It has nothing that the cycle collector would have to walk."""

    row: Row | None
    entries: tuple[Entry, ...] = ()
    is_changed: bool = False


class Table:
    """Rows are changed in place and then saved. Only one with a bare tag for its key may be kept over a flush."""

    def __init__(self, store: Store, cached_rows: int = 30_000) -> None:
        self._store = store
        self._cached_rows = cached_rows
        self._ordering = Ordering(store)
        self._cache: dict[bytes, _Cached] = {}
        self._unindexed: dict[int, Row] = {}
        self._changed: list[tuple[bytes, _Cached]] = []
        self._by_name: dict[type[Row], dict[str, Any]] = {kind: {} for kind in ROW_TYPES}

    def get(self, kind: type[R], key: bytes) -> R | None:
        return cast("R | None", (self._cache.get(key) or self._load(key)).row)

    def named(self, kind: type[R], text: str) -> R | None:
        """A row whose key is its tag and one name. Nearly every event asks for a job and a node."""
        row: R | None = self._by_name[kind].get(text)
        if row is None and (row := self.get(kind, kind.TAG + name(text))) is not None:
            self._by_name[kind][text] = row
        return row

    def first(self, bucket: bytes, start: bytes = b"") -> bytes | None:
        """The lowest suffix in a bucket that is not below `start`."""
        if self._unindexed:
            self._index()
        return self._ordering.first(bucket, start)

    def member(self, kind: type[R], bucket: bytes, suffix: bytes) -> R:
        row = self.get(kind, row_key(bucket, suffix))
        assert row is not None, f"an index entry has no row: {bucket + suffix!r}"
        return row

    def first_row(self, kind: type[R], bucket: bytes, start: bytes = b"") -> R | None:
        suffix = self.first(bucket, start)
        return None if suffix is None else self.member(kind, bucket, suffix)

    def add(self, row: R) -> R:
        """Store a row whose key is free."""
        bucket, suffix = row.bucket(), row.suffix()
        if (cached := self._cache.get(key := bucket + suffix)) is None:
            self._cache[key] = _Cached(row)
        else:
            cached.row = row
        self._unindexed[_identity(row)] = row
        self._ordering.add(bucket, suffix)
        return row

    def save(self, row: Row) -> None:
        self._unindexed[_identity(row)] = row

    def delete(self, row: Row) -> None:
        bucket, suffix = row.bucket(), row.suffix()
        cached = self._cache[key := bucket + suffix]
        self._note_change(key, cached)
        self._by_name[type(row)].clear()
        self._ordering.remove(bucket, suffix)
        for bucket, suffix in cached.entries:
            self._ordering.remove(bucket, suffix)
        cached.row, cached.entries = None, ()

    def flush(self) -> Changes:
        """All that has changed since the last flush. The store must have it before the table is used again."""
        self._index()
        added, removed = self._ordering.take_changes()
        rows: Writes = {}
        for key, cached in self._changed:
            cached.is_changed = False
            if cached.row is not None:
                rows[key] = encode_row(cached.row)
            elif key in removed:
                rows[key] = None
        index: Writes = {key: b"" for key in added if not is_row_key(key)}
        for key in removed:
            if not is_row_key(key):
                index[key] = None
        self._changed = []
        self._evict()
        return Changes(rows, index)

    def take_back(self, changes: Changes) -> None:
        """In place of writing what the last flush gave. The other rows stay cached, and a new stage may begin."""
        assert not self._changed and not self._unindexed
        for key in [*changes.rows, *(kind.TAG for kind in ROW_TYPES)]:
            self._cache.pop(key, None)
        self._forget_names()
        self._ordering = Ordering(self._store)

    def _load(self, key: bytes) -> _Cached:
        value = self._store.get(key)
        row = None if value is None else decode_row(key, value)
        cached = self._cache[key] = _Cached(row, () if row is None else tuple(row.entries(key)))
        return cached

    def _note_change(self, key: bytes, cached: _Cached) -> None:
        if not cached.is_changed:
            cached.is_changed = True
            self._changed.append((key, cached))

    def _index(self) -> None:
        ordering = self._ordering
        for row in self._unindexed.values():
            key = row.key()
            cached = self._cache.get(key)
            if cached is None or cached.row is not row:
                continue
            self._note_change(key, cached)
            before, after = cached.entries, tuple(row.entries(key))
            if before != after:
                cached.entries = after
                for bucket, suffix in before:
                    if not _has(after, bucket, suffix):
                        ordering.remove(bucket, suffix)
                for bucket, suffix in after:
                    if not _has(before, bucket, suffix):
                        ordering.add(bucket, suffix)
        self._unindexed.clear()

    def _evict(self) -> None:
        if len(self._cache) > self._cached_rows:
            self._forget_names()
            for key in list(islice(self._cache, len(self._cache) - self._cached_rows * 3 // 4)):
                if len(key) > 1:
                    del self._cache[key]

    def _forget_names(self) -> None:
        for rows in self._by_name.values():
            rows.clear()


def _identity(row: Row) -> int:
    """Without an address's last bits, which are all zero and would crowd a dict's slots."""
    return id(row) >> 4


def _has(entries: tuple[Entry, ...], bucket: bytes, suffix: bytes) -> bool:
    """Compiled, this is quicker than `in`, which would make a tuple."""
    return any(each[0] == bucket and each[1] == suffix for each in entries)


def reindex(store: Store, rows: Writes) -> Writes:
    """The index changes that go with changelog rows which are about to be written to `store`."""
    index: Writes = {}
    for key, value in rows.items():
        if is_row_key(key):
            before, after = _entry_keys(key, store.get(key)), _entry_keys(key, value)
            index.update((entry, None) for entry in before if entry not in after)
            index.update((entry, b"") for entry in after if entry not in before)
    return index


def index_afresh(rows: Iterable[tuple[bytes, bytes]]) -> Writes:
    """The index entries of rows that have none yet."""
    return {entry: b"" for key, value in rows for entry in _entry_keys(key, value)}


def _entry_keys(key: bytes, value: bytes | None) -> list[bytes]:
    return (
        [] if value is None else [bucket + suffix for bucket, suffix in decode_row(key, value).entries(key)]
    )
