"""The workers' committed state, summed up in memory. Each change costs the same however much is kept."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import asynccontextmanager
from itertools import chain
from typing import TypeVar

from aiokafka import ConsumerRecord
from msgspec import structs

from trueup.core.inspect import (
    DRIFTS,
    NOTICE_PREFIX,
    RELAY_KEY,
    CommandView,
    Drift,
    JobView,
    NodeView,
    Notice,
    ShardSummary,
    SightingView,
    TaskView,
    View,
    WitnessView,
    drift_of,
    read_notice,
    read_relay,
    read_view,
    tally_of,
)
from trueup.kafka.aiokafka_patches import AS_PARSED
from trueup.log.changelog_reader import ChangelogReader, Rows
from trueup.log.shards import CLUSTER, Shard
from trueup.operate.link import Link, Tail

K = TypeVar("K", bound=Hashable)
OnProgress = Callable[[float], None]

_MOST_WAITING = 200_000


@asynccontextmanager
async def follow_state(link: Link, on_progress: OnProgress, wait_ms: int = 20) -> AsyncIterator["State"]:
    """The state is up to date when the block begins. Until then `on_progress` is told the share that is read."""
    starts = await link.starts(map(link.changelog, link.shards))
    async with link.tail(starts, wait_ms, **AS_PARSED) as tail:
        state = State(link, tail)
        await state.catch_up(on_progress)
        # What was committed during a long read would otherwise look like the workers' lag.
        await state.catch_up()
        yield state


class State:
    def __init__(self, link: Link, tail: Tail) -> None:
        self.shards = {shard: ChangelogReader(shard, link.changelog(shard).topic) for shard in link.shards}
        self.nodes: dict[str, NodeView] = {}
        self.witnesses: dict[str, WitnessView] = {}
        self.jobs: dict[str, JobView] = {}
        self.tasks: dict[bytes, TaskView] = {}
        self.drifted: dict[bytes, TaskView] = {}
        self.stuck: dict[bytes, tuple[Shard, View]] = {}
        self.alive_on: Counter[str | None] = Counter()
        self.drifted_on: Counter[str | None] = Counter()
        self.unheard: Counter[str] = Counter()
        """The tasks that wait for each node that has never spoken."""
        self.left_alone: dict[bytes, TaskView] = {}
        """Those that get no command, whether or not they are alive."""
        self.nodes_unread = False
        self.notices: dict[bytes, Notice] = {}
        self.commands: Counter[tuple[str, str, str]] = Counter()
        """By state, action and reason."""
        self.held: Counter[tuple[str, str | None]] = Counter()
        """By hold, and by the job or node for which that is lifted."""
        self._link, self._tail = link, tail
        self._moved_at = dict.fromkeys(link.shards, time.monotonic())
        self._waiting: defaultdict[Shard, Rows] = defaultdict(dict)
        self._others: dict[bytes, View] = {}
        self._withholding: dict[bytes, View] = {}
        self._tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._drifts: dict[str, Drift] = {}
        self._changed_jobs: set[str] = set()

    @property
    def cluster(self) -> ShardSummary:
        return self.shards[CLUSTER].summary

    @property
    def summaries(self) -> dict[Shard, ShardSummary]:
        return {shard: changelog.summary for shard, changelog in self.shards.items()}

    def age(self, shard: Shard) -> float | None:
        """Seconds. The second measure still tells the truth when this machine's clock is behind Kafka's."""
        reached = self.shards[shard].summary.time
        return (
            max(time.time() - reached / 1000, time.monotonic() - self._moved_at[shard]) if reached else None
        )

    def summary_of(self, job: str | None) -> ShardSummary:
        """That of a job's shard or, with no job, the nodes'."""
        return self.shards[CLUSTER if job is None else self._link.shard_of(job)].summary

    def views(self, *, tasks: bool = True) -> Iterator[View]:
        """Every row that is kept."""
        return chain(self.tasks.values() if tasks else (), self._others.values())

    def own_policy(self, job: str | None) -> dict[str, object] | None:
        return self.jobs[job].policy if job in self.jobs else None

    def withheld(self, *holds: str) -> Iterator[tuple[View, CommandView]]:
        """Each command that one of these holds keeps back, with its task, slot, job or node."""
        for view in self._withholding.values():
            yield from ((view, command) for command in view.commands if command.held_by in holds)

    def drifts(self) -> dict[str, Drift]:
        for name in self._changed_jobs:
            job, tally = self.jobs.get(name), self._tallies[name]
            if tally or (job is not None and job.declared):
                self._drifts[name] = drift_of(job, tally)
            else:
                self._drifts.pop(name, None)
            if not tally:
                del self._tallies[name]
        self._changed_jobs.clear()
        return self._drifts

    def total_drift(self) -> Drift:
        return Drift(*map(sum, zip(*self.drifts().values(), strict=True)))

    async def catch_up(self, on_progress: OnProgress = lambda _: None) -> None:
        shards = {self._link.changelog(shard): shard for shard in self.shards}
        ends = await self._link.ends(shards)
        total = await self._tail.left(ends)
        async for batches in self._tail.until(ends):
            for partition, records in batches.items():
                self.apply(shards[partition], records, more_follow=True)
            on_progress(1 - await self._tail.left(ends) / total)
        self._put_waiting()

    def apply(self, shard: Shard, records: list[ConsumerRecord], *, more_follow: bool = False) -> None:
        """Until it is compacted a row comes several times, and only its last form need be decoded."""
        if rows := self.shards[shard].read(records):
            self._moved_at[shard] = time.monotonic()
            self._waiting[shard] |= rows
        if not more_follow or sum(map(len, self._waiting.values())) > _MOST_WAITING:
            self._put_waiting()

    def _put_waiting(self) -> None:
        for shard, rows in self._waiting.items():
            # Each is let go as it is decoded, so that memory does not hold both forms.
            for key in list(rows):
                value = rows.pop(key)
                if key == RELAY_KEY:
                    self.nodes_unread = bool((relay := read_relay(value)) and relay.behind_reported)
                elif not key.startswith(NOTICE_PREFIX):
                    self._put(shard, key, read_view(key, value))
                elif value is None:
                    self.notices.pop(key, None)
                else:
                    self.notices[key] = read_notice(key, value)

    def _put(self, shard: Shard, key: bytes, view: View | None) -> None:
        if old := self.tasks.get(key) or self._others.get(key):
            if old == view:
                return
            self._count(old, -1)
            for kept in (
                self.tasks,
                self.drifted,
                self.left_alone,
                self.stuck,
                self._others,
                self._withholding,
            ):
                kept.pop(key, None)
            if isinstance(old, JobView):
                del self.jobs[old.job]
            elif isinstance(old, NodeView):
                del self.nodes[old.node]
            elif isinstance(old, WitnessView):
                del self.witnesses[old.node]
        if view is None:
            return
        if isinstance(view, TaskView):
            if _matters(view):
                self._put_task(shard, key, view)
            return
        if isinstance(view, JobView):
            self.jobs[view.job] = view
        elif isinstance(view, NodeView):
            self.nodes[view.node] = view
        elif isinstance(view, WitnessView):
            self.witnesses[view.node] = view
        elif isinstance(view, SightingView):
            if view.drift_since is None:
                return
        elif not _matters(view):
            return
        self._others[key] = view
        self._note(shard, key, view)

    def _put_task(self, shard: Shard, key: bytes, view: TaskView) -> None:
        # A million tasks name few jobs and nodes.
        view = structs.replace(view, job=sys.intern(view.job), node=view.node and sys.intern(view.node))
        self.tasks[key] = view
        if view.verdict in DRIFTS:
            self.drifted[key] = view
        if view.reused or view.unreadable:
            self.left_alone[key] = view
        self._note(shard, key, view)

    def _note(self, shard: Shard, key: bytes, view: View) -> None:
        for command in view.commands:
            if command.state == "stuck":
                self.stuck[key] = shard, view
            if command.held_by:
                self._withholding[key] = view
        self._count(view, 1)

    def _count(self, view: View, sign: int) -> None:
        if view.job is not None:
            self._changed_jobs.add(view.job)
            if tally := tally_of(view):
                _add(self._tallies[view.job], tally, sign)
                for node in (view.node, *getattr(view, "also_on", ())) if tally in DRIFTS else ():
                    _add(self.drifted_on, node, sign)
        if isinstance(view, TaskView):
            if view.unheard and view.node is not None:
                _add(self.unheard, view.node, sign)
            if view.is_alive:
                _add(self.alive_on, view.node, sign)
                for node in view.also_on:
                    _add(self.alive_on, node, sign)
        for command in view.commands:
            _add(self.commands, (command.state, command.action, command.reason), sign)
            if command.held_by:
                _add(self.held, (command.held_by, view.job), sign)
        for hold in view.holds:
            _add(self.held, (hold, view.node if hold == "not_fenced" else view.job), sign)


def _matters(view: View) -> bool:
    return bool(tally_of(view) or view.commands or view.holds or getattr(view, "gave_up", False))


def _add(counter: Counter[K], key: K, sign: int) -> None:
    if total := counter.get(key, 0) + sign:
        counter[key] = total
    else:
        del counter[key]
