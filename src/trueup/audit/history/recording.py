"""Watches a replay, and keeps each stretch of drift and each command's fate on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from trueup.audit.evidence import Evidence, Input
from trueup.audit.history.stretches import SCHEMA, Stretch, Withheld, trouble_of
from trueup.audit.replay import ShardReplay, replaying
from trueup.audit.scope import Scope, stamp
from trueup.audit.scratch import Database
from trueup.core import Effects, Record
from trueup.core.inspect import (
    WATCHING_HOLDS,
    Resources,
    SightingView,
    View,
    WatchedTable,
    hold_if_enforcing,
    read_view,
)
from trueup.messages.times import to_millis

# Ticks reach every partition each second, so one that ends this much before another is behind.
_BEHIND_MS = 60_000


def history_of(evidence: Evidence, scope: Scope, database: Database) -> "History":
    """The result can be read for as long as the database is open."""
    history = History(evidence, scope, database)
    for shard in evidence.manifest.inputs:
        with history.replaying(evidence, shard) as replay:
            for _ in replay.outputs():
                pass
    return history


class History:
    """Every shard counts from the same moment, so that no total mixes a longer span with a shorter."""

    def __init__(self, evidence: Evidence, scope: Scope, database: Database) -> None:
        self.prefix, self.asked, self.database = evidence.manifest.prefix, scope, database
        checkpoints = [each.checkpoint_time for each in evidence.manifest.inputs if each.checkpoint_time]
        self.kept_from = max(checkpoints, default=None)
        """The whole cluster's state is known from then on. None if that is so from the log's start."""
        untils = [each for each in (scope.until, evidence.manifest.until) if each is not None]
        self.scope = Scope(max(scope.since or 0, self.kept_from or 0), min(untils, default=None), scope.job)
        self._watches: list[_Watch] = []
        self._stops: list[str] = []
        database.define(SCHEMA)

    @contextmanager
    def replaying(self, evidence: Evidence, shard: Input) -> Iterator[ShardReplay]:
        """A replay that adds to this history."""
        with replaying(evidence, shard, WatchedTable) as replay:
            watch = _Watch(self.scope, self.database, shard)
            for raw in evidence.read(shard.checkpoint):
                if view := read_view(key := raw.key or b"", raw.value):
                    watch.see(replay, key, view, shard.checkpoint_time or 0, exists=True)
            replay.observers.append(watch.observe)
            yield replay
            watch.finish()
            self._watches.append(watch)
            if replay.stopped:
                self._stops.append(f"{shard.name} is left out, wholly or in part: {replay.stopped}")

    def span(self) -> tuple[int, int] | None:
        first = min((each.first for each in self._watches if each.first is not None), default=None)
        if first is None:
            return None
        start, end = max(first, self.scope.since or 0), max(each.time for each in self._watches)
        return (start, end) if start <= end else None

    def gaps(self) -> list[str]:
        """The shards whose part of the span is not all counted."""
        end = max((each.time for each in self._watches), default=0)
        behind = [
            f"{each.shard.name} is counted only up to {stamp(each.time)}: no worker has processed more of it"
            if each.time
            else f"{each.shard.name} is left out: no worker has processed any of it"
            for each in self._watches
            if each.shard.processed < each.shard.end and (not each.time or end - each.time > _BEHIND_MS)
        ]
        return self._stops + behind


class _Watch:
    """One shard. Memory holds only what is wrong at the moment."""

    def __init__(self, scope: Scope, database: Database, shard: Input) -> None:
        self.shard = shard
        self.first, self.time = shard.checkpoint_time, shard.checkpoint_time or 0
        self._scope, self._since, self._database = scope, scope.since or 0, database
        self._stretches: dict[bytes, Stretch] = {}
        self._withheld: dict[bytes, dict[str, Withheld]] = {}
        self._stuck: dict[bytes, View] = {}
        self._holding: dict[bytes, tuple[int, Resources]] = {}

    def observe(self, replay: ShardReplay, record: Record, effects: Effects) -> None:
        touched = cast(WatchedTable, replay.table).take_touched()
        if record.offset >= self.shard.processed:
            return
        time, until = replay.summary.time, self._scope.until
        self.first = time if self.first is None else self.first
        self.time = max(self.time, time if until is None else min(time, until))
        if until is None or time <= until:
            for key, view, exists in touched:
                self.see(replay, key, view, self.time, exists=exists)
        self._count(effects)

    def see(self, replay: ShardReplay, key: bytes, view: View, time: int, *, exists: bool) -> None:
        if not self._scope.has_job(view.job):
            return
        began = time
        if isinstance(view, SightingView):
            # It is known to be drift only some time after it became so.
            is_drift = exists and view.drift_since is not None
            began = replay.summary.broker_time(view.drift_since or 0) if is_drift else time
            self._measure(key, began, time, view.resources if is_drift else None)
        kind, stretch = trouble_of(view) if exists else None, self._stretches.get(key)
        if stretch is not None and stretch.kind != kind:
            self._end(key, time, "wanted" if exists and stretch.is_now_wanted(view) else "over")
            stretch = None
        if stretch is None and kind is not None:
            grace = replay.summary.settings().grace
            stretch = self._stretches[key] = Stretch(kind, view, began, max(began, self._since), grace)
        if view.commands or key in self._withheld or key in self._stuck:
            self._see_commands(replay, key, view, time, exists)
        if stretch is not None:
            stretch.see(view, self._withheld.get(key, {}).values())

    def finish(self) -> None:
        for key in list(self._stretches):
            self._end(key, self.time, "ongoing")
        for key in list(self._holding):
            self._measure(key, self.time, self.time, None)
        for commands in self._withheld.values():
            for each in commands.values():
                self._close(each, self.time, still=True)
        for view in self._stuck.values():
            for command in (each for each in view.commands if each.state == "stuck"):
                self._database.insert("still_stuck", command.id)

    def _measure(self, key: bytes, began: int, time: int, resources: Resources | None) -> None:
        start, held = self._holding.pop(key, (began, None))
        if held is not None and held != resources:
            if time > self._since:
                amounts = held.cpus, held.memory, len(held.gpus) or None
                self._database.insert("measured", key, max(start, self._since), time, *amounts)
            start = time
        if resources is not None:
            self._holding[key] = start, resources

    def _see_commands(self, replay: ShardReplay, key: bytes, view: View, time: int, exists: bool) -> None:
        before, after = self._withheld.pop(key, {}), {}
        self._stuck.pop(key, None)
        for command in view.commands if exists else ():
            known = before.pop(command.id, None)
            if command.state == "stuck":
                self._stuck[key] = view
            if command.tries:
                continue
            # One moment of the span at which it would have gone is enough.
            if command.held_by and not (known and known.by is None and time > self._since):
                watching = command.held_by in WATCHING_HOLDS
                by = hold_if_enforcing(replay.stage, key, command.id) if watching else command.held_by
                known = Withheld(command, view, by)
            if known:
                after[command.id] = known
        for each in before.values():
            self._close(each, time, still=False)
        if after:
            self._withheld[key] = after

    def _close(self, withheld: Withheld, time: int, *, still: bool) -> None:
        if time >= self._since:
            command, view = withheld.command, withheld.view
            fate = "would_send" if withheld.by is None else "held"
            about = command.id, command.action, command.reason, view.job, view.node
            self._database.insert("commands", *about, fate, withheld.by, still)

    def _end(self, key: bytes, time: int, outcome: str) -> None:
        stretch = self._stretches.pop(key)
        if time >= self._since:
            self._database.insert("stretches", key, *stretch.row(time, outcome))

    def _count(self, effects: Effects) -> None:
        scope, insert = self._scope, self._database.insert
        for each in effects.commands:
            if each.try_ == 1 and scope.has_job(each.job) and scope.has_time(to_millis(each.time)):
                insert(
                    "commands", each.id, each.action, each.reason, each.job, each.node, "sent", None, False
                )
        for found in effects.findings:
            if (
                found.kind != "held"
                and scope.has_job(found.job)
                and scope.has_time(time := to_millis(found.time))
            ):
                names = found.job, found.task, found.node
                insert("findings", time, found.kind, found.command, found.action, *names, found.why)
