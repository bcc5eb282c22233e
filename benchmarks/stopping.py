"""How soon a pause stops a flood of commands."""

import asyncio
import time

from load import POLICY
from programs import until, watching
from table import Row, spread

TASKS = 1_000_000
QUIET_SECONDS = 3


async def pause(bench):
    """Every job is stopped, and each run pauses the kills in full flow. A command's time is when a receiver has it."""
    tasks = bench.scaled(TASKS)
    cluster = await bench.only(tasks, purpose="pause")
    # Nobody obeys the kills, and the runs must not be of their retries.
    await cluster.timed([POLICY | {"retry": "1h", "max_retry": "1h"}])
    seconds, counts = [], []
    async with watching(cluster.connection, cluster.topics.actions) as seen:
        await cluster.send({"type": "job", "job": job, "stopped": True} for job in cluster.load.jobs)
        for _ in bench.runs:
            before = len(seen)
            await until(lambda before=before: len(seen) > before, cluster.workers)
            await cluster.send([{"type": "pause", "paused": True}])
            paused = time.monotonic()
            await cluster.settle()
            await asyncio.sleep(QUIET_SECONDS)
            if len(seen) >= tasks:
                raise RuntimeError("every kill was sent, so the pause had none to stop: use a larger --scale")
            seconds.append(max(0, seen[-1][0] - paused))
            counts.append(sum(at > paused for at, _ in seen[before:]))
            await cluster.send([{"type": "pause", "paused": False}])
    # The rest of the kills would only lengthen the audit.
    cluster.stop_all()
    yield Row(
        f"From Kafka acknowledging a pause to the last command, while {tasks:,} tasks are being killed",
        f"{spread(seconds, ' s', 2)}; {spread(counts, ' commands')}",
        "The longest at most 1 s",
        max(seconds) <= 1,
    )
