"""The commands of two runs of one log, and which of them were added, dropped or moved in time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, zip_longest
from operator import itemgetter
from typing import NamedTuple

import orjson

from trueup.audit.scope import Scope
from trueup.audit.scratch import Database
from trueup.messages import Ack, Command, encode
from trueup.messages.internal import AnyEvent
from trueup.messages.times import to_millis

CAVEAT = (
    "The cluster's later events still come from what really happened: a task that would have been spared "
    "still ends when it was really killed, and a command that would have been added is never answered."
)
CHANGES = ("added", "dropped", "moved")


class CommandChange(NamedTuple):
    change: str
    command: Command
    """As the other run has it, unless it is dropped."""
    shift: int
    """How much later it would have come."""


@dataclass
class Tally:
    action: str
    reason: str
    unchanged: int = 0
    added: int = 0
    dropped: int = 0
    moved: int = 0
    real_tries: int = 0
    other_tries: int = 0


class Comparison:
    """Commands are paired by subject, action and reason, since an id depends on when it began to be called for."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self._database = database
        self._scope = scope
        self._tries: Counter[tuple[str, str, bool]] = Counter()
        database.define(
            "CREATE TABLE runs (subject, action, reason, other, time, id, body);"
            "CREATE INDEX by_id ON runs (id); CREATE INDEX by_subject ON runs (subject, action);"
            "CREATE TABLE changes (time, change, shift, body)"
        )

    def add(self, command: Command, *, other: bool) -> None:
        time = to_millis(command.time)
        if self._scope.has_job(command.job):
            self._tries[command.action, command.reason, other] += self._scope.has_time(time)
        if command.try_ == 1:
            names = (command.task, command.attempt) if command.task else (command.slot, command.node)
            kind = orjson.dumps((command.job, *names)), command.action, command.reason
            self._database.insert("runs", *kind, other, time, command.id, encode(command))

    def for_other_run(self, event: AnyEvent) -> AnyEvent:
        """An answer to a real command is taken as one to its counterpart. `done` changes nothing in either run."""
        if not isinstance(event, Ack) or event.result == "done":
            return event
        counterpart = self._database.query(
            "SELECT theirs.id FROM runs AS real JOIN runs AS theirs USING (subject, action) "
            "WHERE real.id = ? AND NOT real.other AND theirs.other "
            "ORDER BY theirs.time = real.time DESC, theirs.rowid DESC LIMIT 1",
            event.command,
        ).fetchone()
        return event.model_copy(update={"command": counterpart[0]}) if counterpart else event

    def conclude(self) -> list[Tally]:
        """Call it once, when both runs have ended."""
        tallies = {kind[:2]: Tally(*kind[:2]) for kind in sorted(self._tries)}
        rows = self._database.query("SELECT * FROM runs ORDER BY subject, action, reason, time")
        for (subject, action, reason), group in groupby(rows, itemgetter(0, 1, 2)):
            if self._scope.has_job(orjson.loads(subject)[0]):
                sides: tuple[dict[int, bytes], dict[int, bytes]] = {}, {}
                for *_, other, time, _, body in group:
                    sides[other][time] = body
                self._pair(*sides, tallies[action, reason])
        for (action, reason), tally in tallies.items():
            tally.real_tries, tally.other_tries = (
                self._tries[action, reason, side] for side in (False, True)
            )
        return [tally for tally in tallies.values() if tally.real_tries or tally.other_tries]

    def changes(self) -> Iterator[CommandChange]:
        for change, shift, body in self._database.query(
            "SELECT change, shift, body FROM changes ORDER BY time, rowid"
        ):
            yield CommandChange(change, Command.model_validate_json(body), shift)

    def _pair(self, real: dict[int, bytes], other: dict[int, bytes], tally: Tally) -> None:
        tally.unchanged += sum(time in other and self._scope.has_time(time) for time in real)
        for before, after in _nearest(
            [t for t in real if t not in other], [t for t in other if t not in real]
        ):
            if not any(time is not None and self._scope.has_time(time) for time in (before, after)):
                continue
            if before is not None and after is not None:
                tally.moved += 1
                self._database.insert("changes", after, "moved", after - before, other[after])
            elif after is not None:
                tally.added += 1
                self._database.insert("changes", after, "added", 0, other[after])
            elif before is not None:
                tally.dropped += 1
                self._database.insert("changes", before, "dropped", 0, real[before])


def _nearest(real: list[int], other: list[int]) -> Iterator[tuple[int | None, int | None]]:
    """Pair rising times in order. The longer list leaves out those that the next one fits better than."""
    if len(real) < len(other):
        yield from ((before, after) for after, before in _nearest(other, real))
        return
    place, spare = 0, len(real) - len(other)
    for time in other:
        while spare and abs(real[place + 1] - time) < abs(real[place] - time):
            yield real[place], None
            place, spare = place + 1, spare - 1
        yield real[place], time
        place += 1
    yield from zip_longest(real[place:], ())
