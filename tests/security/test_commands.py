"""Every command that uses Kafka, on listeners that turn away a connection without its credentials."""

import asyncio
import json
from contextlib import suppress

import click
import psutil
from aiokafka.admin import NewTopic

from tests.monitoring.watched import get
from tests.notify.conftest import hooks  # noqa: F401
from tests.security.secured import config_flags, documented_rights
from tests.support.processes import flags
from tests.support.records import read_json
from tests.support.rig import Rig, names, status
from tests.support.waiting import eventually
from trueup.cli.main import program
from trueup.kafka.connection import Connection
from trueup.kafka.topics import ensure_topics

ENDING = {
    "send": ["-"],
    "tail": ["-e"],
    "audit": [],
    "notify": ["-e", "--since", "1h"],
    "report": ["--since", "1h"],
    "explain": ["t0"],
    "export": ["log.export"],
    "status": ["--json"],
    "enforce": ["stop", "other", "--yes"],
    "approve": [],
    "pause": ["other", "--why", "a test"],
    "resume": ["another"],
    "policy": ["--set", "grace=1m", "--yes"],
    "fence": ["spare", "--yes", "--force"],
    "dead-letters": [],
    "reset": ["--epoch", "0"],
}
LASTING = {"run", "dashboard", "bridge", "demo", "witness"}
# The demo's cluster runs both. All bridges reach trueup's topics through the same code.
WITHIN_THE_DEMO = {"agent", "dispatch"}
# test_node_keys.py runs it with an operator's rights.
ELSEWHERE = {"keys"}


def test_no_command_that_uses_kafka_is_left_out():
    def takes_properties(command):
        names = command.list_commands(context) if isinstance(command, click.Group) else []
        inner = [command.get_command(context, name) for name in names]
        return any("-X" in each.opts for each in command.params) or any(map(takes_properties, inner))

    context = click.Context(program)
    commands = program.list_commands(context)
    using_kafka = {name for name in commands if takes_properties(program.get_command(context, name))}
    assert using_kafka == {*ENDING, *LASTING, *WITHIN_THE_DEMO, *ELSEWHERE}


def strict(kafka, prefix):
    return kafka.connection("STRICT", prefix, kafka.certificate("admin") | kafka.login("SCRAM-SHA-512"))


async def test_the_worker_and_an_operators_commands(kafka, prefix, trueup, tmp_path, hooks):  # noqa: F811
    """The operator is known by a certificate, and has just the documented rights."""
    operator = config_flags(await kafka.user("operator", prefix, documented_rights("operator")), tmp_path)
    async with Rig.open(Connection(kafka.address, prefix), trueup, tmp_path) as rig:
        worker = trueup.start("run", *config_flags(strict(kafka, prefix), tmp_path))
        dashboard = trueup.start("dashboard", "--port", 0, *operator)
        await rig.send([{"type": "node", "node": "spare", "state": "down"}])
        await rig.start_tasks(names(1))
        await rig.stop_tasks(names(1))
        await worker.logged("Ready:")
        await rig.expect_kills(names(1))

    event, two_at_once = json.dumps(status("t0")), asyncio.Semaphore(2)

    async def finished(name):
        async with two_at_once:
            return await trueup.run(
                name,
                *ENDING[name],
                *operator,
                env={"TRUEUP_NOTIFY_URLS": hooks[0].url},
                stdin=event,
                timeout=120,
            )

    # A reset would hold the kill that the others look at.
    first = [name for name in ENDING if name != "reset"]
    ended = dict(zip(first, await asyncio.gather(*map(finished, first)), strict=True))
    ended["reset"] = await finished("reset")
    assert {name: each.returncode for name, each in ended.items()} == dict.fromkeys(ENDING, 0)
    assert all("t0" in ended[name].stdout for name in ("tail", "explain"))
    assert "task t0" in hooks[0].bodies[0]
    assert json.loads(ended["status"].stdout)["commands"]["open"] == 1
    await eventually(lambda: "http" in dashboard.stdout, "the dashboard's address")
    url = dashboard.stdout.split()[-1].rstrip("/")
    await eventually(lambda: '"kill"' in get(f"{url}/api/state").text, "the dashboard to show the kill")
    assert not any("hunter2" in each.stdout + each.stderr for each in (worker, dashboard, *ended.values()))
    assert b"hunter2" not in (tmp_path / "log.export").read_bytes()


async def test_a_witness_with_a_nodes_key_and_rights(kafka, prefix, trueup, tmp_path):
    administrator = Connection(kafka.address, prefix)
    await trueup.start("run", "--partitions", 1, *flags(administrator)).logged("Ready:")
    assert (await trueup.run("keys", "add", "n1", *flags(administrator))).returncode == 0
    node = config_flags(await kafka.user("node", prefix, documented_rights("node")), tmp_path)

    trueup.start(
        "witness", "custom", "--job-env", "NO_JOB", "--task-env", "NO_TASK", "--node-key", "n1.key", *node
    )

    async def heard():
        events = await read_json(administrator, administrator.topics.cluster)
        return {"inventory", "heartbeat"} <= {
            e["type"] for e in events if e.get("witness") and e["node"] == "n1"
        }

    await eventually(heard, "the witness's word to reach the cluster topic")


async def test_the_demos_cluster(kafka, prefix, trueup, tmp_path):
    secured = config_flags(strict(kafka, prefix), tmp_path)
    trueup.start("run", "--partitions", 1, *secured)
    demo = trueup.start("demo", "--cluster-only", *secured, env={"TMPDIR": str(tmp_path)})
    await eventually(lambda: "is running" in demo.stdout + demo.stderr or demo.returncode, "the demo", 120)
    assert demo.returncode is None
    for process in psutil.Process(demo.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            assert "hunter2" not in " ".join(process.cmdline())


async def test_a_bridge_between_two_secured_clusters(kafka, prefix, trueup, tmp_path):
    administrator, topics = Connection(kafka.address, prefix), [f"{prefix}-statuses", f"{prefix}-groups"]
    await ensure_topics(administrator, 1)
    async with administrator.admin() as admin:
        await admin.create_topics([NewTopic(topic, 1, 1) for topic in topics])
    helios = kafka.connection("BOTH", prefix, kafka.login("PLAIN"))
    source = ["--helios-brokers", helios.brokers, "--helios-kafka-config", config_flags(helios, tmp_path)[1]]
    source += ["--status-topic", topics[0], "--group-topic", topics[1]]

    trueup.start("bridge", "helios", *source, *config_flags(strict(kafka, prefix), tmp_path))

    await eventually(
        lambda: read_json(administrator, administrator.topics.cluster), "the bridge's first sync"
    )
