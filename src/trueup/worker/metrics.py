"""What Prometheus reads: the meters' counters, and gauges that are worked out at each scrape."""

import math
import time
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import TypeVar, get_args

import msgspec
from prometheus_client import Metric, ProcessCollector
from prometheus_client.registry import Collector

from trueup.core import RULES_VERSION
from trueup.core.settings import cluster_settings
from trueup.core.state.base import Row
from trueup.core.state.shard import ClusterCounters, Controls, Progress, Totals
from trueup.worker.health import Health, ShardView, State

_GAUGES = {
    "info": "The version of trueup, and of its rules.",
    "worker_state": "1 for the state that the probes report.",
    "shards": "Shards that all workers share: the journal's partitions and one more.",
    "shard_ready": "1 once this worker's copy of a shard is in service, 0 while it recovers.",
    "changelog_lag_records": "Changelog offsets that a recovering owner or a standby has yet to read.",
    "lag_records": "Input offsets that an owner has yet to commit.",
    "lag_seconds": "Age of the last record that an owner committed.",
    "sync_age_seconds": "Age of the last sync that a shard applied; +Inf if there was none.",
    "live_tasks": "Tasks that executors report as alive.",
    "unknown_tasks": "Live tasks that the scheduler has no record of.",
    "nodes": "Nodes that are neither down nor gone.",
    "unknown_nodes": "Those of them that are silent.",
    "hold_in_force": "1 while a hold applies to the whole cluster, or a pause to any job.",
}

_R = TypeVar("_R", bound=Row)
_Reading = tuple[str, dict[str, str], float]


class Metrics(Collector):
    def __init__(self, health: Health, prefix: str) -> None:
        self._health = health
        self._prefix = prefix
        self._versions = {"version": version("trueup"), "rules": str(RULES_VERSION)}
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
    shard, rows, now = {"shard": str(view.shard)}, view.meter.rows, time.time()

    def row(empty: _R) -> _R:
        stored = rows.get(empty.TAG)
        return msgspec.json.decode(stored, type=type(empty)) if stored else empty

    yield "shard_ready", {**shard, "role": view.role}, view.ready
    if (changelog_lag := view.meter.changelog_lag) is not None:
        yield "changelog_lag_records", shard, changelog_lag
    if view.role != "owner" or not rows:
        return
    if view.lag is not None:
        yield "lag_records", shard, view.lag
    yield "lag_seconds", shard, max(0, now - row(Progress(0)).clock / 1000)
    if view.shard.stage == "events":
        totals = row(Totals())
        age = math.inf if totals.synced_at is None else max(0, now - totals.synced_at / 1000)
        yield "sync_age_seconds", shard, age
        yield "live_tasks", shard, totals.live
        yield "unknown_tasks", shard, totals.unknown
        holds = {"mass_unknown": totals.mass_unknown}
    else:
        census, controls = row(ClusterCounters()), row(Controls())
        yield "nodes", {}, census.nodes_in_service
        yield "unknown_nodes", {}, census.unknown_nodes
        settings = cluster_settings(controls.policy)
        holds = {
            "shadow": settings.shadow,
            "protect": settings.protect,
            "pause": any(rule.paused for rule in controls.pauses),
            "mass_silence": census.mass_silence,
        }
    for hold, in_force in holds.items():
        yield "hold_in_force", {**shard, "hold": hold}, in_force
