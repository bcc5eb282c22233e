"""A history summed up, as one JSON object."""

from collections.abc import Iterator
from typing import Any

from trueup.audit.history.recording import History
from trueup.audit.scope import exact_stamp
from trueup.audit.scratch import Database
from trueup.core.inspect import DRIFTS

Json = dict[str, Any]

MOST_LISTED = 10

_HOUR = 3_600_000
_TIMES = ("time", "began")
_DRIFT = """COUNT(DISTINCT key) AS tasks, TOTAL(end - start) / 1000 AS seconds,
    IFNULL(MAX(end - start), 0) / 1000.0 AS longest, COUNT(*) FILTER (WHERE outcome = 'ongoing') AS ongoing"""
_FATES = ", ".join(
    f"COUNT(*) FILTER (WHERE fate = '{each}') AS {each}" for each in ("sent", "would_send", "held")
)
_STRETCH = "job, task, attempt, slot, node, kind, began, (end - start) / 1000.0 AS seconds, outcome"
_REPAIRS = "FROM commands WHERE action != 'probe'"
_MEASURED = "FROM measured WHERE key NOT IN (SELECT key FROM drift WHERE outcome = 'wanted')"
_FAILED = "FROM findings WHERE kind IN ('refused', 'stuck')"


def report_of(history: History) -> Json:
    database, span, asked = history.database, history.span(), history.asked
    start, end = span or (None, None)
    expired = history.kept_from is not None and history.kept_from > (asked.since or 0)
    gaps = history.gaps()
    return {
        "type": "report",
        "prefix": history.prefix,
        "job": asked.job,
        "asked_from": exact_stamp(asked.since),
        "from": exact_stamp(start),
        "to": exact_stamp(end),
        "seconds": (span[1] - span[0]) / 1000 if span else 0,
        "expired": expired,
        "complete": bool(span) and not gaps and (asked.since is None or start == asked.since),
        "gaps": gaps,
        "drift": _drift(database),
        "commands": _commands(database),
        "wanted_after_all": _listed(
            database, _STRETCH, "FROM drift WHERE killing AND outcome = 'wanted'", "began"
        ),
        "failures": _failures(database),
        "orphans": _orphans(database),
        "outages": _one(
            database, f"SELECT {_DRIFT.replace('tasks', 'nodes')} FROM stretches WHERE kind = 'outage'"
        ),
        "findings": dict(database.query("SELECT kind, COUNT(*) FROM findings GROUP BY 1 ORDER BY 2 DESC, 1")),
    }


class DriftOverTime:
    """For a chart: how many tasks had drifted at some moment of each interval."""

    def __init__(self, history: History) -> None:
        self._database = history.database

    def span(self) -> tuple[int, int] | None:
        first, last = self._database.query("SELECT MIN(start), MAX(end) FROM drift").fetchone()
        return None if first is None else (first, last)

    def over_time(self, start: int, width: int) -> Iterator[tuple[int, str, int]]:
        statement = """
            WITH RECURSIVE spread (key, kind, n, last) AS (
                SELECT key, kind, (start - ?1) / ?2, (MAX(start, end - 1) - ?1) / ?2 FROM drift
                UNION ALL SELECT key, kind, n + 1, last FROM spread WHERE n < last
            ) SELECT n, kind, COUNT(DISTINCT key) FROM spread GROUP BY 1, 2"""
        return self._database.query(statement, start, width)


def _drift(database: Database) -> Json:
    def by(what: str) -> Json:
        source = f"FROM drift WHERE {what} IS NOT NULL GROUP BY {what}"
        return _listed(database, f"{what}, {_DRIFT}", source, f"seconds DESC, tasks DESC, {what}")

    return _one(database, f"SELECT {_DRIFT} FROM drift") | {
        "kinds": {
            kind: _one(database, f"SELECT {_DRIFT} FROM drift WHERE kind = ?", kind) for kind in DRIFTS
        },
        "jobs": by("job"),
        "nodes": by("node"),
        "stretches": _listed(database, _STRETCH, "FROM drift", "seconds DESC, key"),
        **_one(database, "SELECT COUNT(*) AS brief FROM stretches WHERE brief AND kind != 'outage'"),
    }


def _commands(database: Database) -> Json:
    holds = f"SELECT held_by, COUNT(*) {_REPAIRS} AND fate = 'held' GROUP BY 1 ORDER BY 2 DESC, 1"
    reasons = f"SELECT action, reason, {_FATES} {_REPAIRS} GROUP BY 1, 2 ORDER BY COUNT(*) DESC, 1, 2"
    return _one(database, f"SELECT {_FATES}, COUNT(*) FILTER (WHERE still) AS still_withheld {_REPAIRS}") | {
        "by_reason": _rows(database, reasons),
        "held_by": dict(database.query(holds)),
        "probes": _one(database, f"SELECT {_FATES} FROM commands WHERE action = 'probe'"),
    }


def _failures(database: Database) -> Json:
    counts = (
        "COUNT(*) FILTER (WHERE kind = 'refused') AS refused, COUNT(*) FILTER (WHERE kind = 'stuck') AS stuck"
    )
    fields = "time, kind, command, action, job, task, node, why"
    return (
        _one(database, f"SELECT {counts} {_FAILED}")
        | _one(database, "SELECT COUNT(*) AS still_stuck FROM still_stuck")
        | _listed(database, fields, _FAILED, "time DESC")
    )


def _orphans(database: Database) -> Json:
    def held(name: str, unit: int = 1) -> Json | None:
        sums = f"TOTAL({name} * (end - start)) / {unit * _HOUR} AS hours, TOTAL(end - start) / {_HOUR} AS task_hours"
        measured = _one(
            database, f"SELECT COUNT(DISTINCT key) AS tasks, {sums} {_MEASURED} AND {name} IS NOT NULL"
        )
        return measured if measured["tasks"] else None

    totals = f"SELECT COUNT(DISTINCT key) AS tasks, TOTAL(end - start) / {_HOUR} AS task_hours FROM orphans"
    return _one(database, totals) | {
        "cpu": held("cpus"),
        "memory_gib": held("memory", 1 << 30),
        "gpu": held("gpus"),
    }


def _listed(database: Database, fields: str, source: str, order: str) -> Json:
    """How many there are, and the first few."""
    count = _one(database, f"SELECT COUNT(*) AS count FROM (SELECT 1 {source})")
    return count | {
        "listed": _rows(database, f"SELECT {fields} {source} ORDER BY {order} LIMIT {MOST_LISTED}")
    }


def _one(database: Database, statement: str, *values: Any) -> Json:
    return _rows(database, statement, *values)[0]


def _rows(database: Database, statement: str, *values: Any) -> list[Json]:
    cursor = database.query(statement, *values)
    names = [column[0] for column in cursor.description]
    return [
        {
            name: exact_stamp(value) if name in _TIMES else value
            for name, value in zip(names, row, strict=True)
        }
        for row in cursor
    ]
