"""One worker with a million tasks."""

import asyncio
import shutil
import time
from contextlib import ExitStack
from statistics import median

from replaying import replaying
from table import Row, cost, ratio, spread, throughput, timing

TASKS = 1_000_000
FEW_TASKS = 10_000
RUNNING_TASKS = 20_000
EVENTS = 100_000
IDLE_SECONDS = 10
SHAPES = {"one": "in one job", "mixed": "in many jobs"}


def _growth(what, tasks, few, many):
    times = ratio(many, few, "cost")
    measure = f"{what}: CPU an event at {tasks[1]:,} tasks against {tasks[0]:,}"
    return Row(
        measure, f"{times:.2f}×: {cost(many)} against {cost(few)}", "At most 1.3×", times <= 1.3, times
    )


def _sizes(bench):
    return min(FEW_TASKS, bench.scaled(TASKS)), bench.scaled(TASKS)


async def growth(bench, shape="mixed"):
    sizes, where = _sizes(bench), SHAPES[shape]
    # The large one has run since it was filled: a restart would write checkpoints during the runs.
    large = await bench.only(sizes[1], shape)
    small = await bench.fill(sizes[0], shape)
    few, many = await bench.in_turns([small.timed_churn, large.timed_churn], EVENTS)
    small.stop_all()
    yield throughput(f"Events at {sizes[1]:,} tasks {where}", many)
    yield _growth(where.capitalize(), sizes, few, many)


async def replay(bench):
    bench.rest()
    sizes = _sizes(bench)
    with ExitStack() as stack:
        timers = [stack.enter_context(replaying(tasks, shape)) for shape in SHAPES for tasks in sizes]
        # A first, short run waits for the snapshots, which are read side by side.
        await asyncio.gather(*(timed(1) for timed in timers))
        runs = iter(await bench.in_turns(timers, EVENTS))
    for where in SHAPES.values():
        yield _growth(f"`replay`, {where}", sizes, next(runs), next(runs))


async def memory(bench):
    tasks = bench.scaled(TASKS)
    cluster = await bench.only(tasks)
    await cluster.timed_churn(bench.scaled(EVENTS))
    [worker] = cluster.workers
    peak, stored = worker.peak_bytes, worker.stored_bytes
    yield Row(f"Peak memory at {tasks:,} tasks", f"{peak >> 20} MiB", "At most 1 GiB", peak <= 1 << 30, peak)
    yield Row("That worker's disk", f"{stored >> 20} MiB", figure=stored)


async def idle(bench):
    tasks = bench.scaled(TASKS)
    cluster, shares = await bench.only(tasks), []
    await asyncio.sleep(IDLE_SECONDS)
    for _ in bench.runs:
        began, cpu = time.monotonic(), cluster.cpu_seconds
        await asyncio.sleep(IDLE_SECONDS)
        shares.append(100 * (cluster.cpu_seconds - cpu) / (time.monotonic() - began))
    share = median(shares)
    yield Row(f"Idle at {tasks:,} tasks", spread(shares, "% of a core", 1), "At most 3%", share <= 3, share)


async def _rebuilt(cluster):
    """How long its worker takes to be ready on an empty disk."""
    [worker] = cluster.workers
    cluster.stop(worker)
    shutil.rmtree(worker.directory)
    began = time.monotonic()
    cluster.start()
    await cluster.ready()
    return time.monotonic() - began


async def rebuild(bench):
    tasks = bench.scaled(TASKS)
    cluster = await bench.only(tasks)
    seconds = [await _rebuilt(cluster) for _ in bench.long_runs]
    yield timing(f"Rebuilding {tasks:,} tasks on an empty disk", seconds, 25)


async def retention(bench):
    """Two clusters run the same tasks. One also remembers 24 times as many that are over, as after a day."""
    running, ended = bench.scaled(RUNNING_TASKS), 24 * bench.scaled(RUNNING_TASKS)
    aged = await bench.only(running, purpose="aged")
    await aged.timed(aged.load.history(ended))
    young = await bench.fill(running, purpose="young")
    few, many = await bench.in_turns([young.timed_churn, aged.timed_churn], EVENTS)
    peaks, disks = zip(
        *((w.peak_bytes >> 20, w.stored_bytes >> 20) for w in aged.workers + young.workers), strict=True
    )
    seconds = [await _rebuilt(await bench.only(running, purpose=each)) for each in ("aged", "young")]
    yield Row(
        f"{running:,} running tasks with {ended:,} that are over, against none",
        f"{cost(many)} of CPU an event against {cost(few)}; {peaks[0]} MiB of memory against {peaks[1]}; "
        f"{disks[0]} MiB of disk against {disks[1]}; rebuilt in {seconds[0]:.0f} s against {seconds[1]:.0f}",
    )
