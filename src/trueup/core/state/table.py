"""A stage's rows: read through a cache, changed in memory, and handed over in batches."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any, TypeVar

from trueup.core.state.base import Row
from trueup.core.state.codec import decode_row, encode_row, is_row_key
from trueup.core.state.keys import Entry, name, row_key
from trueup.core.state.ordering import Ordering
from trueup.core.state.store import Changes, Store, Writes

R = TypeVar("R", bound=Row)


class Table:
    """Rows are changed in place and then saved. Only one with a bare tag for its key may be kept over a flush."""

    def __init__(self, store: Store, cached_rows: int = 30_000) -> None:
        self._store = store
        self._cached_rows = cached_rows
        self._ordering = Ordering(store)
        self._rows: dict[bytes, Any] = {}
        self._entries: dict[bytes, list[Entry]] = {}
        self._unindexed: dict[int, Row] = {}
        self._changed: dict[bytes, Row | None] = {}
        self._by_name: defaultdict[type[Row], dict[str, Any]] = defaultdict(dict)

    def get(self, kind: type[R], key: bytes) -> R | None:
        row: R | None = self._rows.get(key, kind)
        return self._load(key) if row is kind else row  # type: ignore[comparison-overlap]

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
        self._rows[bucket + suffix] = self._unindexed[id(row)] = row
        self._ordering.add(bucket, suffix)
        return row

    def save(self, row: Row) -> None:
        self._unindexed[id(row)] = row

    def delete(self, row: Row) -> None:
        bucket, suffix = row.bucket(), row.suffix()
        key = bucket + suffix
        self._rows[key] = self._changed[key] = None
        self._by_name.pop(type(row), None)
        self._ordering.remove(bucket, suffix)
        for entry in self._entries.pop(key, ()):
            self._ordering.remove(*entry)

    def flush(self) -> Changes:
        """All that has changed since the last flush. The store must have it before the table is used again."""
        self._index()
        added, removed = self._ordering.take_changes()
        rows: Writes = {
            key: None if row is None else encode_row(row)
            for key, row in self._changed.items()
            if row is not None or key in removed
        }
        index: Writes = {key: b"" for key in added if key not in rows}
        index.update((key, None) for key in removed if key not in rows)
        self._changed = {}
        self._evict()
        return Changes(rows, index)

    def _load(self, key: bytes) -> Any:
        value = self._store.get(key)
        row = self._rows[key] = None if value is None else decode_row(key, value)
        if row is not None and (entries := row.entries(key)):
            self._entries[key] = entries
        return row

    def _index(self) -> None:
        rows, entries, ordering = self._rows, self._entries, self._ordering
        for row in self._unindexed.values():
            key = row.key()
            if rows.get(key) is not row:
                continue
            self._changed[key] = row
            before, after = entries.get(key, []), row.entries(key)
            if before != after:
                entries[key] = after
                for entry in before:
                    if entry not in after:
                        ordering.remove(entry[0], entry[1])
                for entry in after:
                    if entry not in before:
                        ordering.add(entry[0], entry[1])
        self._unindexed.clear()

    def _evict(self) -> None:
        if len(self._rows) > self._cached_rows:
            self._by_name.clear()
            for key in list(islice(self._rows, len(self._rows) - self._cached_rows * 3 // 4)):
                if len(key) > 1:
                    del self._rows[key]
                    self._entries.pop(key, None)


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
