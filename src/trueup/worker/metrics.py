"""What Prometheus reads: the meters' counters, and gauges that are worked out at each scrape."""

import math
import time
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import get_args

from prometheus_client import Metric, ProcessCollector
from prometheus_client.registry import Collector

from trueup.core.inspect import ShardSummary
from trueup.messages.versions import NEWEST_RULES
from trueup.worker.health import Health, ShardView, State

_GAUGES = {
    "info": "The version of trueup, and the newest version of the rules that it has.",
    "worker_state": "1 for the state that the probes report.",
    "shards": "Shards that all workers share: the journal's partitions and one more.",
    "shard_ready": "1 once this worker's copy of a shard is in service, 0 while it recovers.",
    "changelog_lag_records": "Changelog offsets that a recovering owner or a standby has yet to read.",
    "lag_records": "Input offsets that an owner has yet to commit.",
    "hidden_records": "Input offsets that an owner cannot read yet, because a transaction is open.",
    "lag_seconds": "Age of the last record that an owner committed.",
    "clock_ahead_seconds": "How far the time of that record is ahead of this worker's clock.",
    "rules_version": "The version of the rules that a shard follows.",
    "stale_records": "Records that a shard has dropped as stale, since it switched to version 2.",
    "jobs_set_aside": "Jobs that the rules have failed on, and that get no commands.",
    "sync_age_seconds": "Age of the last sync that a shard applied; +Inf if there was none.",
    "live_tasks": "Tasks that executors report as alive.",
    "unknown_tasks": "Live tasks that the scheduler has no record of.",
    "nodes": "Nodes that are neither down nor gone.",
    "unknown_nodes": "Those of them that are silent.",
    "hold_in_force": "1 while a hold applies to a whole shard, or a pause to any job.",
}

_Reading = tuple[str, dict[str, str], float]


class Metrics(Collector):
    def __init__(self, health: Health, prefix: str) -> None:
        self._health = health
        self._prefix = prefix
        self._versions = {"version": version("trueup"), "rules": str(NEWEST_RULES)}
        self._process = ProcessCollector(registry=None)

    def collect(self) -> Iterable[Metric]:
        gauges = {name: Metric(f"trueup_{name}", meaning, "gauge") for name, meaning in _GAUGES.items()}
        for name, labels, value in self._readings():
            gauges[name].add_sample(f"trueup_{name}", labels, value)
        counted = self._health.context.meters.registry.collect() if self._health.context else ()
        for family in (*gauges.values(), *counted, *self._process.collect()):
            family.samples = [
                sample._replace(labels={"prefix": self._prefix, **sample.labels})
                for sample in family.samples
                if not sample.name.endswith("_created")
            ]
            yield family

    def _readings(self) -> Iterator[_Reading]:
        yield "info", self._versions, 1
        current = self._health.verdict().state
        for state in get_args(State):
            yield "worker_state", {"state": state}, state == current
        if self._health.context:
            yield "shards", {}, self._health.context.layout.partitions + 1
        for view in self._health.views():
            yield from _of_shard(view)


def _of_shard(view: ShardView) -> Iterator[_Reading]:
    shard, now = {"shard": str(view.shard)}, time.time()
    yield "shard_ready", {**shard, "role": view.role}, view.ready
    if (changelog_lag := view.meter.changelog_lag) is not None:
        yield "changelog_lag_records", shard, changelog_lag
    if view.role != "owner" or not (rows := view.meter.rows):
        return
    if view.lag is not None:
        yield "lag_records", shard, view.lag
    yield "hidden_records", shard, view.meter.hidden
    summary = ShardSummary.stored(view.shard.stage, rows)
    health = summary.health
    yield "lag_seconds", shard, max(0, now - summary.time / 1000)
    yield "clock_ahead_seconds", shard, max(0, summary.time / 1000 - now)
    yield "rules_version", shard, health.rules
    yield "stale_records", shard, sum(health.stale.values())
    for hold, in_force in summary.holds.items():
        yield "hold_in_force", {**shard, "hold": hold}, in_force
    if view.shard.stage == "events":
        age = math.inf if summary.synced_at is None else max(0, now - summary.synced_at / 1000)
        yield "sync_age_seconds", shard, age
        yield "jobs_set_aside", shard, health.set_aside
        yield from zip(("live_tasks", "unknown_tasks"), (shard, shard), summary.tasks, strict=True)
    else:
        yield from zip(("nodes", "unknown_nodes"), ({}, {}), summary.nodes, strict=True)
