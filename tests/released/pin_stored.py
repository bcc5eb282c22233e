"""Runs a release's programs on real Kafka, and keeps what they store. `pin.py` runs this."""

import asyncio
import json
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from aiokafka.admin import NewTopic

from tests.bridges import helios_records
from tests.released import internals, topics
from tests.released.fixtures import OPEN_KILLS, PREFIX, RUNNING, run_here
from tests.support.commands import in_background, open_log
from tests.support.processes import Processes, flags
from tests.support.records import read_records
from tests.support.rig import PARTITIONS, Rig, intent, status
from tests.support.waiting import eventually
from trueup.client import Client, Refused, for_scheduler
from trueup.kafka.connection import Connection
from trueup.kafka.local import LocalBroker
from trueup.kafka.topics import ensure_topics

# A test that carries on years later must find the same commands open, and no years of tries to catch up on.
NO_RETRIES = {"retry": "36000d", "max_retry": "36000d"}

JOBS = """
[jobs.web]
command = ["sleep", "600"]
count = 2
env = { COLOUR = "grün" }
policy = { backoff = 600 }

[jobs.nightly]
kind = "batch"
policy = { backoff = 600 }
tasks.extract = { command = ["true"] }
tasks.load = { command = ["false"], after = "extract" }
tasks.slow = { command = ["sleep", "600"] }
tasks.waiting = { command = ["true"], after = "slow" }

[jobs.monitor]
command = ["sleep", "600"]

[groups.zone-a]
job = "monitor"
selector = ["zone=a"]
"""


def write(target: Path):
    with tempfile.TemporaryDirectory() as scratch:
        properties = {"group.min.session.timeout.ms": "1000"}
        with (
            LocalBroker(Path(scratch, "broker"), properties=properties) as broker,
            Processes(Path(scratch)) as trueup,
        ):
            asyncio.run(_write(broker.address, trueup, Path(scratch), target))
    # RocksDB's own logs name the directory that they were written in, and are never read.
    for path in [*target.rglob("LOG*"), *target.rglob("*.lock")]:
        path.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(target, Path(scratch, "copy"))
        opened = {name: read(copy) for name, read in internals.READERS.items()}
    (target / "opened.json").write_text(json.dumps(opened, indent=1))


async def _write(brokers, trueup, scratch, target):
    await _bridge(Connection(brokers, "bridged"), trueup, scratch, target)
    await _worker(Connection(brokers, PREFIX), trueup, scratch, target)
    await _ledger(Connection(brokers, "client"), target)
    await _scheduler(Connection(brokers, "cluster"), trueup, scratch, target)


async def _worker(connection, trueup, scratch, target):
    async def sealed(times):
        records = await read_records(connection, connection.topics.checkpoints)
        return sum(record.key == b"seal" for record in records) >= times * (PARTITIONS + 1)

    async with Rig.open(connection, trueup, scratch) as rig:
        worker = await rig.worker()
        await rig.send(
            [
                {"type": "policy", "inventory_every": 0, "jobs": {"db": {"protect": True}}} | NO_RETRIES,
                {"type": "node", "node": "n1", "state": "up", "labels": {"zone": "a"}},
                {"type": "job", "job": "web", "count": 2, "spec": {"image": "web:1"}},
                {"type": "job", "job": "monitor"},
                {"type": "group", "group": "zone-a", "job": "monitor", "selector": ["zone=a"]},
                {"type": "pause", "paused": True, "jobs": "batch-*", "why": "a deploy"},
                {"type": "intent", "job": "web", "task": "w0", "want": "running", "node": "n1", "slot": 0},
                {"type": "status", "job": "web", "task": "w0", "state": "running", "node": "n1"},
            ]
        )
        # With `seq`, later events count as newer even on a machine whose clock is behind this one's.
        tasks = RUNNING + OPEN_KILLS
        await rig.send(
            event | {"seq": 1} for task in tasks for event in (intent(task, "running"), status(task))
        )
        await rig.send([{"type": "sync"}, intent(OPEN_KILLS[0], "stopping") | {"seq": 2}])
        await rig.expect_kills(OPEN_KILLS[:1])
        await eventually(lambda: sealed(1), "the first checkpoints")
        assert await worker.stop() == 0
        # A worker takes a checkpoint when it starts, so these hold all of the rows above.
        worker = await rig.worker()
        await eventually(lambda: sealed(2), "checkpoints with rows")
        (target / "since.txt").write_text(since := datetime.now(UTC).isoformat())
        await rig.send(intent(task, "stopping") | {"seq": 2} for task in OPEN_KILLS[1:])
        await rig.expect_kills(OPEN_KILLS)
        assert await worker.stop() == 0
    shutil.copytree(rig.state(), target / "state")
    (target / "topics.json").write_text(json.dumps(await topics.dump(connection), indent=1))
    for name, span in {"whole": (), "from-checkpoint": ("--since", since)}.items():
        export = target / f"{name}.jsonl"
        assert (await trueup.run("export", export, *span, *flags(connection))).returncode == 0
        export.with_suffix(".printed").write_text(run_here("replay", "--json", "--findings", export).stdout)
        export.with_suffix(".folded").write_bytes(b"\n".join(internals.fold(export)))


async def _ledger(connection, target):
    async def handle(command):
        if command.id == "refused":
            raise Refused("slot 0 is taken")
        if command.id == "failed":
            raise OSError("disk full")

    async with (
        open_log(connection) as log,
        Client(connection.brokers, connection.prefix) as client,
        in_background(client.serve(handle, only=for_scheduler, ledger=target / "ledger.db")),
    ):
        for result in ("done", "refused", "failed"):
            assert (await log.ask("place", id=result, job="web"))["result"] == result


async def _scheduler(connection, trueup, scratch, target):
    (scratch / "jobs.toml").write_text(JOBS, encoding="utf-8")
    data = scratch / "trueup-data"
    async with open_log(connection) as log:
        await trueup.run("send", "-", *flags(connection), stdin='{"type":"policy","grace":3}')
        worker = trueup.start("run", *flags(connection))
        agent = trueup.start("agent", "--node", "n1", "--label", "zone=a", "--stop-tasks", *flags(connection))
        dispatcher = trueup.start("dispatch", "jobs.toml", "--sync", "0.3", *flags(connection))
        await log.heard("intent", 2, job="web", want="running")
        await log.heard("intent", job="monitor", want="running")
        await log.heard("status", job="nightly", state="failed")
        doomed = log.find("intent", job="web", want="running")[0]["task"]
        await log.ask("kill", job="web", task=doomed, attempt=0, node="n1")
        await log.ask("probe", job="web", task="never-here", attempt=0, node="n1")
        await log.heard("status", task=doomed, state="killed")
        await log.heard("intent", 2, job="nightly", want="finished")
        for process in (dispatcher, worker):
            await process.stop()
        # Copied while some tasks run, as an upgrade would find them.
        shutil.copytree(data / "agent" / connection.prefix / "node-n1", target / "agent")
        await agent.stop()
        shutil.copytree(data / "dispatch" / connection.prefix, target / "dispatcher")


async def _bridge(connection, trueup, scratch, target):
    await ensure_topics(connection, 1)
    records = {
        "HeliosTaskStatusEvents": helios_records.hosts(0)["one"] | {"host": "one"},
        "HeliosDeploymentGroupEvents": helios_records.group(0),
    }
    async with connection.admin() as admin, connection.producer() as producer:
        await admin.create_topics([NewTopic(topic, 1, 1) for topic in records])
        for topic, record in records.items():
            await producer.send_and_wait(topic, json.dumps(record).encode())
    bridge = trueup.start("bridge", "helios", *flags(connection))
    await bridge.logged("Following")
    await bridge.stop()
    shutil.copytree(scratch / "trueup-data" / "bridges" / connection.prefix / "helios", target / "bridge")
