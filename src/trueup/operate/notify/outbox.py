"""What has been read from Kafka and who has been told of it, in one file that outlasts a crash."""

import logging
import secrets
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from aiokafka import TopicPartition

from trueup.client.storage import claim, open_database
from trueup.errors import TrueupError
from trueup.operate.notify.wording import MOST_QUOTED, Message, News, message_of

log = logging.getLogger(__name__)

_SCHEMA = """
CREATE TABLE places (topic, partition, next, last, last_time, PRIMARY KEY (topic, partition));
CREATE TABLE news (number INTEGER PRIMARY KEY AUTOINCREMENT, time, label, line);
CREATE TABLE receivers (key PRIMARY KEY, choice, told, telling, id, title, body)
"""
_ANOTHER = "give each `trueup notify` a --name of its own"


class Place(NamedTuple):
    next: int
    last: int | None = None
    last_time: int | None = None
    """With `last`, the last record that was read. It shows whether the topic is still the same one."""


@contextmanager
def open_outbox(path: Path, prefix: str) -> Iterator["Outbox"]:
    try:
        lock = claim(path)
    except TrueupError as error:
        raise TrueupError(f"{error}; {_ANOTHER}, and a --data-dir that it may write in") from None
    try:
        with lock, closing(open_database(path, _SCHEMA, version=1)) as database:
            yield Outbox(database, prefix)
    except sqlite3.Error as error:
        raise TrueupError(f"cannot use {path}: {error}") from None


class Outbox:
    def __init__(self, database: sqlite3.Connection, prefix: str) -> None:
        self._db, self._prefix = database, prefix

    def serve(self, keys: list[str], choice: str) -> None:
        """A new receiver takes over from one that is no longer given, so that mending a URL loses nothing."""
        known = self._db.execute("SELECT key, told, choice FROM receivers").fetchall()
        if known and all(key not in keys and earlier != choice for key, _, earlier in known):
            raise TrueupError(f"this --name was last used for other URLs and another choice: {_ANOTHER}")
        dropped = {key: told for key, told, _ in known if key not in keys}
        (latest,) = self._db.execute("SELECT IFNULL(MAX(number), 0) FROM news").fetchone()
        told = min(dropped.values(), default=latest)
        if told < latest:
            heir = len(keys) > len(known) - len(dropped)
            log.warning(
                "What waited for a URL that is no longer given %s",
                "goes to the new one" if heir else "is dropped",
            )
        with self._db:
            self._db.executemany("DELETE FROM receivers WHERE key = ?", [(key,) for key in dropped])
            self._db.executemany(
                "INSERT OR IGNORE INTO receivers (key, told) VALUES (?, ?)", [(key, told) for key in keys]
            )
            self._db.execute("UPDATE receivers SET choice = ?", (choice,))

    def places(self) -> dict[TopicPartition, Place]:
        return {TopicPartition(*row[:2]): Place(*row[2:]) for row in self._db.execute("SELECT * FROM places")}

    def add(self, news: list[News], places: Mapping[TopicPartition, Place]) -> None:
        """In one transaction, so a record is neither taken twice nor passed over."""
        with self._db:
            self._db.executemany("INSERT INTO news (time, label, line) VALUES (?,?,?)", news)
            self._db.executemany(
                "REPLACE INTO places VALUES (?,?,?,?,?)", [(*at, *to) for at, to in places.items()]
            )

    def has_news(self, key: str) -> bool:
        query = "SELECT 1 FROM news WHERE number > (SELECT told FROM receivers WHERE key = ?) LIMIT 1"
        return self._db.execute(query, (key,)).fetchone() is not None

    def begun(self, key: str) -> Message | None:
        """A message that may have reached the receiver. It is sent again as it was."""
        query = "SELECT id, title, body FROM receivers WHERE key = ? AND telling IS NOT NULL"
        return Message(*row) if (row := self._db.execute(query, (key,)).fetchone()) else None

    def begin(self, key: str) -> Message:
        """One message for all that the receiver has yet to be told."""
        untold = "FROM news WHERE number > (SELECT told FROM receivers WHERE key = ?)"

        def select(fields: str, order: str = "") -> sqlite3.Cursor:
            return self._db.execute(f"SELECT {fields} {untold} {order}", (key,))

        last, *span = select("MAX(number), MIN(time), MAX(time)").fetchone()
        counts = dict(select("label, COUNT(*)", "GROUP BY 1 ORDER BY 2 DESC, 1"))
        # One of each kind comes first, so that a storm does not hide a rare finding.
        turns = f"ORDER BY ROW_NUMBER() OVER (PARTITION BY label ORDER BY number), number LIMIT {MOST_QUOTED}"
        first = [*map(News._make, select("time, label, line", turns))]
        message = message_of(secrets.token_hex(8), self._prefix, counts, tuple(span), first)
        with self._db:
            update = "UPDATE receivers SET telling = ?, id = ?, title = ?, body = ? WHERE key = ?"
            self._db.execute(update, (last, *message, key))
        return message

    def delivered(self, key: str) -> None:
        with self._db:
            self._db.execute("UPDATE receivers SET told = telling, telling = NULL WHERE key = ?", (key,))
            self._db.execute("DELETE FROM news WHERE number <= (SELECT MIN(told) FROM receivers)")
