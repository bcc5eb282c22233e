"""What a change of policy, and then the loss of many nodes, cost a worker with a million tasks."""

import asyncio
import time

from at_a_million import TASKS
from cluster import killed, probes
from load import POLICY
from programs import until, watching
from table import Row, timing

# Nobody obeys the requeues, and their retries must not run into the next storm. A slot that the load has often
# replaced would wait out its backoff, and then for another sync.
FOR_STORMS = POLICY | {"retry": "1h", "max_retry": "1h", "rerun": True, "grace": 1, "backoff": 0}
QUIET_SHARE = 0.3


async def shadow(bench):
    tasks = bench.scaled(TASKS)
    cluster, changes = (
        await bench.only(tasks),
        [POLICY | {"shadow": True}, POLICY | {"protect": True}, POLICY],
    )
    seconds = [(await cluster.timed([change])).seconds for change in changes]
    yield timing(f"A change of `shadow` or `protect` at {tasks:,} tasks", seconds, 2)


async def policy(bench):
    """Kills are called for on every partition once a second, until the worker has come to rest."""
    cluster, waits, is_busy = await bench.only(bench.scaled(TASKS)), [], True
    await cluster.send([FOR_STORMS])
    began = time.monotonic()
    async with watching(cluster.connection, cluster.topics.actions) as seen:
        while is_busy:
            (names, opening, ending), asked, cpu = probes(), time.monotonic(), cluster.cpu_seconds
            await asyncio.sleep(1)
            await cluster.send(opening)
            sent = time.monotonic()
            await until(lambda names=names: names <= killed(seen), cluster.workers)
            waits.append(time.monotonic() - sent)
            await cluster.send(ending)
            is_busy = cluster.cpu_seconds - cpu > QUIET_SHARE * (time.monotonic() - asked)
    longest = max(waits)
    measure = "A change of `grace` and `rerun` there: the longest wait for a new `kill`"
    yield Row(measure, f"{longest:.1f} s", "At most 5 s", longest <= 5, longest)
    yield timing("Until the worker is at rest again", [time.monotonic() - began])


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
