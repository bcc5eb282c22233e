"""Small versioned SQLite files, and locks that keep two programs off the same one. Not public."""

import sqlite3
from pathlib import Path
from typing import IO

from trueup.errors import TrueupError
from trueup.kafka import locks


def claim(path: Path) -> IO[bytes]:
    """Take sole use of a file or directory, until the result is closed."""
    lock = locks.acquire(path.with_name(path.name + ".lock"))
    if lock is None:
        raise TrueupError(f"{path} is in use by another process")
    return lock


def open_database(path: Path | None, schema: str, version: int) -> sqlite3.Connection:
    """Open or create a database, in memory if it has no path. Another format is refused untouched."""
    try:
        database = sqlite3.connect(path or ":memory:")
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found == 0:
            database.executescript(f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT")
    except sqlite3.Error as error:
        raise TrueupError(f"cannot open {path}: {error}") from error
    if found not in (0, version):
        database.close()
        raise TrueupError(f"{path} has format {found}, and this trueup reads format {version}")
    return database


def make_directory(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TrueupError(f"cannot write in {path}: {error.strerror}") from None
