"""The workers' committed state, boiled down and kept in memory. Each change costs the same however much is kept."""

import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from trueup.core.state.attempts import Attempt
from trueup.core.state.base import OpenCommand, Row, Subject
from trueup.core.state.codec import decode_row, is_row_key
from trueup.core.state.jobs import Job, Placement, Slot
from trueup.core.state.nodes import WatchedNode
from trueup.core.state.shard import ClusterCounters, Controls, Progress, Totals
from trueup.errors import TrueupError
from trueup.log.changelog import CLAIM_KEY, HEAD_KEY, Head
from trueup.log.shards import Shard
from trueup.messages.reasons import Hold
from trueup.operate.controls import CONTROL_KEYS
from trueup.operate.link import CLUSTER
from trueup.operate.tasks import Drift, Task, drift_of, task_of

K = TypeVar("K", bound=Hashable)


class Pending(NamedTuple):
    """An open command, or something that a hold keeps from becoming one."""

    state: Literal["open", "stuck", "held"]
    job: str | None
    task: str | None
    node: str | None
    held_by: Hold | None
    need: OpenCommand | None

    @property
    def holding(self) -> tuple[Hold, str | None] | None:
        """The hold, and the node or job that it is lifted for."""
        return self.held_by and (self.held_by, self.node if self.held_by == "not_fenced" else self.job)


@dataclass
class ShardState:
    head: Head | None = None
    clock: int | None = None
    claimant: str | None = None
    totals: Totals = field(default_factory=Totals)
    controls: Controls = field(default_factory=Controls)
    moved_at: float = field(default_factory=time.monotonic)

    def age(self, now: float) -> float | None:
        """Seconds. The second measure still tells the truth when this machine's clock is behind Kafka's."""
        if self.clock is None:
            return None
        return max(now - self.clock / 1000, time.monotonic() - self.moved_at)


class View:
    def __init__(self, shards: list[Shard]) -> None:
        self.shards = {shard: ShardState() for shard in shards}
        self.census = ClusterCounters()
        self.control_rows: dict[bytes, bytes | None] = {}
        self.nodes: dict[bytes, WatchedNode] = {}
        self.jobs: dict[str, Job] = {}
        self.tasks: dict[bytes, Task] = {}
        self.astray: dict[bytes, Task] = {}
        self.stuck: dict[bytes, list[Pending]] = {}
        self.alive_on: Counter[str | None] = Counter()
        self.commands: Counter[tuple[str, str, str]] = Counter()
        """By state, action and reason."""
        self.held: Counter[tuple[Hold, str | None]] = Counter()
        self._pending: dict[bytes, list[Pending]] = {}
        self._extras: dict[bytes, tuple[str, str]] = {}
        self._tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._drifts: dict[str, Drift] = {}
        self._changed_jobs: set[str] = set()

    @property
    def controls(self) -> Controls:
        return self.shards[CLUSTER].controls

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

    def apply(self, shard: Shard, rows: Mapping[bytes, bytes | None]) -> None:
        state = self.shards[shard]
        for key, value in rows.items():
            if is_row_key(key):
                self._apply_row(state, key, None if value is None else decode_row(key, value))
            elif key == CLAIM_KEY and value:
                state.claimant = value.decode(errors="replace")
            elif key == HEAD_KEY and value:
                head = Head.decode(value)
                if state.head is not None and state.head.changelog_id != head.changelog_id:
                    raise TrueupError(f"the changelog of {shard} was replaced while it was being read")
                state.head, state.moved_at = head, time.monotonic()
        if shard == CLUSTER:
            self.control_rows |= {key: rows[key] for key in CONTROL_KEYS if key in rows}

    def _apply_row(self, state: ShardState, key: bytes, row: Row | None) -> None:
        tag = key[:1]
        if tag == Attempt.TAG:
            self._put_task(key, task_of(row) if isinstance(row, Attempt) else None)
        elif tag in (Slot.TAG, Placement.TAG):
            self._put_extra(key, row)
        elif tag == Job.TAG:
            name = key[1:-1].decode()
            self._changed_jobs.add(name)
            self.jobs.pop(name, None)
            if isinstance(row, Job):
                self.jobs[name] = row
        elif isinstance(row, WatchedNode):
            self.nodes[key] = row
        elif tag == WatchedNode.TAG:
            self.nodes.pop(key, None)
        elif isinstance(row, Progress):
            state.clock = row.clock
        elif isinstance(row, Totals):
            state.totals = row
        elif isinstance(row, Controls):
            state.controls = row
        elif isinstance(row, ClusterCounters):
            self.census = row
        pending = _pending_in(row) if isinstance(row, Subject) and (row.commands or row.conditions) else []
        if pending or key in self._pending:
            self._put_pending(key, pending)

    def _put_task(self, key: bytes, task: Task | None) -> None:
        old = self.tasks.get(key)
        if old == task:
            return
        for each, sign in ((old, -1), (task, 1)):
            if each is not None:
                self._count(each.job, each.verdict, sign)
                if each.found == "alive" or each.zombie:
                    _add(self.alive_on, each.node, sign)
        self.astray.pop(key, None)
        if task is None:
            del self.tasks[key]
            return
        self.tasks[key] = task
        if task.verdict not in ("agreed", "waiting", "closing"):
            self.astray[key] = task

    def _put_extra(self, key: bytes, row: Row | None) -> None:
        if old := self._extras.pop(key, None):
            self._count(*old, -1)
        if isinstance(row, Placement) or (isinstance(row, Slot) and row.done):
            self._extras[key] = row.job, "done" if isinstance(row, Slot) else "unplaced"
            self._count(*self._extras[key], 1)

    def _put_pending(self, key: bytes, pending: list[Pending]) -> None:
        for some, sign in ((self._pending.pop(key, []), -1), (pending, 1)):
            for each in some:
                if each.need is not None:
                    _add(self.commands, (each.state, each.need.action, each.need.reason), sign)
                if each.holding is not None:
                    _add(self.held, each.holding, sign)
        self.stuck.pop(key, None)
        if pending:
            self._pending[key] = pending
        if stuck := [each for each in pending if each.state == "stuck"]:
            self.stuck[key] = stuck

    def _count(self, job: str, what: str, sign: int) -> None:
        _add(self._tallies[job], what, sign)
        self._changed_jobs.add(job)


def _pending_in(row: Subject) -> list[Pending]:
    names = row.names()
    about = names.get("job"), names.get("task"), names.get("node")
    pending = [
        Pending("stuck", *about, None, need)
        if need.tries_ended
        else Pending("held" if need.held_by else "open", *about, need.held_by, need)
        for need in row.commands
    ]
    if any(mark.phase == "overdue" for mark in row.conditions.values()):
        pending.append(Pending("held", *about, "no_sync", None))
    if "not_fenced" in row.conditions:
        pending.append(Pending("held", *about, "not_fenced", None))
    return pending


def _add(counter: Counter[K], key: K, sign: int) -> None:
    if total := counter[key] + sign:
        counter[key] = total
    else:
        del counter[key]
