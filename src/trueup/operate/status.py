"""How everything stands, as one JSON object. `trueup status` and the dashboard both show it."""

import heapq
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, get_args

from trueup.audit.scope import exact_stamp, stamp
from trueup.core.inspect import ControlsView, Drift, ShardSummary
from trueup.log.shards import CLUSTER, Shard
from trueup.messages.fields import NodeState
from trueup.messages.times import format_duration
from trueup.operate.approvals import AWAITING
from trueup.operate.attention import concerns, overall
from trueup.operate.controls import latest_controls
from trueup.operate.findings import RecentFindings
from trueup.operate.holds import HoldInForce, list_holds
from trueup.operate.link import Link
from trueup.operate.state import State
from trueup.operate.subjects import drifted_tasks
from trueup.operate.versions import switch_of
from trueup.operate.workers import Worker, list_workers

# A worker commits a tick to every partition each second.
OLD_SECONDS = 10.0

_MOST_LISTED = 20
_STEP_SHOWN_MS = 86_400_000
_MOST_AHEAD_MS = 60_000

Json = dict[str, Any]


class KafkaFacts(NamedTuple):
    """What Kafka knows, and the changelogs do not."""

    prefix: str
    workers: list[Worker] | None
    lags: dict[Shard, int]
    stalled_at: dict[Shard, int]
    """Where a producer's open transaction keeps a shard from reading on."""
    findings: list[Json] | None
    latest: ControlsView | None


async def ask_kafka(link: Link, state: State, findings: RecentFindings, *, read_backlog: bool) -> KafkaFacts:
    sources = {shard: link.source(shard) for shard in link.shards}
    starts, ends = await link.starts(sources.values()), await link.ends(sources.values())
    lags = {
        shard: max(
            0, ends[source] - (head.position if (head := state.shards[shard].head) else starts[source])
        )
        for shard, source in sources.items()
    }
    # A stalled shard gets no ticks, so only an old one can be stalled.
    old = {sources[shard]: ends[sources[shard]] for shard in old_shards(state)}
    hidden = await link.long_hidden(old, OLD_SECONDS) if old else []
    stalled_at = {shard: ends[source] for shard, source in sources.items() if source in hidden}
    latest = await latest_controls(link, state.shards[CLUSTER]) if read_backlog else None
    workers = await list_workers(link)
    return KafkaFacts(link.connection.prefix, workers, lags, stalled_at, await findings.update(), latest)


def status_of(state: State, kafka: KafkaFacts, most: int = _MOST_LISTED) -> Json:
    now, drifts, summaries = time.time(), state.drifts(), state.summaries
    owners = {shard: worker.name for worker in kafka.workers or () for shard in worker.owns}
    health = {shard: summary.health for shard, summary in summaries.items()}
    syncs = [summary.synced_at for shard, summary in summaries.items() if shard != CLUSTER]
    synced_at = None if None in syncs else min(each or 0 for each in syncs)
    states = Counter(node.state for node in state.nodes.values())
    total, astray = state.total_drift(), sum(1 for drift in drifts.values() if drift.drifted)
    old, holds = old_shards(state), list_holds(state, kafka.latest)
    warnings = [dict(zip(("kind", "why", "advice"), each, strict=True)) for each in _warnings(state, kafka)]
    attention = concerns(state, kafka.findings)
    return {
        "type": "status",
        "prefix": kafka.prefix,
        "time": exact_stamp(round(now * 1000)),
        "old": [*map(str, old)],
        **overall(total, astray, warnings + attention, holds, bool(old)),
        "attention": attention,
        "mode": mode_of(state.cluster, kafka.latest),
        "rules": switch_of(state, kafka.workers)._asdict(),
        "workers": None if kafka.workers is None else [_worker(each) for each in kafka.workers],
        "partitions": [
            {
                "name": str(shard),
                "worker": owners.get(shard),
                "claimed_by": changelog.claimant,
                "lag": kafka.lags[shard],
                "age": _rounded(state.age(shard)),
                "rules": health[shard].rules,
                "catching_up": health[shard].catching_up,
            }
            for shard, changelog in state.shards.items()
        ],
        "sync": {
            "time": exact_stamp(synced_at),
            "age": None if synced_at is None else _rounded(now - synced_at / 1000),
            "required": state.cluster.settings().require_sync,
            "epoch": max(summary.epoch for summary in summaries.values()),
            "contested": next((each.contested for each in health.values() if each.contested), None),
        },
        "stale": dict(sum((Counter(each.stale) for each in health.values()), Counter[str]())),
        "nodes": {name: states[name] for name in get_args(NodeState)},
        "witnesses": dict(Counter(witness.state for witness in state.witnesses.values())),
        "jobs": len(drifts),
        "jobs_set_aside": sum(each.set_aside for each in health.values()),
        "tasks": total._asdict(),
        "jobs_astray": astray,
        "worst_jobs": worst_jobs(((job, drift) for job, drift in drifts.items() if drift.drifted), most),
        "drifted_tasks": drifted_tasks(state, most),
        "commands": {
            name: sum(count for key, count in state.commands.items() if key[0] == name)
            for name in ("open", "held", "stuck")
        },
        "commands_by_reason": [
            {"state": name, "action": action, "reason": reason, "count": count}
            for (name, action, reason), count in sorted(state.commands.items())
        ],
        "awaiting_approval": sum(count for (by, _), count in state.held.items() if by in AWAITING),
        "stuck": _stuck(state),
        "holds": [*map(_hold, holds)],
        "warnings": warnings,
        "findings": kafka.findings,
    }


def mode_of(cluster: ShardSummary, latest: ControlsView | None) -> Json:
    """Whether trueup is enforcing, by the latest word in the log."""
    controls = latest or cluster.controls
    levels = [
        {"jobs": rule.jobs, "level": rule.level, "by": rule.by, "why": rule.why}
        | {"since": exact_stamp(cluster.level_set_at(rule.jobs) if rule in cluster.controls.levels else None)}
        for rule in controls.levels
    ]
    return controls.mode(max(cluster.time, round(time.time() * 1000)))._asdict() | {"levels": levels}


def old_shards(state: State) -> list[Shard]:
    return [shard for shard in state.shards if (age := state.age(shard)) is None or age > OLD_SECONDS]


def worst_jobs(drifts: Iterable[tuple[str, Drift]], most: int) -> list[Json]:
    """Those with the most drifted tasks come first, and then the largest."""
    worst = heapq.nsmallest(most, drifts, key=lambda each: (-each[1].drifted, -each[1].wanted, each[0]))
    return [{"job": job, **drift._asdict()} for job, drift in worst]


def _warnings(state: State, kafka: KafkaFacts) -> Iterator[tuple[str, str, str]]:
    """What keeps trueup from its work, or may, and is no hold."""
    for shard, offset in kafka.stalled_at.items():
        why = f"{shard} cannot read beyond offset {offset}, where a producer has left a transaction open"
        yield "open_transaction", why, "restart that producer, or wait for its transaction.timeout.ms"
    for job in sorted(name for name, job in state.jobs.items() if job.set_aside)[:_MOST_LISTED]:
        why = f"the rules failed on job {job}, which gets no commands"
        yield "set_aside", why, f"report it with an export, then run: trueup reset --job={shlex.quote(job)}"
    # One broker leads many partitions, so only the worst is named.
    shard, summary = max(state.summaries.items(), key=lambda each: each[1].clock_stepped_at or 0)
    if (stepped_at := summary.clock_stepped_at) and summary.time - stepped_at < _STEP_SHOWN_MS:
        step = format_duration(summary.health.skew)
        why = f"at {stamp(stepped_at)} the clock of {shard} stepped back by {step}"
        yield "clock_stepped", why, "timers go on, but check the brokers' clocks"
    shard, summary = max(state.summaries.items(), key=lambda each: each[1].time)
    if (ahead := summary.time - round(time.time() * 1000)) > _MOST_AHEAD_MS:
        why = f"the time of {shard} is {format_duration(ahead)} ahead of this machine's"
        yield "clock_ahead", why, "check the clocks; under version 1 of the rules, timers wait until then"


def _hold(hold: HoldInForce) -> Json:
    told = {name: value for name, value in hold._asdict().items() if name != "covers"}
    return told | {name: exact_stamp(told[name]) for name in ("since", "begins", "ends")}


def _worker(worker: Worker) -> Json:
    roles = {"owns": [*map(str, worker.owns)], "standby": [*map(str, worker.standby)]}
    return {"name": worker.name, **roles, "rules": worker.rules and worker.rules._asdict()}


def _stuck(state: State) -> list[Json]:
    stuck = (
        (each, *where)
        for where in state.stuck.values()
        for each in where[1].commands
        if each.state == "stuck"
    )
    return [
        {"id": each.id, "action": each.action, "reason": each.reason}
        | {"job": view.job, "task": view.task, "node": view.node, "tries": each.tries}
        | {"first_try": exact_stamp(state.shards[shard].summary.broker_time(each.first_try))}
        for each, shard, view in heapq.nsmallest(_MOST_LISTED, stuck, key=lambda each: each[0].since)
    ]


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(max(0.0, seconds), 1)
