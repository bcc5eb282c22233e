"""A broker of this test's own goes away and comes back."""

import asyncio

import pytest

from tests.support.processes import flags
from tests.support.records import read_json
from tests.support.waiting import eventually
from trueup.client import Client, Unreachable
from trueup.kafka.connection import Connection
from trueup.kafka.local import LocalBroker
from trueup.kafka.topics import ensure_topics
from trueup.messages import Heartbeat, Node


@pytest.mark.kafka
async def test_agent_and_dispatcher_carry_on_and_what_a_client_gave_up_stays_unsent(trueup, tmp_path):
    with LocalBroker(tmp_path / "own") as broker:
        connection = Connection(broker.address)
        await ensure_topics(connection, 1)
        (tmp_path / "jobs.toml").write_text("[jobs]\n")
        agent = trueup.start("agent", "--node", "n1", "--heartbeat", "0.2", *flags(connection))
        dispatcher = trueup.start("dispatch", "jobs.toml", *flags(connection))
        await agent.logged("is up")
        await dispatcher.logged("Dispatching")

        async with Client(broker.address, timeout=2) as client:
            await client.publish(Node(node="before", state="gone"))
            broker.kill()
            with pytest.raises(Unreachable):
                await client.publish(Heartbeat(node="given up"))
        (tmp_path / "jobs.toml").write_text('[jobs.once]\ncommand = ["true"]\ntasks.a = {}\n')
        await asyncio.to_thread(broker.start)

        async def completed():
            return any(
                e.get("state") == "complete" for e in await read_json(connection, connection.topics.events)
            )

        await eventually(completed, "the task to run", 90)
        assert {e.get("node") for e in await read_json(connection, connection.topics.cluster)} == {
            "before",
            "n1",
            None,
        }
        assert (await agent.stop(), await dispatcher.stop()) == (0, 0)
