"""One shard's rows and indexes, in RocksDB."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

import orjson
from rocksdict import BlockBasedOptions, Cache, DBCompressionType, Options, Rdict, ReadOptions, WriteBatch

from trueup.core import INDEX_VERSION, StoreError
from trueup.errors import TrueupError
from trueup.log.changelog import FIRST_FORMAT, HEAD_KEY, Head
from trueup.store.directory import discard, record_format

log = logging.getLogger(__name__)

RESTORE_POINT_KEY = b"\0mark"
INDEX_KEY = b"\0index"
LINK_PREFIX = b"\0link"

Rows = Mapping[bytes, bytes | None]


class RestorePoint(NamedTuple):
    """How far one copy has come. It is not in the changelog."""

    head_offset: int | None
    """Where the changelog holds the last head that this copy has."""
    current_at: float
    """When the copy last had every deletion, in Unix seconds."""
    indexed: bool = True
    """False until a rebuild has all the rows, and while the indexes are of another version than the core's."""


class Databases(Protocol):
    """A Faust table's databases, one a partition."""

    def partition_path(self, partition: int) -> Path: ...
    def open_partition(self, partition: int) -> Rdict: ...
    def close_partition(self, partition: int) -> None: ...


def rocksdb_options(cache: Cache) -> Options:
    """All partitions share `cache`, where Faust would give each 2 GiB."""
    blocks = BlockBasedOptions()
    blocks.set_block_cache(cache)
    blocks.set_bloom_filter(10, False)
    options = Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(blocks)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_write_buffer_size(16 << 20)
    options.set_max_write_buffer_number(2)
    # Each new task is first looked for, and a filter says that it is absent without a search of the write buffer.
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    options.set_max_open_files(256)
    options.set_keep_log_file_num(2)
    return options


def _link(number: int) -> bytes:
    return LINK_PREFIX + number.to_bytes(8)


class Snapshot:
    """The core's rows as they were when this was made. Close it before the store, which it keeps open."""

    def __init__(self, db: Rdict, failure: Callable[[str, Exception], Exception]) -> None:
        self._failure = failure
        bounds = ReadOptions()
        bounds.set_iterate_upper_bound(b"a")
        bounds.fill_cache(False)  # type: ignore[call-arg]
        self._cursor = db.iter(bounds)
        self._cursor.seek(b"A")

    def take(self, size: int) -> list[tuple[bytes, bytes]]:
        """The next rows, up to about `size` bytes."""
        rows = []
        while size > 0 and self._cursor.valid():
            rows.append((self._cursor.key(), value := self._cursor.value()))
            size -= len(value)
            self._cursor.next()
        try:
            self._cursor.status()
        except Exception as error:
            raise self._failure("read", error) from None
        return rows

    def close(self) -> None:
        del self._cursor


class Damaged(StoreError):
    """The store has lost some of its data."""


class ShardStore:
    """The core's `Store`. It is a copy of the changelog, so it can always be thrown away."""

    def __init__(self, databases: Databases, partition: int) -> None:
        self._databases = databases
        self._partition = partition
        self.path = databases.partition_path(partition)
        self.damage: str | None = None
        self._recorded_format, self._writes = FIRST_FORMAT, 0
        try:
            self._open()
        except Damaged as error:
            self.damage = str(error)
        except BaseException:
            self.close()
            raise
        # Only now, since the error's frames may keep the database open.
        if self.damage:
            self.discard_damaged()

    def _open(self) -> None:
        try:
            self._db = self._databases.open_partition(self._partition)
        except Exception as error:
            raise self._failure("open", error) from None
        # With a damaged MANIFEST, RocksDB opens without a word and has the latest writes but not some before them.
        # Each write deletes the last one's link, so a gap leaves a link too many, or takes the very first away.
        links = [int.from_bytes(key[-8:]) for key in self.keys(_link(0), _link(2**63), 3)]
        if (links or self.restore_point) and (len(links) != 2 or links[0] != 0):
            raise Damaged("some of its earlier writes are missing")
        self._writes = links[-1] if links else 0

    def _failure(self, verb: str, error: Exception) -> Exception:
        """rocksdict raises nothing more specific than `Exception`."""
        if any(sign in str(error) for sign in ("Corruption", "No such file")):
            return Damaged(" ".join(str(error).split()))
        return TrueupError(f"cannot {verb} {self.path}: {error}")

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._db.get(key)
        except Exception as error:
            raise self._failure("read", error) from None
        return value

    def keys(self, start: bytes, stop: bytes, limit: int) -> list[bytes]:
        # Without the bound, RocksDB would step over every deleted key that follows the range.
        bounds = ReadOptions()
        bounds.set_iterate_upper_bound(stop)
        cursor = self._db.iter(bounds)
        try:
            cursor.seek(start)
            keys: list[bytes] = []
            while len(keys) < limit and cursor.valid():
                keys.append(cursor.key())
                cursor.next()
            # A failed read looks like the end of the range, and a missing row could get a task killed.
            cursor.status()
        except Exception as error:
            raise self._failure("read", error) from None
        finally:
            del cursor
        return keys

    def snapshot(self) -> Snapshot:
        return Snapshot(self._db, self._failure)

    @property
    def head(self) -> Head | None:
        value = self.get(HEAD_KEY)
        return Head.decode(value) if value else None

    @property
    def restore_point(self) -> RestorePoint | None:
        value = self.get(RESTORE_POINT_KEY)
        if not value:
            return None
        head_offset, current_at, has_first_indexes = orjson.loads(value)
        if has_first_indexes:
            return RestorePoint(head_offset, current_at, INDEX_VERSION == 1)
        return RestorePoint(head_offset, current_at, self.get(INDEX_KEY) == self._index_stamp(self._writes))

    @staticmethod
    def _index_stamp(writes: int) -> bytes:
        """With the number of the write, since the first release leaves this row alone when it writes."""
        return orjson.dumps((INDEX_VERSION, writes))

    def write(self, rows: Rows, index: Rows, point: RestorePoint) -> None:
        """All of it or, after a crash, none of it."""
        if (head := rows.get(HEAD_KEY)) and (version := Head.decode(head).format) > self._recorded_format:
            record_format(self.path.parent, version)
            self._recorded_format = version
        batch = WriteBatch(raw_mode=True)
        put, delete = batch.put, batch.delete
        for changes in (rows, index):
            # RocksDB finds each key's place sooner when it is near the last one's.
            for key in sorted(changes):
                if (value := changes[key]) is None:
                    delete(key)
                else:
                    put(key, value)
        # The first release knows only this flag. It is told that it has no indexes, and so makes its own.
        put(RESTORE_POINT_KEY, orjson.dumps((*point[:2], point.indexed and INDEX_VERSION == 1)))
        if INDEX_VERSION > 1:
            put(INDEX_KEY, self._index_stamp(self._writes + 1) if point.indexed else b"")
        if self._writes:
            delete(_link(self._writes))
        else:
            put(_link(0), b"")
        put(_link(self._writes + 1), b"")
        try:
            self._db.write(batch)
        except Exception as error:
            raise self._failure("write to", error) from None
        self._writes += 1

    def discard_damaged(self) -> None:
        log.warning("The store %s is damaged and will be rebuilt: %s", self.path, self.damage)
        self.damage = None
        self.wipe()

    def wipe(self) -> None:
        self.close()
        discard(self.path)
        self._open()

    def close(self) -> None:
        self._databases.close_partition(self._partition)
