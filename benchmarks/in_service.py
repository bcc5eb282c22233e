"""Latency, failover, a second worker, and the one cluster stage."""

import asyncio
import gc
import time
from contextlib import asynccontextmanager
from statistics import median, quantiles

from against_peers import EVENTS, TASKS
from cluster import killed, probe, probes
from load import TASKS_PER_NODE
from programs import PARTITIONS, chunks, partitions_of, until, watching
from table import Row, ratio, speed, spread, throughput, timing

LATENCY_SECONDS = 10
FIXED_RATE = 5000
SENDS_A_SECOND = 50
NODES = 50_000


async def latency(bench):
    cluster = await bench.only(bench.scaled(TASKS))
    top_speed = [await cluster.timed_churn(bench.scaled(EVENTS)) for _ in bench.runs]
    half = median(run.rate for run in top_speed) / 2
    for measure, rate, probing in (
        ("From `stopping` to `kill` at half the top rate", half, False),
        (f"The same with {SENDS_A_SECOND} more kills a second", half, True),
        ("Those kills at a fixed rate", FIXED_RATE, True),
    ):
        runs = [await _waits(bench, cluster, rate, LATENCY_SECONDS, probing) for _ in bench.runs]
        p99 = median(_percentile(waits, 99) for waits in runs)
        verdict = ("p99 at most 250 ms", p99 <= 250) if rate == half else ("", None)
        yield Row(measure, f"{_percentiles(runs)}, at {rate:,.0f} events/s", *verdict, p99)


def _percentile(waits, percent):
    return quantiles(waits, n=100, method="inclusive")[percent - 1] * 1000


def _percentiles(runs):
    usual = median(_percentile(waits, 50) for waits in runs)
    return f"p99 {spread((_percentile(waits, 99) for waits in runs), ' ms')}; p50 {usual:.0f} ms"


async def _waits(bench, cluster, rate, seconds, probing=False):
    """Each wait counts from when its intent was due to be sent, so a sender that falls behind hides nothing."""
    posts, ending = [], []
    for chunk in chunks(cluster.load.churn(int(rate * seconds)), int(rate / SENDS_A_SECOND) + 1):
        if probing:
            _, opening, next_ending = probe(len(posts) % PARTITIONS)
            chunk, ending = [*chunk, *ending, *opening], next_ending
        posts.append(
            ([event["task"] for event in chunk if event.get("want") == "stopping"], cluster.mail(chunk))
        )
    # Or the sender would stand still whenever its collector walked all these records.
    gc.freeze()
    async with watching(cluster.connection, cluster.topics.actions) as seen:
        began, due = time.monotonic(), {}
        for number, (stopped, records) in enumerate(posts):
            moment = began + number / SENDS_A_SECOND
            due |= dict.fromkeys(stopped, moment)
            await asyncio.sleep(moment - time.monotonic())
            await bench.kafka.post(records)
        await cluster.settle()
        await asyncio.sleep(1)
    await cluster.send(ending)
    kills = [(time, each["task"]) for time, each in seen if (each["action"], each["try"]) == ("kill", 1)]
    # A worker that has fallen behind sends no kill for a task that has ended since. That wait has no end.
    unsent = [time.monotonic() - due[task] for task in due.keys() - killed(seen)]
    return [at - due[task] for at, task in kills if task in due] + unsent


async def failover(bench):
    """Three workers, so that the assignor has a choice. Each time the cluster stage's owner is killed."""
    cluster, seconds = await bench.only(bench.scaled(TASKS)), []
    cluster.start("b")
    spare = "c"
    for _ in bench.runs:
        cluster.start(spare)
        await cluster.ready()
        await cluster.timed_churn(bench.scaled(EVENTS // 10))
        before = {worker: cluster.roles(worker) for worker in cluster.workers}
        victim = next(worker for worker, (owned, _) in before.items() if "cluster-0" in owned)
        tasks, opening, ending = probes()
        async with watching(cluster.connection, cluster.topics.actions) as seen:
            began, logs = time.monotonic(), {worker: worker.log for worker in cluster.workers}
            cluster.stop(victim, kill=True)
            await cluster.send(opening)
            await until(lambda tasks=tasks, seen=seen: tasks <= killed(seen), cluster.workers)
            await cluster.settle(["cluster"])
            seconds.append(time.monotonic() - began)
        for worker in cluster.workers:
            for shard in cluster.roles(worker)[0] & before[victim][0]:
                if f"{shard}: rebuilding" in worker.log.removeprefix(logs[worker]):
                    raise RuntimeError(f"{shard} did not go to its standby")
        await cluster.send(ending)
        spare = victim.directory.name
    yield timing("From `kill -9` until every shard works again", seconds, 15)


async def second_worker(bench):
    shared = await bench.only(bench.scaled(TASKS))
    shared.start("second")
    alone = await bench.fill(bench.scaled(TASKS), purpose="alone")
    await shared.ready()
    one, two = await bench.in_turns([alone.timed_churn, shared.timed_churn], EVENTS)
    gain, price = ratio(two, one, "rate"), ratio(two, one, "cost")
    result = f"{speed(two)}: {gain:.2f}× the throughput of one, at {price:.2f}× the CPU"
    yield Row("Two workers, each the other's standby", result)


@asynccontextmanager
async def job_stages_stalled(cluster):
    """An open transaction hides the forwards from the job stages, which leaves the cluster stage to work alone."""
    options = {"transactional_id": "stall", "transaction_timeout_ms": 900_000}
    async with cluster.connection.producer(**options) as producer:
        await producer.begin_transaction()
        for topic, partition in partitions_of(cluster.topics.events):
            await producer.send_and_wait(topic, b"", partition=partition)
        yield
        await producer.abort_transaction()
    await cluster.settle()


async def cluster_stage(bench):
    cluster = await bench.only(bench.scaled(TASKS), purpose="nodes")
    nodes = bench.scaled(NODES)
    heartbeats = [{"type": "heartbeat", "node": f"node-{number}"} for number in range(nodes)]
    inventories = [cluster.load.inventory(node) for node in cluster.load.nodes]
    await cluster.send(heartbeats)
    beats = [await cluster.timed(heartbeats) for _ in bench.runs]
    yield throughput(f"The cluster stage: heartbeats of {nodes:,} nodes", beats)
    both = [await cluster.timed(inventories) for _ in bench.runs]
    async with job_stages_stalled(cluster):
        alone = [await cluster.timed(inventories, ["cluster"]) for _ in bench.runs]
    yield throughput(f"The cluster stage: inventories of {TASKS_PER_NODE} tasks", alone)
    yield throughput("Those inventories, which agree with the rows, through both stages", both, 600)


async def traffic(bench):
    """What the broker stores, after compression. Its cleaner leaves alone a changelog this small."""
    cluster = await bench.only(bench.scaled(TASKS), purpose="nodes")

    def stored(*topics):
        data = bench.directory / "kafka" / "data"
        return sum(path.stat().st_size for topic in topics for path in data.glob(f"{topic}-[0-9]*/*.log"))

    topics = cluster.topics
    kinds = {
        "journal": (topics.events, topics.cluster),
        "changelog": (topics.events_changelog, topics.cluster_changelog),
    }
    before = {kind: stored(*names) for kind, names in kinds.items()}
    run = await cluster.timed_churn(bench.scaled(EVENTS))
    sizes = (
        f"{(stored(*names) - before[kind]) / run.events:.0f} bytes of {kind}" for kind, names in kinds.items()
    )
    yield Row("Written to the broker for each event", " and ".join(sizes))
