"""Keys for nodes on a broker that checks ACLs: the page that sets them up, and what one node's rights allow."""

import asyncio
import itertools
import json
import re
import shlex
import signal
import stat
from pathlib import Path

import orjson
import pytest
from aiokafka.errors import MessageSizeTooLargeError, TopicAuthorizationFailedError

from tests.security.secured import Right, config_flags, documented_rights
from tests.support.records import read_json, read_records
from tests.support.rig import Rig
from tests.support.signing import Signed, signed
from tests.support.waiting import eventually
from trueup.client import TrueupError
from trueup.client.client import client_for
from trueup.client.node_key import PrivateKey
from trueup.kafka.connection import Connection
from trueup.messages import Heartbeat, Inventory, InventoryEntry, Pause, Policy, Status

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "node-keys.md"
FLOOD = 10_000


def commands_of_the_page():
    blocks = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [shlex.split(line) for line in lines if line.strip()]


async def test_the_page(kafka, prefix, trueup, tmp_path):
    """It starts from a worker that has no right to the nodes topic."""
    administrator, names = Connection(kafka.address, prefix), {}
    for role in ("worker", "operator", "node"):
        user = await kafka.user(role, prefix, documented_rights(role) if role != "node" else [])
        config_flags(user, tmp_path)[1].rename(tmp_path / f"{role}.properties")
        names[f"trueup-{role}"] = f"{role}-{prefix}"
    worker = trueup.start("run", "--partitions", 1, "-F", "worker.properties", "--prefix", prefix)
    await worker.logged("Ready:")
    early = await trueup.run(
        "keys", "add", "n0", "--timeout", 3, "-F", "operator.properties", "--prefix", prefix
    )
    assert (early.returncode, f"not reading {prefix}.nodes" in early.stderr) == (1, True)
    await worker.logged("nodes with keys are unheard")

    async def acknowledged():
        return any(each["type"] == "ack" for each in await read_json(administrator, f"{prefix}.cluster"))

    granted, said = {"worker": [], "node": []}, {}
    for program, *words in commands_of_the_page():
        options = dict(itertools.pairwise(words))
        if program == "kafka-acls.sh":
            role = options["--allow-principal"].removeprefix("User:trueup-")
            granted[role].append(right := Right(options["--operation"], "topic", [options["--topic"]]))
            await kafka.grant(role, prefix, [right])
        elif program == "kafka-configs.sh":
            own = [names.get(word, word) for word in words[words.index("--alter") :]]
            await asyncio.to_thread(kafka.configure, *own)
        elif words[0] == "agent":
            agent = trueup.start(*words, "--prefix", prefix, "--heartbeat", 0.2)
            await agent.logged("Node n1 is up")
            async with client_for(administrator) as client:
                await client.publish(Policy(inventory_every=1))
            await eventually(acknowledged, "the agent's answer to a probe")
        else:
            done = await trueup.run(*words, "--prefix", prefix)
            assert done.returncode == 0, done.stderr
            said[" ".join(words[:2])] = done.stdout
    assert granted == {"worker": documented_rights("worker, optional"), "node": documented_rights("node")}
    assert stat.S_IMODE((tmp_path / "n1.key").stat().st_mode) == 0o600
    used = {line.split()[0]: not line.rstrip().endswith("-") for line in said["keys list"].splitlines()[1:]}
    assert used == {"n0": False, "n1": True, "n2": False}
    assert await read_records(administrator, f"{prefix}.dead-letters") == []
    secret = json.loads((tmp_path / "n1.key").read_text())["private_key"].encode()
    assert not any(secret in each.value for each in await read_records(administrator, f"{prefix}.cluster"))

    as_node = ["-F", "node.properties", "--prefix", prefix]
    wrong = await trueup.run("agent", "--node", "n2", "--node-key", "n1.key", *as_node)
    assert (wrong.returncode, "n1.key is the key of n1" in wrong.stderr) == (2, True)
    lines = '{"type":"heartbeat","node":"n2"}\n{"type":"pause","paused":false}\n'
    sent = await trueup.run("send", "-", *as_node, stdin=lines, env={"TRUEUP_NODE_KEY": "n2.key"})
    assert sent.stdout == "1 sent, 1 rejected\n"
    letter, *_ = await eventually(lambda: read_records(administrator, f"{prefix}.dead-letters"), "a letter")
    assert b"revoked" in dict(letter.headers)["trueup-cause"]
    assert await agent.stop() == 0

    async def has_left():
        return any(
            each["kind"] == "node_down" for each in await read_json(administrator, f"{prefix}.findings")
        )

    await eventually(has_left, "the agent's goodbye")


class Site:
    """A worker, and two nodes that have keys and only a node's rights."""

    def __init__(self, rig, worker, user, directory):
        self.rig, self.worker, self.user, self._directory = rig, worker, user, directory
        self.topics = rig.topics
        self.n1, self.n9 = (PrivateKey.read(directory / f"{node}.key") for node in ("n1", "n9"))

    def client(self, node):
        user = self.user
        return client_for(
            Connection(user.brokers, user.prefix, user.properties, self._directory / f"{node}.key")
        )

    async def read(self, topic):
        return await read_json(self.rig.connection, topic)

    async def causes(self):
        letters = await read_records(self.rig.connection, self.topics.dead_letters)
        return [dict(each.headers)["trueup-cause"].decode() for each in letters]

    async def commands(self):
        sent = await self.read(self.topics.actions)
        return {(each["action"], each["task"], each["node"]) for each in sent if each["action"] != "probe"}

    async def heard(self, task):
        async def arrived():
            return any(each["task"] == task for each in await self.rig.journal("status"))

        await eventually(arrived, f"the status of {task}", 120)
        await self.rig.settle()


@pytest.fixture
async def site(kafka, prefix, trueup, tmp_path):
    async with Rig.open(Connection(kafka.address, prefix), trueup, tmp_path) as rig:
        worker = await rig.worker()
        added = await trueup.run(
            "keys", "add", "n1", "n9", "--timeout", 60, "-b", kafka.address, "--prefix", prefix
        )
        assert added.returncode == 0, added.stderr
        # The last right is more than a node should have, and only lets it open a transaction.
        rights = [*documented_rights("node"), Right("Write", "transactional-id", ["trueup-stray"])]
        yield Site(rig, worker, await kafka.user("node", prefix, rights), tmp_path)


def intent(task, want, node="n1"):
    return {"type": "intent", "job": "web", "task": task, "want": want, "node": node}


def status(task, state="running", **more):
    return {"type": "status", "job": "web", "task": task, "state": state, **more}


async def test_one_nodes_rights_change_nothing_elsewhere(site, trueup, kafka, prefix):
    rig, topic = site.rig, site.topics.nodes
    pause = {"type": "pause", "paused": True, "jobs": "db"}
    await rig.send([{"type": "policy", "grace": 0}, pause, intent("a", "running"), intent("b", "stopping")])
    await rig.send([{"type": "job", "job": "db", "count": 1}])
    async with site.client("n1") as honest:
        await honest.publish(Status(job="web", task="a", state="running"))
        with pytest.raises(TrueupError, match="may not send 'pause'"):
            await honest.publish(Pause(paused=False))
    await site.heard("a")
    genuine = (await read_records(rig.connection, topic))[-1]
    signature = dict((await read_records(rig.connection, site.topics.events))[-1].headers)
    forged = [("trueup-origin", b'["cluster",0,99999,0,0]'), *signature.items(), ("ce_type", b"pause")]
    beat = signed(site.n9, topic, {"type": "heartbeat", "node": "n9"})
    refused = [
        ("not signed", Signed(b"n9", orjson.dumps(pause | {"paused": False}), forged)),
        ("not signed", Signed(None, b"\xff" * 7_000_000, [])),
        ("may not send 'pause'", signed(site.n9, topic, pause | {"paused": False, "by": "alice"})),
        ("may not send 'policy'", signed(site.n9, topic, {"type": "policy", "unknown": "kill"})),
        ("may not send 'sync'", signed(site.n9, topic, {"type": "sync", "epoch": 2**62})),
        ("may not send 'intent'", signed(site.n9, topic, intent("a", "stopping"))),
        ("may not send 'job'", signed(site.n9, topic, {"type": "job", "job": "db", "spec": "evil"})),
        ("is about n1", signed(site.n9, topic, status("a", "failed", node="n1"))),
        ("a copy", Signed(genuine.key, genuine.value, list(genuine.headers))),
        ("for the topic other.nodes", signed(site.n1, "other.nodes", status("a", "failed"))),
    ]
    lies = signed(site.n9, topic, status("a", "failed", seq=2**62), status("b", "lost"))
    async with (
        site.user.producer(transactional_id=f"{prefix}-stray") as stray,
        site.user.producer() as producer,
        site.user.producer(compression_type="zstd", max_request_size=1 << 27) as packer,
    ):
        await stray.begin_transaction()
        await stray.send_and_wait(topic, beat.value, beat.key, 0, headers=beat.headers + forged)
        for key, value, headers in (*(record for _, record in refused), lies):
            await producer.send_and_wait(topic, value, key, 0, headers=headers)
        with pytest.raises(MessageSizeTooLargeError):
            await packer.send_and_wait(topic, b" " * 20_000_000)
        async with site.client("n1") as honest:
            await honest.publish(
                Status(job="web", task="b", state="running"), Status(task="last", state="running")
            )
        await site.heard("last")
        await stray.abort_transaction()
    for name in (site.topics.events, site.topics.cluster, site.topics.actions, site.topics.cluster_changelog):
        async with site.user.producer(enable_idempotence=False) as producer:
            with pytest.raises(TopicAuthorizationFailedError):
                await producer.send_and_wait(name, b"")
    for _ in range(2):
        await rig.send([{"type": "sync"}])
        await rig.settle()

    causes = await site.causes()
    assert len(causes) == len(refused)
    assert [cause for (cause, _), given in zip(refused, causes, strict=True) if cause not in given] == []
    assert await eventually(site.commands, "the kill") == {("kill", "b", "n1")}
    findings = await site.read(site.topics.findings)
    assert {(each["task"], each["node"]) for each in findings if each["kind"] == "not_its_work"} == {
        ("a", "n9"),
        ("b", "n9"),
    }
    assert any(each.get("by") == "pause" and each["job"] == "db" for each in findings)

    flags = ["-b", kafka.address, "--prefix", prefix]
    told = (await trueup.run("explain", "web/a", *flags)).stdout
    assert f"n1 reports a running [signed by n1, key {site.n1.public[:8]}]" in " ".join(told.split())
    assert f"[signed by n9, key {site.n9.public[:8]}]" in " ".join(told.split())
    letter = (await trueup.run("dead-letters", "--json", *flags)).stdout.splitlines()[0]
    resent = await trueup.run("dead-letters", "--resend", "-", *flags, stdin=letter)
    assert (resent.returncode, "came from a node" in resent.stdout + resent.stderr) == (1, True)
    await rig.audit()


async def test_an_outage_and_a_flood_lose_nothing_and_make_nothing_look_dead(site):
    """The scheduler syncs all the while, so log time passes while the node's words wait behind the flood."""
    rig, tasks = site.rig, [f"t{number}" for number in range(40)]
    fast = {"grace": 1, "heartbeat_timeout": 4, "lost_after": 0, "mass_silence_share": 1}
    running = []

    async def speak(client):
        for task in tasks:
            await rig.send([intent(task, "running"), {"type": "sync"}])
            running.append(InventoryEntry(job="web", task=task))
            report = Status(job="web", task=task, state="running")
            await client.publish(report, Inventory(node="n1", tasks=running), Heartbeat(node="n1"))
            await asyncio.sleep(0.2)

    async def beat(client):
        while True:
            await client.publish(Heartbeat(node="n1"))
            await asyncio.sleep(0.2)

    async with site.client("n1") as client, site.user.producer() as flooder:
        await rig.send([{"type": "policy", **fast}])
        beating = asyncio.create_task(beat(client))
        await client.publish(Status(task="first", state="running"))
        await site.heard("first")
        await site.worker.stop(signal.SIGKILL)
        forgery = signed(site.n9, site.topics.nodes)._replace(key=b"n1")
        for _ in range(FLOOD):
            await flooder.send(site.topics.nodes, forgery.value, forgery.key, 0, headers=forgery.headers)
        await flooder.flush()
        speaking = asyncio.create_task(speak(client))
        await eventually(lambda: len(running) > 25, "a backlog longer than the timeouts")
        second = await rig.worker("b")
        await eventually(site.causes, "the relay to be under way")
        await second.stop(signal.SIGKILL)
        await speaking
        await rig.worker("c")
        await site.heard(tasks[-1])
        await rig.send([{"type": "sync"}])
        await rig.settle()
        findings = {each["kind"] for each in await site.read(site.topics.findings)}
        beating.cancel()

    assert findings <= {"held", "unattributed"}
    assert await site.commands() == set()
    assert len(await site.causes()) == FLOOD
    relayed = [
        each for each in await site.read(site.topics.cluster) if each["type"] in ("status", "inventory")
    ]
    expected = [step for number, task in enumerate(tasks, 1) for step in (task, number)]
    assert [each.get("task") or len(each["tasks"]) for each in relayed] == ["first", *expected]

    async def is_down():
        return any(each["kind"] == "node_down" for each in await site.read(site.topics.findings))

    await eventually(is_down, "real silence to be noticed")
    await rig.audit()
