"""Folds one shard's records again, from its checkpoint, as its owners did."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

import orjson

from trueup.audit.evidence import Evidence, Input, Raw
from trueup.audit.scope import Scope
from trueup.audit.scratch import Database, ScratchStore, scratch_store
from trueup.core import RULES_VERSION, ClusterStage, Effects, JobStage, Record, Store, Table
from trueup.log.reading import read_record
from trueup.messages import Command, Finding, Start, encode
from trueup.messages.internal import AnyEvent
from trueup.messages.times import to_millis

_STEPS_BETWEEN_FLUSHES = 5000
_DUE_ITEMS = 1000

Witness = Callable[["Replay", Record, Effects], None]
"""Is shown each record as it is folded, with what it leads to."""


class Replay:
    def __init__(self, evidence: Evidence, shard: Input, store: ScratchStore, table: Table) -> None:
        self.shard = shard
        self.stopped: str | None = shard.unusable
        """Why the replay did not reach the end of the shard's records."""
        self._evidence = evidence
        self._store = store
        self._table = table
        self._steps = 0
        layout = evidence.manifest.layout()
        self.stage = (
            JobStage(table, layout, shard.partition)
            if shard.stage == "events"
            else ClusterStage(table, layout)
        )

    def records(self) -> Iterator[tuple[Raw, Record | None]]:
        """Each record, and what a stage is given of it if it is not wholly unreadable."""
        for raw in self._evidence.read(self.shard.name):
            event, origin, _ = read_record(raw.value, raw.headers)
            if type(event) is Start and event.rules not in (None, RULES_VERSION):
                self.stopped = (
                    f"a worker with rules version {event.rules} took it over at offset {raw.offset}, "
                    f"and this trueup replays only version {RULES_VERSION}"
                )
                return
            yield raw, None if event is None else Record(raw.offset, raw.time, event, origin)

    def fold(self, record: Record, witness: Witness | None = None) -> Iterator[Effects]:
        """What the record leads to, in pieces if it is much."""
        while True:
            done = self.stage.step(record, _DUE_ITEMS)
            effects = self.stage.take_effects()
            if witness:
                witness(self, record, effects)
            if effects.commands or effects.findings or effects.forwards:
                yield effects
            self.count_work(1 if done else _DUE_ITEMS)
            if done:
                return

    def count_work(self, steps: int) -> None:
        """Now and then this moves what has changed from memory to disk."""
        self._steps += steps
        if self._steps >= _STEPS_BETWEEN_FLUSHES:
            self._steps = 0
            self._store.apply(self._table.flush())


@contextmanager
def replaying(evidence: Evidence, shard: Input, table: Callable[[Store], Table] = Table) -> Iterator[Replay]:
    with scratch_store() as store:
        rows = evidence.read(shard.checkpoint)
        while batch := {raw.key or b"": raw.value for raw in islice(rows, _STEPS_BETWEEN_FLUSHES)}:
            store.load(batch)
        yield Replay(evidence, shard, store, table(store))


def only_keeps_time(record: Record | None) -> bool:
    """Some of these are always on their way, so they are no sign of a worker that is behind."""
    return record is not None and record.event.type in (
        "tick",
        "sync",
        "barrier",
        "barrier_reply",
        "settled_sync",
    )


def events_of(evidence: Evidence, shard: Input) -> Iterator[AnyEvent]:
    """A shard's events, without folding them."""
    events = (read_record(raw.value, raw.headers)[0] for raw in evidence.read(shard.name))
    return (event for event in events if event is not None)


def outputs_of(
    evidence: Evidence, complain: Callable[[str], None], witness: Witness | None = None
) -> Iterator[Command | Finding]:
    """What the records that the workers had folded call for, shard by shard."""
    for shard in evidence.manifest.inputs:
        with replaying(evidence, shard) as replay:
            for raw, record in replay.records():
                if record is not None and raw.offset < shard.folded:
                    for effects in replay.fold(record, witness):
                        yield from effects.findings
                        yield from effects.commands
            if replay.stopped:
                complain(f"{shard.name} cannot be replayed: {replay.stopped}")


def in_time_order(
    outputs: Iterator[Command | Finding], scope: Scope, database: Database
) -> Iterator[Command | Finding]:
    """Takes in all of the outputs before it returns."""
    database.define("CREATE TABLE outputs (time, body)")
    for output in outputs:
        if scope.has_time(time := to_millis(output.time)):
            database.insert("outputs", time, encode(output))
    bodies = (
        orjson.loads(body) for (body,) in database.query("SELECT body FROM outputs ORDER BY time, rowid")
    )
    return ((Command if each["type"] == "command" else Finding).model_validate(each) for each in bodies)
