import pytest
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.support.waiting import eventually
from trueup.errors import TrueupError
from trueup.kafka.connection import MAX_MESSAGE_BYTES
from trueup.kafka.topics import Topics, ensure_topics, events_partitions, partition_counts

JOURNAL = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": str(MAX_MESSAGE_BYTES)}
CHANGELOG = {"cleanup.policy": "compact", "max.message.bytes": str(MAX_MESSAGE_BYTES)}


async def own_topics(connection):
    async with connection.admin() as admin:
        counts = await partition_counts(admin)
    prefix = f"{connection.prefix}."
    return {name.removeprefix(prefix): count for name, count in counts.items() if name.startswith(prefix)}


async def test_topics_are_created_and_then_accepted(connection):
    with pytest.raises(TrueupError, match="`trueup run` creates it"):
        await events_partitions(connection)

    created = await ensure_topics(connection, 3)

    assert await own_topics(connection) == {
        "events": 3,
        "cluster": 1,
        "actions": 3,
        "findings": 3,
        "dead-letters": 1,
        "events-changelog": 3,
        "cluster-changelog": 1,
        "checkpoints": 4,
    }
    async with connection.admin() as admin:
        [answer] = await admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, connection.topics.events)]
        )
    assert ("message.timestamp.type", "LogAppendTime") in [entry[:2] for entry in answer.resources[0][4]]
    assert await ensure_topics(connection) == created
    assert await events_partitions(connection) == 3
    with pytest.raises(TrueupError, match="has 3 partitions and must have 4"):
        await ensure_topics(connection, 4)


@pytest.mark.parametrize(
    ("topic", "partitions", "settings", "complaint"),
    [
        (
            "events",
            1,
            JOURNAL | {"message.timestamp.type": "CreateTime"},
            "message.timestamp.type=CreateTime",
        ),
        ("events", 1, JOURNAL | {"cleanup.policy": "compact"}, "cleanup.policy=compact and needs delete"),
        ("events", 1, JOURNAL | {"unclean.leader.election.enable": "true"}, "election.enable=true"),
        ("events", 1, JOURNAL | {"max.message.bytes": "100000"}, "max.message.bytes=100000"),
        ("cluster", 2, JOURNAL, "has 2 partitions and must have 1"),
        ("cluster-changelog", 1, CHANGELOG | {"cleanup.policy": "compact,delete"}, "needs compact"),
        ("cluster-changelog", 1, CHANGELOG | {"delete.retention.ms": "1000"}, "delete.retention.ms=1000"),
    ],
)
async def test_an_unsafe_setting_is_named_and_nothing_is_created(
    connection, topic, partitions, settings, complaint
):
    name = f"{connection.prefix}.{topic}"
    async with connection.admin() as admin:
        await admin.create_topics([NewTopic(name, partitions, 1, topic_configs=settings)])
    await eventually(lambda: own_topics(connection))

    with pytest.raises(TrueupError, match=f"{name} .*{complaint}"):
        await ensure_topics(connection)
    assert list(await own_topics(connection)) == [topic]


async def test_more_replicas_than_brokers_are_refused(connection):
    with pytest.raises(TrueupError, match=r"cannot create the topic .*replication factor"):
        await ensure_topics(connection, 1, 3)


@pytest.mark.parametrize(
    ("replication", "min_in_sync", "warning"),
    [(3, 2, None), (3, 1, "can lose"), (1, 2, "can lose"), (2, 2, "no command or pause gets through")],
)
def test_replication_that_cannot_outlast_one_broker_is_named(replication, min_in_sync, warning):
    found = Topics(1, 0, 0, replication, min_in_sync).fragility
    assert warning in found if warning else found is None
