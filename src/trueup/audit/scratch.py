"""Temporary storage on disk, so that memory does not grow with the journal or with the cluster."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rocksdict import Cache, Rdict

from trueup.core import Changes, reindex
from trueup.errors import TrueupError
from trueup.store.shard_store import RestorePoint, ShardStore, rocksdb_options

_CACHE_BYTES = 32 << 20


class _Directory:
    def __init__(self, path: Path) -> None:
        self._path = path

    def partition_path(self, partition: int) -> Path:
        return self._path

    def open_partition(self, partition: int) -> Rdict:
        self._db = Rdict(str(self._path), rocksdb_options(Cache(_CACHE_BYTES)))
        return self._db

    def close_partition(self, partition: int) -> None:
        self._db.close()


class ScratchStore(ShardStore):
    def apply(self, changes: Changes) -> None:
        self.write(changes.rows, changes.index, RestorePoint(None, 0))

    def load(self, rows: dict[bytes, bytes | None]) -> None:
        """Write rows that come without their indexes."""
        self.apply(Changes(rows, reindex(self, rows)))


@contextmanager
def scratch_store() -> Iterator[ScratchStore]:
    with (
        tempfile.TemporaryDirectory(prefix="trueup-audit-") as directory,
        closing(ScratchStore(_Directory(Path(directory)), 0)) as store,
    ):
        yield store


class Database:
    """SQLite, for matching and sorting. Its file has no name, so nothing is left however the process ends."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript("PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE")

    def define(self, schema: str) -> None:
        self._db.executescript(schema)

    def insert(self, table: str, *row: Any) -> None:
        self._db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)

    def query(self, statement: str, *values: Any) -> sqlite3.Cursor:
        return self._db.execute(statement, values)

    def close(self) -> None:
        self._db.close()


@contextmanager
def scratch_database() -> Iterator[Database]:
    try:
        with closing(Database()) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise TrueupError(f"cannot use temporary storage: {error}; set TMPDIR to a place with room") from None
