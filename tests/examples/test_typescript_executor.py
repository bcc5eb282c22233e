"""An executor in another language, on generated types, and on topics that the first release made and wrote to."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from aiokafka import TopicPartition

from tests.support.records import read_json
from tests.support.released import checkout
from tests.support.rig import PARTITIONS, Rig
from tests.support.servers import Server
from tests.support.waiting import eventually

pytestmark = pytest.mark.live
ROOT = Path(__file__).parents[2]
# Prints the topic of each record from the given offsets on, and exits if it cannot decode one.
READER = """
const [brokers, wanted] = process.argv.slice(1), starts = JSON.parse(wanted);
const kafka = new (require("kafkajs").Kafka)({ brokers: [brokers], logLevel: 0 });
const consumer = kafka.consumer({ groupId: `${Math.random()}` });
consumer.on(consumer.events.CRASH, ({ payload }) => { console.log(payload.error.message); process.exit(1); });
consumer.subscribe({ topics: [...new Set(starts.map((each) => each.topic))] }).then(() => {
  consumer.run({ eachMessage: async ({ topic }) => console.log(topic) });
  starts.forEach((each) => consumer.seek(each));
});
"""


@pytest.fixture
def built(tmp_path):
    assert shutil.which("npm"), "this test needs npm on PATH"
    shutil.copytree(ROOT / "schemas", tmp_path / "schemas")
    place = Path("examples", "typescript_executor")
    shutil.copytree(ROOT / place, tmp_path / place, ignore=shutil.ignore_patterns("node_modules"))
    for command in (["install", "--prefer-offline", "--no-audit", "--ignore-scripts"], ["run", "build"]):
        subprocess.run(["npm", *command], cwd=tmp_path / place, check=True)
    return tmp_path / place


@pytest.fixture
def node(built):
    started = []

    def start(*arguments):
        log = built / f"{len(started)}.log"
        started.append(Server(["node", *arguments], log).start())
        return started[-1], log

    yield start
    for server in started:
        server.kill()


async def test_it_obeys_a_kill_after_an_upgrade(built, node, connection, trueup, tmp_path):
    declared = re.findall(
        r"export \w+ (\w+)", (built / "event.d.ts").read_text() + (built / "command.d.ts").read_text()
    )
    assert {"Event", "Status", "KillCommand"} <= set(declared)
    assert [name for name in declared if name[-1].isdigit()] == []

    topics = connection.topics
    read = [topics.actions, topics.findings, topics.cluster, topics.dead_letters]
    async with connection.producer() as producer, connection.consumer() as consumer:
        rig = Rig(connection, trueup, tmp_path, producer)
        old = await rig.worker("a", "--partitions", PARTITIONS, env=checkout().env)
        await rig.start_tasks(["old"])
        await rig.stop_tasks(["old"])
        await rig.expect_kills(["old"])
        assert await old.stop() == 0
        partitions = [
            TopicPartition(topic, n) for topic in read for n in range(PARTITIONS if topic in read[:2] else 1)
        ]
        ends = [
            each._asdict() | {"offset": str(end)}
            for each, end in (await consumer.end_offsets(partitions)).items()
        ]
        from_start = [each | {"offset": "0"} for each in ends if each["topic"] == topics.actions]
        _, old_records = node("-e", READER, connection.brokers, json.dumps(from_start))

        executor, _ = node("executor.js", connection.brokers, connection.prefix, "n2")
        await rig.worker()
        await eventually(
            lambda: has(connection, topics.cluster, type="inventory", node="n2"), "its inventory"
        )
        first, second = sorted(psutil.Process(executor.popen.pid).children(), key=lambda each: each.pid)
        await rig.send([{"type": "policy", "retry": 2}, {"type": "nonsense"}])
        await rig.send([{"type": "intent", "job": "web", "task": "a", "want": "stopping"}])
        await eventually(
            lambda: has(connection, topics.events, type="ack", job="web", result="done"), "its ack"
        )

    assert await has(connection, topics.events, type="status", task="a", state="killed")
    assert (first.is_running(), second.is_running()) == (False, True)
    reader, new_records = node("-e", READER, connection.brokers, json.dumps(ends))
    await eventually(lambda: set(new_records.read_text().splitlines()) >= set(read), "a record of each topic")
    assert reader.popen.poll() is None
    await eventually(
        lambda: "LZ4" in old_records.read_text(), "kafkajs to fail on what the first release wrote"
    )


async def has(connection, topic, **fields):
    return any(fields.items() <= each.items() for each in await read_json(connection, topic))
