"""What the commands that an audit counted were: when, why, and to whom. Every table sums to the same totals."""

from collections.abc import Iterator
from typing import Any, Literal

import orjson

from trueup.audit.matching import Candidate
from trueup.audit.scratch import Database

# With MIN, SQLite takes the other columns from the first try.
_SCHEMA = """
CREATE TABLE tries (id, time, action, reason, job, node);
CREATE VIEW activity AS SELECT MIN(time) AS time, action, reason, job, node, COUNT(*) AS tries FROM tries GROUP BY id
"""


class Activity:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.define(_SCHEMA)

    def add(self, candidate: Candidate) -> None:
        if candidate.kind == "command":
            command = orjson.loads(candidate.body)["record"]
            about = map(command.get, ("action", "reason", "job", "node"))
            self._database.insert("tries", command["id"], candidate.time, *about)

    def span(self) -> tuple[int, int] | None:
        first, last = self._database.query("SELECT MIN(time), MAX(time) FROM activity").fetchone()
        return None if first is None else (first, last)

    def by_reason(self) -> list[tuple[str, str, int, int]]:
        """Action, reason, commands and tries, the commonest first."""
        statement = (
            "SELECT action, reason, COUNT(*), SUM(tries) FROM activity GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2"
        )
        return self._database.query(statement).fetchall()

    def over_time(self, start: int, width: int) -> Iterator[tuple[int, str, int]]:
        """The number of an interval of that width, a reason, and a count."""
        statement = "SELECT (time - ?) / ?, reason, COUNT(*) FROM activity GROUP BY 1, 2"
        return self._database.query(statement, start, width)

    def most_affected(self, what: Literal["job", "node"], most: int) -> list[tuple[Any, ...]]:
        """A name, its kills, commands and tries; then the rest. Probes only ask, so they do not raise a name."""
        sums = "SUM(action = 'kill'), COUNT(*), SUM(tries) FROM activity"
        statement = (
            f"SELECT {what}, {sums} WHERE {what} IS NOT NULL "
            "GROUP BY 1 ORDER BY SUM(action != 'probe') DESC, 2 DESC, 3 DESC, 1"
        )
        rows = self._database.query(statement).fetchall()
        listed, rest = rows[:most], [row[1:] for row in rows[most:]]
        if rest:
            listed.append((f"({len(rest):,} more)", *map(sum, zip(*rest, strict=True))))
        nameless = self._database.query(f"SELECT {sums} WHERE {what} IS NULL").fetchone()
        return [*listed, (f"(no {what})", *nameless)] if nameless[1] else listed
