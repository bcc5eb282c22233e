"""What a change of policy, and then the loss of many nodes, cost a worker with a million tasks."""

import asyncio
import time
from contextlib import asynccontextmanager

from at_a_million import TASKS
from cluster import killed, probes
from load import POLICY
from programs import partitions_of, until, watching
from table import Row, timing

from trueup.core.state.shard import Sweep
from trueup.kafka.aiokafka_patches import AS_PARSED

# Nobody obeys the requeues, and their retries must not run into the next storm. A slot that the load has often
# replaced would wait out its backoff, and then for another sync.
FOR_STORMS = POLICY | {"retry": "1h", "max_retry": "1h", "rerun": True, "grace": 1, "backoff": 0}


async def shadow(bench):
    tasks = bench.scaled(TASKS)
    cluster, changes = (
        await bench.only(tasks),
        [POLICY | {"shadow": True}, POLICY | {"protect": True}, POLICY],
    )
    seconds = [(await cluster.timed([change])).seconds for change in changes]
    yield timing(f"A change of `shadow` or `protect` at {tasks:,} tasks", seconds, 2)


@asynccontextmanager
async def _sweeps(cluster):
    """A function that tells whether any shard has a sweep's row. The first release reviews all at once, with none."""
    rows = {}

    async def any_under_way():
        while batches := await consumer.getmany(timeout_ms=20):
            for shard, records in batches.items():
                rows.update((shard, record.value) for record in records if record.key == Sweep.TAG)
        return any(rows.values())

    async with cluster.connection.consumer(**AS_PARSED) as consumer:
        consumer.assign(partitions_of(cluster.topics.events_changelog))
        await consumer.seek_to_end()
        yield any_under_way


async def policy(bench):
    """Kills are called for on every partition once a second, until every task has been reviewed."""
    cluster, waits = await bench.only(bench.scaled(TASKS)), []
    async with watching(cluster.connection, cluster.topics.actions) as seen, _sweeps(cluster) as is_sweeping:
        await cluster.send([FOR_STORMS])
        began = time.monotonic()
        while not waits or (not bench.release and await is_sweeping()):
            names, opening, ending = probes()
            await asyncio.sleep(1)
            await cluster.send(opening)
            sent = time.monotonic()
            await until(lambda names=names: names <= killed(seen), cluster.workers)
            waits.append(time.monotonic() - sent)
            await cluster.send(ending)
    longest = max(waits)
    measure = "A change of `grace` and `rerun` there: the longest wait for a new `kill`"
    yield Row(measure, f"{longest:.1f} s", "At most 5 s", longest <= 5, longest)
    yield timing("Until every task has been reviewed", [time.monotonic() - began])


async def storm(bench):
    """A tenth of the nodes go down, and another tenth in each further run."""
    cluster = await bench.only(bench.scaled(TASKS))
    load, [worker] = cluster.load, cluster.workers
    await cluster.timed([FOR_STORMS])
    log_before, tenth = worker.log, len(load.nodes) // 10
    noting, seconds = [], []
    for run in bench.long_runs:
        nodes = load.nodes[run * tenth : (run + 1) * tenth]
        lost = {entry["task"] for node in nodes for entry in load.inventory(node)["tasks"]}
        async with watching(cluster.connection, cluster.topics.actions) as seen:
            downs = await cluster.timed({"type": "node", "node": node, "state": "down"} for node in nodes)
            await asyncio.sleep(1)
            began = time.monotonic()
            await cluster.send([{"type": "sync"}])
            await until(lambda seen=seen, lost=lost: len(seen) >= len(lost), cluster.workers)
            await cluster.settle()
        requeued = {command["task"]: time for time, command in seen if command["action"] == "requeue"}
        if requeued.keys() != lost:
            raise RuntimeError(f"{len(requeued)} tasks were requeued, and {len(lost)} were lost")
        noting.append(downs.seconds)
        seconds.append(max(requeued.values()) - began)
    if "Ready:" in worker.log.removeprefix(log_before):
        raise RuntimeError("the storm caused a rebalance")
    yield timing(f"{tenth:,} of {len(load.nodes):,} nodes go down: taking note, within `grace`", noting)
    yield timing("From the confirming sync to the last `requeue` of their tasks", seconds, 10)
