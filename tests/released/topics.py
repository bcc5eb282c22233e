"""Saves a worker's topics, and puts them back on another Kafka with each record at its old offset and time."""

from aiokafka import TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.support.records import read_records
from tests.support.waiting import eventually

NAMES = ("events", "cluster", "actions", "findings", "checkpoints", "events_changelog", "cluster_changelog")
FOR_EVER = str(10**15)
# However far today is from the records' time, Kafka must take them and keep them.
SETTINGS = {"retention.ms": "-1", "delete.retention.ms": FOR_EVER, "message.timestamp.after.max.ms": FOR_EVER}


def _text(data):
    return None if data is None else data.decode("latin-1")


def _bytes(text):
    return None if text is None else text.encode("latin-1")


async def dump(connection):
    """For each topic its settings, and for each partition its end and its records. Bytes are given as Latin-1."""
    saved = {}
    async with connection.admin() as admin, connection.consumer() as consumer:
        for name in NAMES:
            topic = getattr(connection.topics, name)
            (described,) = await admin.describe_topics([topic])
            ends = await consumer.end_offsets(
                [TopicPartition(topic, n) for n in range(len(described["partitions"]))]
            )
            partitions = [{"end": ends[each], "records": []} for each in sorted(ends)]
            for record in await read_records(connection, topic):
                headers = [(key, _text(value)) for key, value in record.headers]
                partitions[record.partition]["records"].append(
                    (record.offset, record.timestamp, _text(record.key), _text(record.value), headers)
                )
            (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
            kept = ("cleanup.policy", "message.timestamp.type", "max.message.bytes")
            settings = {key: value for key, value, *_ in response.resources[0][4] if key in kept}
            saved[name] = {"settings": settings, "partitions": partitions}
    return saved


async def restore(connection, saved):
    topics = {getattr(connection.topics, name): each for name, each in saved.items()}
    async with (
        connection.admin() as admin,
        connection.producer() as plain,
        connection.producer(transactional_id=f"{connection.prefix}-restore") as transactional,
    ):
        await admin.create_topics(
            [
                NewTopic(
                    topic,
                    len(each["partitions"]),
                    1,
                    topic_configs=each["settings"] | SETTINGS | {"message.timestamp.type": "CreateTime"},
                )
                for topic, each in topics.items()
            ]
        )
        for topic, each in topics.items():
            for number, partition in enumerate(each["partitions"]):
                await _fill(plain, transactional, topic, number, **partition)
            await admin.alter_configs(
                [ConfigResource(ConfigResourceType.TOPIC, topic, each["settings"] | SETTINGS)]
            )

        async def altered():
            now = await dump(connection)
            return all(now[name]["settings"] == each["settings"] for name, each in saved.items())

        await eventually(altered, "the topics' own settings")


async def _fill(plain, transactional, topic, partition, end, records):
    """Transactions left gaps between the offsets. A commit makes a gap of one, and an aborted record one of two."""
    run = []
    for record, following in zip(records, [*(each[0] for each in records[1:]), end], strict=False):
        run.append(record)
        gap = following - record[0] - 1
        if gap % 2:
            async with transactional.transaction():
                await _send(transactional, topic, partition, run)
        elif gap or following == end:
            await _send(plain, topic, partition, run)
        else:
            continue
        run = []
        for _ in range(gap // 2):
            await transactional.begin_transaction()
            await transactional.send_and_wait(topic, b"", b"filler", partition)
            await transactional.abort_transaction()


async def _send(producer, topic, partition, records):
    receipts = [
        await producer.send(
            topic,
            _bytes(value),
            _bytes(key),
            partition,
            time,
            [(name, _bytes(text)) for name, text in headers],
        )
        for _, time, key, value, headers in records
    ]
    assert [(await each).offset for each in receipts] == [record[0] for record in records]
