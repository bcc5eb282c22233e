"""Audits of real topics, and ways to tamper with them."""

import asyncio

import orjson
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from tests.audit.runs import audited
from tests.support.records import read_records
from trueup.audit.live import open_topics
from trueup.kafka.topics import partition_counts
from trueup.log.checkpoints import MANIFEST_KEY


async def audit_now(connection, **scope):
    def run():
        with open_topics(connection, scope.get("since"), scope.get("until")) as evidence:
            return audited(evidence, **scope)

    return await asyncio.to_thread(run)


async def delete_before(connection, topic, offsets):
    """As retention would. `offsets` has the new start of each partition."""
    async with connection.admin() as admin:
        await admin.delete_records({TopicPartition(topic, n): RecordsToDelete(o) for n, o in offsets.items()})


async def end_offsets(connection):
    async with connection.admin() as admin, connection.consumer() as consumer:
        counts = await partition_counts(admin)
        own = (topic for topic in counts if topic.startswith(f"{connection.prefix}."))
        return await consumer.end_offsets([TopicPartition(t, n) for t in own for n in range(counts[t])])


async def seals(connection):
    """The checkpoints in each partition of their topic. The last partition is the cluster stage's."""
    found = {}
    for record in await read_records(connection, connection.topics.checkpoints):
        if record.key == MANIFEST_KEY:
            found.setdefault(record.partition, []).append(orjson.loads(record.value))
    return found
