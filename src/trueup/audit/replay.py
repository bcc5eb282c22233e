"""Processes one shard's records again, from its checkpoint, as its owners did."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

import orjson

from trueup.audit.evidence import Evidence, Input, Raw, read_gate
from trueup.audit.scope import Scope
from trueup.audit.scratch import Database, ScratchStore, scratch_store
from trueup.core import Effects, Record, Store, Table, open_stage
from trueup.core.inspect import ShardSummary
from trueup.log.reading import read_record
from trueup.messages import Command, Finding, encode
from trueup.messages.internal import Upgrade
from trueup.messages.times import to_millis
from trueup.messages.versions import NEWEST_RULES, rules_of

_STEPS_BETWEEN_FLUSHES = 5000
_DUE_ITEMS = 1000

Observer = Callable[["ShardReplay", Record, Effects], None]
"""Is shown each record as it is processed, with what it leads to."""


class ShardReplay:
    def __init__(self, evidence: Evidence, shard: Input, store: ScratchStore, table: Table) -> None:
        self.shard, self.store, self.table = shard, store, table
        self.stopped: str | None = shard.unusable or shard.stops_early
        """Why the replay did not reach the end of the shard's records."""
        self.stage = open_stage(table, evidence.manifest.layout(), shard.stage, shard.partition)
        self.summary = ShardSummary.following(self.stage)
        self._evidence, self._signature = evidence, evidence.manifest.signature
        self._steps = 0
        self.observers: list[Observer] = []
        # A gate's record lies further on than the point at which it was closed.
        recorded = evidence.read(shard.gates) if self._signature else ()
        self.gates = [gate for raw in recorded if (gate := read_gate(raw, self._signature))]
        self.stage.expect_gates(self.gates)
        self._recorded_rules = self.stage.rules

    def records(self) -> Iterator[tuple[Raw, Record | None]]:
        """Each record, and what a stage is given of it if it is not wholly unreadable. Process each before the next."""
        for raw in self._evidence.read(self.shard.name):
            recorded = self._recorded_rules
            event, origin, _ = read_record(
                raw.value, raw.headers, self._signature, self.stage.rules, recorded
            )
            if type(event) is Upgrade and event.rules > NEWEST_RULES:
                self.stopped = (
                    f"it needs rules version {event.rules} from offset {raw.offset} on: use a newer trueup"
                )
                return
            if type(event) is Upgrade and event.rules > recorded.version:
                self._recorded_rules = rules_of(event.rules)
            yield raw, None if event is None else Record(raw.offset, raw.time, event, origin)

    def process(self, record: Record, observer: Observer | None = None) -> Iterator[Effects]:
        """What the record leads to, in slices if it is much."""
        stage, observers = self.stage, [observer, *self.observers] if observer else self.observers
        is_done = False
        while not is_done:
            is_done = stage.step(record, _DUE_ITEMS)
            if (has_effects := stage.has_effects) or observers:
                effects = stage.take_effects()
                for each in observers:
                    each(self, record, effects)
                if has_effects:
                    yield effects
            self.count_work(1 if is_done else _DUE_ITEMS)

    def outputs(self, observer: Observer | None = None) -> Iterator[Command | Finding]:
        """What the records that the workers had processed call for."""
        for raw, record in self.records():
            if record is not None and raw.offset < self.shard.processed:
                for effects in self.process(record, observer):
                    yield from effects.findings
                    yield from effects.commands

    def count_work(self, steps: int = 1) -> None:
        """Now and then this moves what has changed from memory to disk."""
        self._steps += steps
        if self._steps >= _STEPS_BETWEEN_FLUSHES:
            self.flush()

    def flush(self) -> None:
        self._steps = 0
        self.store.apply(self.table.flush())


@contextmanager
def replaying(
    evidence: Evidence, shard: Input, table: Callable[[Store], Table] = Table
) -> Iterator[ShardReplay]:
    with scratch_store() as store:
        rows = evidence.read(shard.checkpoint)
        while batch := {raw.key or b"": raw.value for raw in islice(rows, _STEPS_BETWEEN_FLUSHES)}:
            store.load(batch)
        yield ShardReplay(evidence, shard, store, table(store))


def only_keeps_time(record: Record | None) -> bool:
    """Some of these are always on their way, so they are no sign of a worker that is behind."""
    return record is not None and record.event.type in (
        "tick",
        "sync",
        "barrier",
        "barrier_reply",
        "settled_sync",
    )


def outputs_of(
    evidence: Evidence, complain: Callable[[str], None], observer: Observer | None = None
) -> Iterator[Command | Finding]:
    """Shard by shard."""
    for shard in evidence.manifest.inputs:
        with replaying(evidence, shard) as replay:
            yield from replay.outputs(observer)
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
