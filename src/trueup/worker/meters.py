"""What the shards tell of their work. They call in once a batch, and never for a single record."""

import collections
import time
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram

from trueup.core import Store
from trueup.core.inspect import SUMMARY_KEYS
from trueup.messages import Command, Finding
from trueup.messages.fields import Action
from trueup.messages.reasons import FINDINGS, HOLDS, REASONS
from trueup.worker.faust.inbox import Batch

_COMMIT_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_TAKEOVER_BUCKETS = (0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_OTHER_FINDING = "notice"


class Meters:
    """One worker's counters. Every label has a fixed set of values: none names a job, a task or a node."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.shards: dict[tuple[str, int], ShardMeter] = collections.defaultdict(lambda: ShardMeter(self))
        self.events = self._counter("events", "Records processed and committed.")
        self.commands = self._counter("commands", "Commands sent, at their first try.", "action", "reason")
        self.retries = self._counter("command_retries", "Later tries of commands.", "action")
        self.findings = self._counter("findings", "Findings published.", "kind")
        self.holds = self._counter("holds", "Commands withheld, by what held them.", "hold")
        self.dead_letters = self._counter("dead_letters", "Unreadable records.")
        self.restored = self._counter("restored_records", "Changelog records read into stores.")
        self.starts = self._counter("shard_starts", "Shards started, after a rebalance or a failure.")
        self.commit_time = self._histogram("commit", "Time to commit one batch.", _COMMIT_BUCKETS)
        self.takeover_time = self._histogram(
            "takeover", "Time from being given a shard to its first commit.", _TAKEOVER_BUCKETS
        )
        # Prometheus sees no increase in a series that first appears above zero, and alerts rest on these.
        for reason in REASONS:
            self.commands.labels("kill", reason)
        kinds = [*FINDINGS, _OTHER_FINDING]
        for counter, values in (
            (self.retries, get_args(Action)),
            (self.findings, kinds),
            (self.holds, HOLDS),
        ):
            for value in values:
                counter.labels(value)

    def count_published(self, commands: list[Command], findings: list[Finding], dead_letters: int) -> None:
        self.dead_letters.inc(dead_letters)
        tally = collections.Counter((each.action, each.reason, each.try_ == 1) for each in commands)
        for (action, reason, is_first), count in tally.items():
            (self.commands.labels(action, reason) if is_first else self.retries.labels(action)).inc(count)
        for finding in findings:
            # A bridge chooses its notices' kinds, and must not be able to make series.
            self.findings.labels(finding.kind if finding.kind in FINDINGS else _OTHER_FINDING).inc()
            if finding.by:
                self.holds.labels(finding.by).inc()

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"trueup_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(f"trueup_{name}_seconds", meaning, buckets=buckets, registry=self.registry)


class ShardMeter:
    """How far one shard has come since it was last started. Other threads read it."""

    def __init__(self, meters: Meters) -> None:
        self._meters = meters
        self._reset()

    def _reset(self) -> None:
        self.moved_at = self._started_at = time.monotonic()
        self.changelog_lag: int | None = None
        self.restored = False
        self.uncommitted_end = self.hidden = 0
        """Where its input ends, and how many offsets before that an open transaction hides."""
        self.rows: dict[bytes, bytes | None] = {}
        """The rows that sum a shard up, still encoded. Empty until its first commit."""
        self._committed: int | None = None
        self._markers = range(0)

    @property
    def position(self) -> int | None:
        """The next offset to process. The transaction markers that end a fetch need no processing."""
        committed, markers = self._committed, self._markers
        return markers.stop if committed is not None and committed in markers else committed

    def on_start(self) -> None:
        self._reset()
        self._meters.starts.inc()

    def on_restore(self, batch: Batch) -> None:
        self.moved_at = time.monotonic()
        self.changelog_lag = max(0, batch.log_end - batch.end)
        self.restored |= not self.changelog_lag
        self._meters.restored.inc(len(batch.records))

    def on_fetch(self, batch: Batch) -> None:
        self._markers = range(batch.records[-1].offset + 1 if batch.records else 0, batch.end)

    def on_commit(self, position: int, records: int, store: Store, seconds: float) -> None:
        meters, self.moved_at = self._meters, time.monotonic()
        if self._committed is None:
            meters.takeover_time.observe(self.moved_at - self._started_at)
        self._committed = position
        self.rows = {key: store.get(key) for key in SUMMARY_KEYS}
        meters.commit_time.observe(seconds)
        meters.events.inc(records)
