"""Runs a log again under another policy or version of the rules, beside what really happened."""

from collections.abc import Callable, Iterable, Iterator

from trueup.audit.changes import Comparison
from trueup.audit.evidence import Evidence, Input
from trueup.audit.replay import ShardReplay, replaying
from trueup.audit.scope import Scope
from trueup.audit.scratch import Database
from trueup.core import Effects, Pipeline, Record
from trueup.messages import Command, Finding, Policy, Tick, encode
from trueup.messages.codec import decode
from trueup.messages.internal import AnyEvent, Barrier, BarrierReply, Origin, SettledSync

_NEVER = 2**62
# A record that the real log lacks gets a negative offset, which holds that of the real record in hand.
_INSERTED_BITS = 24
# Above the index of any real forward.
_FIRST_INDEX = 2**32
# A stage drops a record from a partition that does not exist, but still fires the timers before it.
_DROPPED = Origin("events", _NEVER, 0, 0, 0)


def with_policy(
    timeline: Iterable[tuple[AnyEvent, int]],
    replace: Callable[[Policy], Policy],
    comparison: Comparison,
    rules: int,
) -> Iterator[Command | Finding]:
    """What events give with each policy replaced, the default too. Both runs' commands go to the comparison."""
    real, other = Pipeline(rules=rules), Pipeline(rules=rules)
    for number, (event, time) in enumerate(timeline):
        for output in real.feed(event, time):
            if isinstance(output, Command):
                comparison.add(output, other=False)
        if number == 0:
            other.feed(replace(Policy()), time)
        event = replace(event) if isinstance(event, Policy) else comparison.for_other_run(event)
        for output in other.feed(event, time):
            if isinstance(output, Command):
                comparison.add(output, other=True)
            yield output


class WhatIf:
    """Give `observer` to a replay of the real run, and then exhaust `outputs`.

    A policy takes over where the scope begins, and a version of the rules with the first record. The job stages'
    forwards stay the real ones. So do the cluster stage's, with their places and delays, except those that may
    differ: under a policy, what is concluded about nodes and ticks that serve as syncs; under other rules, all that
    carry anything.
    """

    def __init__(
        self, policy: Policy | None, scope: Scope, database: Database, rules: int | None = None
    ) -> None:
        self.comparison = Comparison(database, scope)
        self._policy, self._rules = policy, rules
        self._since = (scope.since or 0) if policy else 0
        self._database = database
        self._replaced_from = _NEVER
        self._barrier = 0
        self._ticks_are_syncs = policy is not None and policy.require_sync is False
        database.define(
            "CREATE TABLE forwards (partition, offset, time, body); CREATE INDEX by_partition ON forwards (partition);"
            "CREATE TABLE totals (tick, partition, live, unknown, UNIQUE (tick, partition) ON CONFLICT IGNORE)"
        )

    def observer(self, replay: ShardReplay, record: Record, effects: Effects) -> None:
        if record.offset < replay.shard.processed:
            for command in effects.commands:
                self.comparison.add(command, other=False)
        is_tick = self._ticks_are_syncs and record.event.type == "tick"
        if is_tick and record.origin and replay.shard.stage == "events":
            # Tasks are counted as they really were, once for each tick and partition.
            self._database.insert(
                "totals", record.origin.offset, replay.shard.partition, *replay.summary.tasks
            )

    def outputs(self, evidence: Evidence) -> Iterator[Command | Finding]:
        for shard in evidence.manifest.inputs:
            with replaying(evidence, shard) as replay:
                if self._rules is not None:
                    replay.stage.use_rules(self._rules, pinned=True)
                run = _OtherRun(replay, self._policy, self._since)
                records = self._cluster_records(run) if shard.stage == "cluster" else self._job_records(run)
                for record in records:
                    event = self.comparison.for_other_run(record.event)
                    for effects in replay.process(record._replace(event=event)):
                        yield from self._take(effects, run, shard)

    def _is_replaced(self, event: AnyEvent) -> bool:
        return (
            event.type == "node_report" if self._policy else event.type not in ("tick", "barrier", "upgrade")
        )

    def _take(self, effects: Effects, run: "_OtherRun", shard: Input) -> Iterator[Command | Finding]:
        for forward in effects.forwards if shard.stage == "cluster" and run.taken_over else ():
            if isinstance(forward.event, Barrier):
                self._barrier = forward.event.barrier
            elif self._is_replaced(forward.event):
                row = forward.partition, run.offset, forward.origin.time, encode(forward.event)
                self._database.insert("forwards", *row)
        if run.offset < shard.processed:
            yield from effects.findings
            for command in effects.commands:
                self.comparison.add(command, other=True)
                cause = command.cause.model_copy(update={"offset": _real_offset(command.cause.offset)})
                yield command.model_copy(update={"cause": cause})

    def _cluster_records(self, run: "_OtherRun") -> Iterator[Record]:
        for record in run.records():
            if run.taken_over:
                self._replaced_from = min(self._replaced_from, run.offset)
            if isinstance(record.event, BarrierReply) and self._barrier:
                # The two runs number their barriers differently.
                record = record._replace(event=record.event.model_copy(update={"barrier": self._barrier}))
            yield record

    def _job_records(self, run: "_OtherRun") -> Iterator[Record]:
        forwards = self._database.query(
            "SELECT offset, time, body FROM forwards WHERE partition = ? AND offset > ? ORDER BY rowid",
            run.replay.shard.partition,
            run.last_from_cluster[0],
        )
        forward, first_replaced = forwards.fetchone(), max(self._replaced_from, run.last_from_cluster[0] + 1)
        for record in run.records():
            event, origin = record.event, record.origin
            if origin is None or origin.topic != "cluster" or record.offset < 0:
                yield record
                continue
            while forward is not None and forward[0] <= origin.offset:
                yield run.inserted(decode(forward[2], forwarded=True), record.time, forward[1], forward[0])
                forward = forwards.fetchone()
            replaced = self._is_replaced(event) and origin.offset >= first_replaced
            tick_as_sync = isinstance(event, SettledSync) and event.epoch is None and run.taken_over
            if replaced or (self._policy and tick_as_sync and not self._ticks_are_syncs):
                record = record._replace(event=Tick())
            yield run.renumbered(record, origin)
            if event.type == "tick" and run.taken_over and self._ticks_are_syncs and run.really_requires_sync:
                yield run.inserted(self._sync_at(origin.offset), record.time, origin.time)

    def _sync_at(self, tick: int) -> SettledSync:
        statement = "SELECT TOTAL(live), TOTAL(unknown) FROM totals WHERE tick = ?"
        live, unknown = self._database.query(statement, tick).fetchone()
        return SettledSync(live=int(live), unknown=int(unknown))


class _OtherRun:
    """One shard's records, with the policy, if there is one, put in place of the real ones."""

    def __init__(self, replay: ShardReplay, policy: Policy | None, since: int) -> None:
        self.replay = replay
        self.taken_over = False
        self.offset = replay.shard.start
        self.really_requires_sync = replay.summary.settings().require_sync
        self.last_from_cluster = replay.summary.last_forward_from("cluster", 0)
        self._policy = policy and policy.model_copy(update={"seq": None, "at": None})
        self._since, self._resumed_at = since, replay.summary.offset
        self._inserted, self._forwards = 0, _FIRST_INDEX
        self._last_origin = max(self.last_from_cluster[0], 0)

    def records(self) -> Iterator[Record]:
        for _, record in self.replay.records():
            if record is None:
                continue
            self.offset, self._inserted = record.offset, 0
            if self._is_repeat(record):
                yield record._replace(origin=_DROPPED)
                continue
            if not self.taken_over and record.time >= self._since and record.offset != self._resumed_at:
                self.taken_over = True
                if self._policy:
                    # A real policy that is replaced must not hold anything while it is on its way, either.
                    self.replay.stage.expect_gates(
                        gate for gate in self.replay.gates if not isinstance(gate.control, Policy)
                    )
                    yield self.inserted(self._policy, record.time, record.time)
            in_force = record.origin is not None or self.replay.shard.stage == "cluster"
            if isinstance(record.event, Policy) and in_force and self._policy:
                self.really_requires_sync = record.event.require_sync is not False
                record = record._replace(event=self._policy) if self.taken_over else record
            yield record

    def inserted(self, event: AnyEvent, time: int, first_time: int, cluster_offset: int = 0) -> Record:
        self._inserted += 1
        record = Record(-((self.offset << _INSERTED_BITS) + self._inserted + 1), time, event)
        if self.replay.shard.stage == "cluster":
            return record
        return self.renumbered(record, Origin("cluster", 0, cluster_offset, 0, first_time))

    def renumbered(self, record: Record, origin: Origin) -> Record:
        """The stage drops a forward whose origin is not above the last, so inserting one moves all later ones."""
        self._forwards += 1
        self._last_origin = max(self._last_origin, origin.offset)
        return record._replace(origin=origin._replace(offset=self._last_origin, index=self._forwards))

    def _is_repeat(self, record: Record) -> bool:
        origin = record.origin
        if origin is None or origin.topic != "cluster":
            return False
        repeat = (origin.offset, origin.index) <= self.last_from_cluster
        self.last_from_cluster = max(self.last_from_cluster, (origin.offset, origin.index))
        return repeat


def _real_offset(offset: int) -> int:
    return offset if offset >= 0 else -offset >> _INSERTED_BITS
