"""Records as librdkafka writes them, through a real broker and worker."""

import asyncio
import base64
import os
from signal import SIGKILL

import orjson
import psutil
from aiokafka import TopicPartition
from confluent_kafka import Producer

from tests.support.processes import flags
from tests.support.records import read_records
from tests.support.rig import PARTITIONS, intent, job_of, names, status
from tests.support.waiting import eventually
from trueup.kafka.partitioning import job_partitioner
from trueup.messages import limits

REGISTRY = b"\0\0\0\0\x07"
# Without something to squeeze, librdkafka sends a batch uncompressed.
PADDING = {"padding": "x" * 500}


async def produce(rig, records, settings=None, commit=True):
    """Each record is a value, a key and headers. Returns the partition that librdkafka chose for each key."""
    settings = {"bootstrap.servers": rig.connection.brokers, "message.max.bytes": 8 << 20, **(settings or {})}
    reports = []

    def send():
        producer, transactional = Producer(settings), "transactional.id" in settings
        if transactional:
            producer.init_transactions(60)
            producer.begin_transaction()
        for value, key, headers in records:
            producer.produce(
                rig.topics.events, value, key, headers=headers, on_delivery=lambda *r: reports.append(r)
            )
        assert producer.flush(60) == 0
        if transactional:
            (producer.commit_transaction if commit else producer.abort_transaction)(60)

    await asyncio.to_thread(send)
    assert [error for error, _ in reports] == [None] * len(records)
    return {message.key(): message.partition() for _, message in reports}


def stops(tasks, wrap=orjson.dumps, keyed=True, headers=None):
    return [(wrap(intent(t, "stopping") | PADDING), job_of(t) if keyed else None, headers) for t in tasks]


def structured(event):
    return orjson.dumps({"specversion": "1.0", "id": "1", "source": "/s", "type": "x.intent", "data": event})


def without_type(event):
    return orjson.dumps({name: value for name, value in event.items() if name != "type"})


async def test_every_way_of_sending_gives_the_same_kills(rig, trueup):
    worker = rig.launch()
    keyed, unkeyed = names(12, "keyed"), names(6, "unkeyed")
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    stopped = [*keyed, *unkeyed, *codecs, "structured", "binary", "registry", "committed"]
    await rig.start_tasks([*stopped, "aborted"])

    chosen = await produce(rig, stops(keyed))
    home = job_partitioner(PARTITIONS)
    assert any(home(key.decode()) != partition for key, partition in chosen.items()), "none was a stray"
    await produce(rig, stops(unkeyed, keyed=False))
    for codec in codecs:
        await produce(rig, stops([codec]), {"compression.type": codec})
    await produce(
        rig,
        stops(["structured"], structured, headers={"content-type": "application/cloudevents+json"})
        + stops(["binary"], without_type, headers={"ce_specversion": "1.0", "ce_type": "x.intent"})
        + stops(["registry"], lambda event: REGISTRY + orjson.dumps(event)),
    )
    transactional = {"transactional.id": f"{rig.connection.prefix}-scheduler"}
    await produce(rig, stops(["aborted"]), transactional, commit=False)
    await produce(rig, stops(["committed"]), transactional)
    unreadable = {
        "tombstone": (None, None),
        "Avro or Protobuf (Schema Registry id 7)": (REGISTRY + b"\x0cintent\x06web", None),
        "this is Avro,": (b"\x0cintent\x06web", {"content-type": "application/avro"}),
        "this is Protobuf": (b"\x0a\x06intent", {"content-type": "application/protobuf"}),
        "no event type": (b'{"type": "\\u001b[2J"}', {"\x1b[2J": "\x1b[2J"}),
    }
    await produce(rig, [(value, "\x1b[2J", headers) for value, headers in unreadable.values()])

    await worker.logged("Ready:")
    await rig.expect_kills(stopped)
    letters = await read_records(rig.connection, rig.topics.dead_letters)
    for letter, (cause, (value, _)) in zip(letters, unreadable.items(), strict=True):
        assert letter.value == value and cause in dict(letter.headers)["trueup-cause"].decode()
    tail = await trueup.run("tail", "dead-letters", "-e", *flags(rig.connection))
    assert "[2J" in tail.stdout and "\x1b" not in tail.stdout + worker.stderr


def noise(size):
    return base64.b64encode(os.urandom(size)).decode()[:size]


async def test_the_largest_records_stop_no_partition(rig):
    worker = await rig.worker()
    name = "\U0001f600" * limits.MAX_NAME_LENGTH
    entries = [{"job": name[:1], "task": noise(1000), "state": "complete"} for _ in range(4000)]
    labels = {str(number): noise(1000) for number in range(250)}
    nearly_all = limits.MAX_RECORD_BYTES - 1000
    largest = [
        {"type": "node", "node": name, "state": "up", "labels": labels},
        {"type": "node", "node": name, "state": "up", "labels": {str(n): name for n in range(1000)}},
        {"type": "inventory", "node": name, "tasks": entries},
        *({"type": "pause", "paused": True, "jobs": glob, "why": noise(nearly_all)} for glob in "xyz"),
        {"type": "job", "job": name, "count": 2, "spec": noise(limits.MAX_SPEC_BYTES - 2)},
        status("t") | {"message": noise(nearly_all)},
        intent("t", "stopping"),
    ]
    await produce(rig, [(orjson.dumps(event), None, None) for event in largest])
    await rig.expect_kills(["t"])
    await rig.send([{"type": "sync"}])

    async def placed():
        commands = [orjson.loads(r.value) for r in await read_records(rig.connection, rig.topics.actions)]
        return [command["spec"] for command in commands if command["action"] == "place"][:2] == [
            largest[6]["spec"]
        ] * 2

    await eventually(placed, "two place commands with the whole spec")
    assert len(await read_records(rig.connection, rig.topics.dead_letters)) == 1
    assert worker.returncode is None


async def test_many_commands_with_a_large_spec_are_not_all_held_in_memory(rig):
    worker = await rig.worker()
    count, spec = 10_000, "x" * (limits.MAX_SPEC_BYTES - 2)
    await rig.send([{"type": "job", "job": "big", "count": count, "spec": spec}])
    await rig.settle()
    await rig.send([{"type": "sync"}])
    process, peak = psutil.Process(worker.pid), 0

    async def some_placed():
        nonlocal peak
        peak = max(peak, process.memory_info().rss)
        return (await consumer.end_offsets([actions]))[actions] > 0

    actions = TopicPartition(rig.topics.actions, job_partitioner(PARTITIONS)("big"))
    async with rig.connection.consumer() as consumer:
        await eventually(some_placed, "the first transaction of commands", timeout=120)
    await worker.stop(SIGKILL)
    assert peak < 500 << 20
