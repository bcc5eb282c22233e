"""How fast `trueup audit` checks a journal, and what writing checkpoints costs a worker."""

import asyncio
import os
import time
from contextlib import suppress
from statistics import median

import psutil
from aiokafka import TopicPartition
from at_a_million import TASKS
from cluster import killed, probe
from programs import PARTITIONS, Program, Run, until, watching
from table import Row, throughput

from trueup.log.checkpoints import MANIFEST_KEY

JOURNAL_EVENTS = 1_000_000
JOURNAL_TASKS = 20_000


def _timed_audit(cluster, events, directory):
    """The whole command, from its start to its exit; and the peak memory of its largest process."""
    began, program, peak = time.monotonic(), Program(cluster.command("audit"), directory), 0
    # The `ru_maxrss` of a child starts at its parent's, so the peak is read while it lives.
    while not (ended := os.wait4(program.process.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            peak = max(
                peak, *(each.memory_info().rss for each in [program.process, *program.process.children()])
            )
        time.sleep(0.25)
    _, status, usage = ended
    if status:
        raise RuntimeError(f"the audit of {cluster.connection.prefix} is not clean:\n{program.log[-3000:]}")
    return Run(events, time.monotonic() - began, usage.ru_utime + usage.ru_stime), peak


async def audit(bench):
    tasks, events = bench.scaled(JOURNAL_TASKS), bench.scaled(JOURNAL_EVENTS)
    cluster = await bench.only(tasks, purpose="audit")
    await cluster.send(cluster.load.churn(events - 2 * tasks))
    await cluster.settle()
    bench.rest()
    audits = [
        await asyncio.to_thread(_timed_audit, cluster, events, bench.directory / "audit")
        for _ in bench.long_runs
    ]
    # Audited enough.
    del bench.clusters[cluster.connection.prefix]
    runs, peaks = zip(*audits, strict=True)
    row = throughput(f"`trueup audit` of {events:,} events", runs, 30_000)
    yield row._replace(result=f"{row.result}; {max(peaks) >> 20} MiB a process")


async def checkpoint(bench):
    """A worker that starts with much new state writes a checkpoint of every shard. It is run once."""
    tasks = bench.scaled(TASKS)
    cluster = await bench.only(tasks)
    shards = [TopicPartition(cluster.topics.checkpoints, number) for number in range(PARTITIONS + 1)]

    async def wait_for_a_kill(number):
        task, opening, ending = probe(number % PARTITIONS)
        began = time.monotonic()
        await cluster.send(opening)
        await until(lambda: task in killed(seen), cluster.workers, every=0.002)
        waited = time.monotonic() - began
        await cluster.send(ending)
        return 1000 * waited

    async def all_sealed():
        sealed = set()
        while len(sealed) < len(shards):
            if (record := await checkpoints.getone()).key == MANIFEST_KEY:
                sealed.add(record.partition)

    cluster.stop_all()
    async with (
        cluster.connection.consumer() as checkpoints,
        watching(cluster.connection, cluster.topics.actions) as seen,
    ):
        checkpoints.assign(shards)
        await checkpoints.seek_to_end()
        cluster.start()
        await cluster.ready()
        began, sealing, during = time.monotonic(), asyncio.create_task(all_sealed()), []
        while not sealing.done():
            during.append(await wait_for_a_kill(len(during)))
        seconds = time.monotonic() - began
        after = [await wait_for_a_kill(number) for number in range(len(during))]
    waits = [f"{median(each):.0f} ms (at most {max(each):.0f})" for each in (during, after)]
    result = f"{seconds:.0f} s. Meanwhile a `kill` took {waits[0]}, against {waits[1]} afterwards"
    yield Row(f"Writing checkpoints of {tasks:,} tasks", result)
