"""How everything stands, as one JSON object. `trueup status` and the dashboard both show it."""

import heapq
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

from trueup.audit.scope import exact_stamp
from trueup.core.settings import cluster_settings
from trueup.core.state.shard import Controls
from trueup.log.shards import Shard
from trueup.messages.fields import NodeState
from trueup.operate.controls import latest_controls
from trueup.operate.holds import list_holds
from trueup.operate.link import CLUSTER, Link
from trueup.operate.tasks import Drift
from trueup.operate.view import Pending, View
from trueup.operate.workers import Worker, list_workers

# A worker commits a tick to every partition each second.
OLD_SECONDS = 10.0

_MOST_LISTED = 20

Json = dict[str, Any]


class Survey(NamedTuple):
    """What Kafka knows, and the changelogs do not."""

    prefix: str
    workers: list[Worker] | None
    lags: dict[Shard, int]
    latest: Controls | None


async def survey(link: Link, view: View, *, read_backlog: bool) -> Survey:
    partitions = [*map(link.source, link.shards)]
    starts, ends = await link.starts(partitions), await link.ends(partitions)
    lags = {
        shard: max(0, ends[source] - (head.position if (head := view.shards[shard].head) else starts[source]))
        for shard, source in zip(link.shards, partitions, strict=True)
    }
    latest = await latest_controls(link, view.control_rows) if read_backlog else None
    return Survey(link.connection.prefix, await list_workers(link), lags, latest)


def status_of(view: View, found: Survey) -> Json:
    now, drifts = time.time(), view.drifts()
    owners = {shard: worker.name for worker in found.workers or () for shard in worker.owns}
    syncs = [state.totals.synced_at for shard, state in view.shards.items() if shard != CLUSTER]
    synced_at = None if None in syncs else min(each or 0 for each in syncs)
    states = Counter(node.state for node in view.nodes.values())
    stuck = (each for some in view.stuck.values() for each in some)
    return {
        "type": "status",
        "prefix": found.prefix,
        "time": exact_stamp(round(now * 1000)),
        "old": old_shards(view),
        "workers": None if found.workers is None else [_worker(each) for each in found.workers],
        "partitions": [
            {
                "name": str(shard),
                "worker": owners.get(shard),
                "claimed_by": state.claimant,
                "lag": found.lags[shard],
                "age": _rounded(state.age(now)),
            }
            for shard, state in view.shards.items()
        ],
        "sync": {
            "time": exact_stamp(synced_at),
            "age": None if synced_at is None else _rounded(now - synced_at / 1000),
            "required": cluster_settings(view.controls.policy).require_sync,
        },
        "nodes": {state: states[state] for state in get_args(NodeState)},
        "jobs": len(drifts),
        "tasks": Drift(*map(sum, zip(*drifts.values(), strict=True)))._asdict(),
        "jobs_astray": sum(1 for drift in drifts.values() if drift.astray),
        "worst_jobs": worst_jobs(
            ((job, drift) for job, drift in drifts.items() if drift.astray), _MOST_LISTED
        ),
        "commands": {
            state: sum(count for key, count in view.commands.items() if key[0] == state)
            for state in ("open", "held", "stuck")
        },
        "commands_by_reason": [
            {"state": state, "action": action, "reason": reason, "count": count}
            for (state, action, reason), count in sorted(view.commands.items())
        ],
        "stuck": [_stuck(each) for each in heapq.nsmallest(_MOST_LISTED, stuck, key=_since)],
        "holds": [
            each._asdict() | {"since": exact_stamp(each.since)} for each in list_holds(view, found.latest)
        ],
    }


def old_shards(view: View) -> list[str]:
    now = time.time()
    ages = {shard: state.age(now) for shard, state in view.shards.items()}
    return [str(shard) for shard, age in ages.items() if age is None or age > OLD_SECONDS]


def worst_jobs(drifts: Iterable[tuple[str, Drift]], most: int) -> list[Json]:
    """Those with the most tasks astray come first, and then the largest."""
    worst = heapq.nsmallest(most, drifts, key=lambda each: (-each[1].astray, -each[1].wanted, each[0]))
    return [{"job": job, **drift._asdict()} for job, drift in worst]


def _worker(worker: Worker) -> Json:
    return {"name": worker.name, "owns": [*map(str, worker.owns)], "standby": [*map(str, worker.standby)]}


def _since(pending: Pending) -> int:
    return pending.need.since if pending.need else 0


def _stuck(pending: Pending) -> Json:
    need = pending.need
    assert need is not None
    names = {"job": pending.job, "task": pending.task, "node": pending.node}
    tries = {"tries": need.tries, "first_try": exact_stamp(need.first_try)}
    return {"id": need.id, "action": need.action, "reason": need.reason, **names, **tries}


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(max(0.0, seconds), 1)
