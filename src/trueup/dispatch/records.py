"""The dispatcher's records: held in memory, written through to SQLite.

Times are the broker's, in Unix seconds, so that they can be compared with a command's whatever this host's clock says.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from trueup.client.storage import open_database
from trueup.dispatch.jobsfile import GroupDefinition, JobDefinition
from trueup.errors import TrueupError
from trueup.messages.fields import Outcome, Want

_SCHEMA = "CREATE TABLE records (kind TEXT, key TEXT, body TEXT NOT NULL, PRIMARY KEY (kind, key))"
_TIMES = ("logged", "closed", "heard", "began")


def task_key(job: str | None, name: str | None) -> str:
    return json.dumps([job, name])


class _Record(BaseModel, frozen=True):
    name: str

    @property
    def key(self) -> str:
        return self.name


class JobRecord(_Record, frozen=True):
    definition: JobDefinition
    # When this definition entered the log; None until it has.
    logged: float | None = None
    # Kept after a reap, so that the same entry in the file does not bring the job back.
    reaped: bool = False


class GroupRecord(_Record, frozen=True):
    definition: GroupDefinition


class TaskRecord(_Record, frozen=True):
    """A task's latest attempt."""

    job: str
    attempt: int = 0
    want: Want = "queued"
    outcome: Outcome | None = None
    node: str | None = None
    slot: int | None = None
    group: str | None = None
    item: str | None = None
    """Its name among the job's `tasks` in the file."""
    after: str | None = None
    avoid_node: str | None = None
    reported: bool = False
    command_id: str | None = None
    """The command that made this attempt."""
    logged: float | None = None
    """When this attempt first entered the log; None until it has."""
    closed: float | None = None

    @property
    def key(self) -> str:
        return task_key(self.job, self.name)

    @property
    def wanted(self) -> bool:
        return self.want in ("queued", "assigned", "running")


class NodeRecord(_Record, frozen=True):
    state: Literal["up", "draining", "gone"] = "up"
    heard: float = 0


class Progress(_Record, frozen=True):
    name: str = "progress"
    epoch: int = 0
    began: float | None = None
    """From when these records hold all that the dispatcher did."""
    bookmarks: dict[str, dict[int, int]] = {}


R = TypeVar("R", bound=_Record)


class RecordSet(Generic[R]):
    def __init__(self, database: sqlite3.Connection, kind: str, model: type[R]) -> None:
        self._database, self._kind = database, kind
        rows = database.execute("SELECT key, body FROM records WHERE kind = ? ORDER BY rowid", (kind,))
        self._rows: dict[str, R] = {key: model.model_validate_json(body) for key, body in rows}
        self._unwritten: dict[str, None] = {}
        self._unannounced: dict[str, None] = {}

    def __iter__(self) -> Iterator[R]:
        return iter(list(self._rows.values()))

    def get(self, key: str | None) -> R | None:
        return None if key is None else self._rows.get(key)

    def put(self, record: R) -> None:
        if self._rows.get(record.key) != record:
            self._rows[record.key] = record
            self._unwritten[record.key] = self._unannounced[record.key] = None

    def update(self, record: R, **changes: object) -> None:
        self.put(record.model_copy(update=changes))

    def annotate(self, record: R, **changes: object) -> None:
        """Change fields that trueup is not told of."""
        self._rows[record.key] = record.model_copy(update=changes)
        self._unwritten[record.key] = None

    def delete(self, key: str) -> None:
        del self._rows[key]
        self._unwritten[key] = self._unannounced[key] = None

    def take_changes(self, everything: bool) -> dict[str, R | None]:
        keys, self._unannounced = self._unannounced | dict.fromkeys(self._rows if everything else ()), {}
        return {key: self._rows.get(key) for key in keys}

    def write(self) -> None:
        for key in self._unwritten:
            if (record := self._rows.get(key)) is None:
                self._database.execute("DELETE FROM records WHERE kind = ? AND key = ?", (self._kind, key))
            else:
                row = (self._kind, key, record.model_dump_json(exclude_defaults=True))
                self._database.execute("REPLACE INTO records VALUES (?,?,?)", row)
        self._unwritten.clear()


class Changes(NamedTuple):
    """Records by key; None for one that was deleted."""

    jobs: dict[str, JobRecord | None]
    groups: dict[str, GroupRecord | None]
    tasks: dict[str, TaskRecord | None]


class Records:
    def __init__(self, path: Path | None) -> None:
        self._database = open_database(path, _SCHEMA, version=1)
        try:
            self._database.execute("BEGIN")
            self.jobs = RecordSet(self._database, "job", JobRecord)
            self.groups = RecordSet(self._database, "group", GroupRecord)
            self.tasks = RecordSet(self._database, "task", TaskRecord)
            self.nodes = RecordSet(self._database, "node", NodeRecord)
            self._progress = RecordSet(self._database, "progress", Progress)
            self._database.rollback()
        except (sqlite3.Error, ValidationError) as error:
            self.close()
            raise TrueupError(f"cannot read the records in {path}: {' '.join(str(error).split())}") from None

    @classmethod
    def read(cls, path: Path) -> "Records":
        """A copy to look at, which is safe to take while a dispatcher runs."""
        with closing(cls(path)) as records:
            return records

    @property
    def progress(self) -> Progress:
        return self._progress.get("progress") or Progress()

    def note_progress(self, **changes: object) -> None:
        self._progress.annotate(self.progress, **changes)

    def job(self, name: str | None) -> JobRecord | None:
        job = self.jobs.get(name)
        return None if job is None or job.reaped else job

    def task(self, job: str | None, name: str | None) -> TaskRecord | None:
        return self.tasks.get(task_key(job, name))

    def tasks_of(self, job: str) -> list[TaskRecord]:
        return [task for task in self.tasks if task.job == job]

    def pull_back(self, now: float) -> None:
        """Times from while the broker's clock was ahead would make every command look too old until they came."""
        tables: tuple[RecordSet[Any], ...] = (self.jobs, self.tasks, self.nodes, self._progress)
        for table in tables:
            for record in table:
                if ahead := {name: now for name in _TIMES if (getattr(record, name, None) or 0) > now}:
                    table.annotate(record, **ahead)

    def take_changes(self, everything: bool = False) -> Changes:
        """What trueup has yet to be told."""
        return Changes(
            self.jobs.take_changes(everything),
            self.groups.take_changes(everything),
            self.tasks.take_changes(everything),
        )

    def commit(self) -> None:
        with self._database:
            for table in (self.jobs, self.groups, self.tasks, self.nodes, self._progress):
                table.write()

    def close(self) -> None:
        self._database.close()
