"""The ACLs in docs/guides/security.md are enough, and each is needed."""

import asyncio
from contextlib import closing

import pytest
from aiokafka.errors import TopicAuthorizationFailedError

from tests.security.secured import Right, config_flags, documented_rights
from tests.support.commands import command, in_background, open_log
from tests.support.records import read_records
from tests.support.waiting import eventually
from trueup.bridges.runtime.ownership import Ownership
from trueup.bridges.sdk.live import ClusterIdentity
from trueup.client import Client, for_node, for_scheduler
from trueup.client.client import client_for
from trueup.client.node_key import PrivateKey
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.kafka.topics import ensure_nodes_topic, ensure_topics
from trueup.messages import Heartbeat, Intent, Job, Pause, Status, Sync, encode


def without_each(*roles):
    return [
        pytest.param(
            [each for each in rights if each != lacking], id=f"{role}-{lacking.operation}-{lacking.resource}"
        )
        for role in roles
        for rights in [documented_rights(role)]
        for lacking in rights
    ]


async def test_the_four_roles_work_together(kafka, prefix, trueup, tmp_path):
    roles = ("worker", "scheduler", "executor", "auditor")
    users = {role: await kafka.user(role, prefix, documented_rights(role)) for role in roles}
    administrator = Connection(kafka.address, prefix)
    worker = trueup.start("run", "--partitions", 2, *config_flags(users["worker"], tmp_path))
    await worker.logged("Ready:")
    received = set()

    async def note(command):
        received.add(command.action)

    async def acknowledged():
        return (
            sum(b'"ack"' in each.value for each in await read_records(administrator, f"{prefix}.events")) >= 2
        )

    async with (
        client_for(users["scheduler"]) as scheduler,
        client_for(users["executor"]) as executor,
        in_background(scheduler.serve(note, only=for_scheduler)),
        in_background(executor.serve(note, only=for_node("n1"))),
        administrator.producer() as producer,
    ):
        await producer.send_and_wait(administrator.topics.events, b"unreadable")
        await executor.publish(Heartbeat(node="n1"), Status(job="old", task="t", state="running", node="n1"))
        await scheduler.publish(Intent(job="old", task="t", want="stopping"), Job(job="new", count=1), Sync())
        await eventually(lambda: received == {"kill", "place", "probe"}, "the commands")
        await eventually(acknowledged, "the acks")
    for topic in ("findings", "dead-letters", "checkpoints"):
        await eventually(lambda topic=topic: read_records(administrator, f"{prefix}.{topic}"), topic)

    audit = await trueup.run("audit", *config_flags(users["auditor"], tmp_path))
    assert audit.returncode == 0, audit.stdout + audit.stderr
    assert await worker.stop() == 0
    [warning] = (line for line in worker.stderr.splitlines() if "WARNING" in line)
    assert "have replication 1" in warning

    forbidden = {"scheduler": "actions", "executor": "events-changelog", "auditor": "events"}
    for role, topic in forbidden.items():
        async with users[role].producer(enable_idempotence=False) as producer:
            with pytest.raises(TopicAuthorizationFailedError):
                await producer.send_and_wait(f"{prefix}.{topic}", b"")


@pytest.mark.parametrize("rights", without_each("worker"))
async def test_a_worker_that_lacks_a_right_exits_and_says_so(kafka, prefix, trueup, tmp_path, rights):
    # So that it fails for want of the right itself, and not of the Describe that comes with it.
    user = await kafka.user("worker", prefix, [*rights, Right("Describe", "topic", ["trueup.*"])])
    worker = await trueup.run("run", "--partitions", 1, *config_flags(user, tmp_path))
    assert worker.returncode == 2
    assert "uthoriz" in worker.stderr.splitlines()[-1]
    assert "Traceback" not in worker.stderr


@pytest.mark.parametrize("rights", without_each("scheduler", "executor"))
async def test_a_client_that_lacks_a_right_fails_and_says_so(kafka, prefix, rights):
    administrator = Connection(kafka.address, prefix)
    await ensure_topics(administrator, 1)
    async with administrator.producer() as producer:
        await producer.send_and_wait(administrator.topics.actions, encode(command("place", job="web")))
    with pytest.raises(TrueupError, match=r"may not see|uthoriz"):
        async with client_for(await kafka.user("client", prefix, rights)) as client, asyncio.timeout(30):
            await client.serve(lambda _: asyncio.sleep(0), only=for_scheduler)


@pytest.mark.parametrize("rights", without_each("node"))
async def test_a_node_that_lacks_a_right_fails_and_says_so(kafka, prefix, tmp_path, rights):
    administrator = Connection(kafka.address, prefix)
    await ensure_topics(administrator, 1)
    await ensure_nodes_topic(administrator, None)
    PrivateKey.generate("n1").write(tmp_path / "n1.key")
    user = await kafka.user("node", prefix, rights)
    with pytest.raises(TrueupError, match=r"may not see|uthoriz"):
        async with Client(user.brokers, prefix, user.properties, node_key=tmp_path / "n1.key") as client:
            await asyncio.wait_for(client.serve(lambda _: asyncio.sleep(0), only=for_node("n1")), 30)


@pytest.mark.parametrize("may_see", [True, False])
async def test_the_optional_right_lets_a_receiver_see_a_pause(kafka, prefix, caplog, may_see):
    optional = documented_rights("executor, optional")
    assert documented_rights("scheduler, optional") == documented_rights("node, optional") == optional
    user = await kafka.user("executor", prefix, documented_rights("executor") + optional * may_see)
    obeyed = []

    async def obey(command):
        obeyed.append(command.job)

    async with open_log(Connection(kafka.address, prefix)) as log, client_for(user) as client:
        await client.publish(Pause(paused=True, jobs="db"))
        await log.write(*(command("kill", job=job, node="n1") for job in ("db", "db", "web")), known_to=-1)
        async with in_background(client.serve(obey, only=for_node("n1"))):
            await log.heard("ack", job="web")
    assert obeyed == (["web"] if may_see else ["db", "db", "web"])
    assert caplog.text.count(f"may not read {prefix}.cluster") == (0 if may_see else 1)


async def test_a_bridge_needs_only_a_schedulers_rights(kafka, prefix, tmp_path):
    user = await kafka.user("bridge", prefix, documented_rights("scheduler"))
    async with open_log(Connection(kafka.address, prefix)), client_for(user) as client:
        await client.publish(Sync())
        with closing(Ownership(tmp_path / "owner.db", user, "nomad")) as ownership:
            await ownership.claim(ClusterIdentity("first"))
        with (
            closing(Ownership(tmp_path / "owner.db", user, "nomad")) as ownership,
            pytest.raises(TrueupError, match="belongs to nomad at first"),
        ):
            await ownership.claim(ClusterIdentity("second"))


async def test_the_dispatcher_and_an_agent_need_only_a_little_more(kafka, prefix, trueup, tmp_path):
    await ensure_topics(administrator := Connection(kafka.address, prefix), 1)
    launches = ["trueup.launches"]
    more = [Right("Create", "topic", launches), Right("Write", "topic", launches)]
    more.append(Right("Read", "topic", ["trueup.events", "trueup.cluster"]))
    dispatcher = await kafka.user("dispatcher", prefix, documented_rights("scheduler") + more)
    agent = await kafka.user(
        "agent", prefix, [*documented_rights("executor"), Right("Read", "topic", launches)]
    )
    (tmp_path / "jobs.toml").write_text('[jobs.once]\nkind = "batch"\ntasks.a = { command = ["true"] }\n')
    trueup.start("dispatch", "jobs.toml", *config_flags(dispatcher, tmp_path))
    running = trueup.start("agent", "--node", "n1", "--heartbeat", 0.2, *config_flags(agent, tmp_path))
    await running.logged("is complete")
    assert any(b'"complete"' in each.value for each in await read_records(administrator, f"{prefix}.events"))
