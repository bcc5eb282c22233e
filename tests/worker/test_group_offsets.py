import asyncio
from contextlib import aclosing
from types import SimpleNamespace

from aiokafka import TopicPartition

from tests.support.waiting import eventually
from trueup.kafka.topics import ensure_nodes_topic, ensure_topics
from trueup.worker import group_offsets
from trueup.worker.asking import Asker


async def test_a_gate_waits_for_what_nodes_have_signed_but_not_for_ever(connection, monkeypatch):
    await ensure_topics(connection, 1)
    await ensure_nodes_topic(connection, None)
    nodes, cluster = (
        TopicPartition(topic, 0) for topic in (connection.topics.nodes, connection.topics.cluster)
    )
    context = SimpleNamespace(connection=connection, group=connection.prefix, source=lambda _: cluster.topic)
    waits = []
    async with (
        connection.producer() as producer,
        connection.consumer(group_id=connection.prefix) as owner,
        aclosing(Asker(connection.consumer)) as asker,
        aclosing(group_offsets.GroupOffsets(context, asker)) as offsets,
        asyncio.timeout(120),
    ):
        owner.assign([nodes, cluster])
        await owner.commit({nodes: 0, cluster: 0})
        await producer.send_and_wait(nodes.topic, b"")
        monkeypatch.setattr(group_offsets, "_RELAY_SECONDS", 1000)
        gate = asyncio.create_task(offsets.await_cluster_stage(lambda: waits.append(1)))
        await eventually(lambda: len(waits) > 2, "the gate to wait")
        await owner.commit({nodes: 1})
        await gate

        await producer.send_and_wait(nodes.topic, b"")
        monkeypatch.setattr(group_offsets, "_RELAY_SECONDS", 0.2)
        await offsets.await_cluster_stage(lambda: None)
