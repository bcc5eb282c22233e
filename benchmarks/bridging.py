"""One process of `trueup bridge custom` against one worker."""

import time
from collections import defaultdict
from pathlib import Path

import orjson
from against_peers import EVENTS, TASKS
from aiokafka import TopicPartition
from aiokafka.admin import NewTopic
from programs import PARTITIONS, Program, Run, frozen, partition_of, partitions_of, trueup
from table import Row, ratio, speed

from trueup.kafka.connection import Connection
from trueup.kafka.topics import ensure_topics

RECIPE = Path(__file__).parents[1] / "examples" / "custom" / "topics.toml"
PREFIX, TOPICS = "bridged", {"intent": "task-assignments", "status": "task-status"}
GOALS = {"queued": "RUN", "assigned": "RUN", "running": "RUN", "stopping": "STOP", "finished": "DONE"}
STATES = {"pending": "TASK_STAGING", "complete": "TASK_FINISHED"}


def _in_the_users_shape(events):
    records = defaultdict(list)
    for event in events:
        value = {"appId": event["job"], "taskId": event["task"], "host": event.get("node")}
        if event["type"] == "intent":
            value["goal"] = GOALS[event["want"]]
        else:
            value["taskStatus"] = STATES.get(event["state"], f"TASK_{event['state'].upper()}")
        place = TopicPartition(TOPICS[event["type"]], partition_of(event["job"]))
        records[place].append((event["job"].encode(), orjson.dumps(value), []))
    return records


async def custom_bridge(bench):
    """They take turns on the same load. The bridge gets its intents and statuses, and writes to a prefix of its own."""
    cluster = await bench.only(bench.scaled(TASKS))
    connection = Connection(bench.connection.brokers, PREFIX)
    await ensure_topics(connection)
    names = [*TOPICS.values(), "executor-commands"]
    await bench.kafka.admin.create_topics([NewTopic(name, PARTITIONS, 1) for name in names])
    command = trueup("bridge", "custom", RECIPE, "-b", connection.brokers, "--prefix", PREFIX)
    bridge = Program(command, bench.directory / PREFIX)
    partitions = [each for topic in TOPICS.values() for each in partitions_of(topic)]

    async def timed(events):
        events = [event for event in events if event["type"] in TOPICS]
        backlog = _in_the_users_shape(events)
        with frozen([bridge]):
            await bench.kafka.post(backlog)
            began, cpu = time.monotonic(), bridge.cpu_seconds
        await bench.kafka.committed(f"{PREFIX}.bridge", partitions, [bridge])
        return Run(len(events), time.monotonic() - began, bridge.cpu_seconds - cpu)

    bridged, worked = [], []
    try:
        await timed([{"type": "status", "job": "first", "task": "first", "state": "complete"}])
        for _ in bench.runs:
            events = list(cluster.load.churn(bench.scaled(EVENTS)))
            worked.append(await cluster.timed(events))
            bridged.append(await timed(events))
        if "dead letter" in bridge.log:
            raise RuntimeError(f"the bridge did not translate the load:\n{bridge.log[-1000:]}")
    finally:
        bridge.stop()
    yield Row("A worker, beside that bridge", speed(worked))
    gain, price = ratio(bridged, worked, "rate"), ratio(bridged, worked, "cost")
    result = f"{speed(bridged)}: {gain:.2f}× the worker's throughput, at {price:.2f}× its CPU"
    yield Row("`trueup bridge custom`, on topics of JSON", result, "1×", gain >= 1)
