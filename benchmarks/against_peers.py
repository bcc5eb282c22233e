"""trueup with all its rules, and other stream processors on the simplest stateful job, over the same events."""

import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from aiokafka.admin import NewTopic
from cluster import killed, probes
from load import Load
from programs import PARTITIONS, Program, Run, chunks, frozen, mail, partitions_of, until, watching
from table import Row, ratio, speed, throughput

from trueup.kafka.distribution import find_java

TASKS = 100_000
EVENTS = 150_000

SOURCES = Path(__file__).absolute().with_name("peers")
INSTALLED = SOURCES.parents[1] / "build" / "peers"
PYTHON = INSTALLED / "bin" / "python"


def peers():
    """Each one's title, command, and the least that trueup's throughput must be over its own."""
    java = [find_java(), "-cp", INSTALLED / "jars" / "*", SOURCES / "OnKafkaStreams.java"]
    return {
        "faust": ("stock Faust with RocksDB, at least once", [PYTHON, SOURCES / "on_faust.py"], 5),
        "quix": ("Quix Streams, at least once", [PYTHON, SOURCES / "on_quix.py"], 1),
        "streams": ("Kafka Streams, exactly once", java, 0.4),
        "floor": ("aiokafka and orjson with no state", [PYTHON, SOURCES / "floor.py"], None),
    }


async def against_peers(bench, released):
    """Yields each row for both."""
    tasks = bench.scaled(TASKS)
    timers = [(await each.only(tasks)).timed_churn for each in (bench, released)]
    async with AsyncExitStack() as stack:
        for name, (_, command, _) in peers().items():
            timers.append(await stack.enter_async_context(_peer(bench, name, command, Load(tasks))))
        now, then, *others = await bench.in_turns(timers, EVENTS)
    yield [throughput(f"Events at {tasks:,} tasks, exactly once", ours) for ours in (now, then)]
    for (title, _, least), theirs in zip(peers().values(), others, strict=True):
        times, earlier = (ratio(ours, theirs, "rate") for ours in (now, then))
        verdict = (f"{least}×", times >= least) if least else ()
        measure = f"Against {title}: {speed(theirs)}"
        yield [Row(measure, f"{times:.2f}×", *verdict), Row(measure, f"{earlier:.2f}×")]


@asynccontextmanager
async def _peer(bench, name, command, load):
    """A running peer that has read the snapshot, as a function that times it on so many more events."""
    source, output = f"{name}.events", f"{name}.actions"
    await bench.kafka.admin.create_topics([NewTopic(topic, PARTITIONS, 1) for topic in (source, output)])
    program = Program([*command, bench.connection.brokers, name, PARTITIONS], bench.directory / name)

    async def timed(count):
        """The clock stops at the last kill. The CPU is counted on, through the commit that makes the state durable."""
        last, opening, _ = probes()
        events = [*load.churn(count), *opening]
        backlog = mail(events, source)
        expected = {event["task"] for event in events if event.get("want") == "stopping"}
        async with watching(bench.connection, output) as seen:
            with frozen([program]):
                await bench.kafka.post(backlog)
                began, cpu = time.monotonic(), program.cpu_seconds
            await until(lambda: last <= killed(seen), [program], every=0.1)
            await bench.kafka.committed(name, partitions_of(source), [program])
        if killed(seen) != expected:
            raise RuntimeError(f"{name} did not kill just the tasks that were stopped")
        return Run(len(events), seen[-1][0] - began, program.cpu_seconds - cpu)

    try:
        for chunk in chunks(load.snapshot()):
            await bench.kafka.post(mail(chunk, source))
        await bench.kafka.committed(name, partitions_of(source), [program], every=0.2)
        yield timed
    finally:
        program.stop(kill=True)
