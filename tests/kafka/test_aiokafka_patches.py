from contextlib import suppress

from aiokafka.admin import NewTopic

from tests.support.records import read_records
from tests.support.waiting import eventually

COMPACTED_AT_ONCE = {
    "cleanup.policy": "compact",
    "segment.ms": "1",
    "delete.retention.ms": "0",
    "min.cleanable.dirty.ratio": "0",
}


async def test_a_consumer_gets_past_a_marker_that_compaction_has_emptied(connection, broker):
    topic = connection.prefix
    async with connection.admin() as admin:
        await admin.create_topics([NewTopic(topic, 1, 1, topic_configs=COMPACTED_AT_ONCE)])
    # Kafka keeps an empty batch for the marker of a fenced producer, to remember its new epoch.
    async with connection.producer(transactional_id=topic) as fenced:
        await fenced.begin_transaction()
        await fenced.send_and_wait(topic, b"aborted", b"key")
        async with connection.producer(transactional_id=topic):
            pass
    directory = broker.log_file.with_name("data") / f"{topic}-0"

    async with connection.producer() as producer:

        async def emptied():
            await producer.send_and_wait(topic, b"later", b"key")
            # A batch's header has its attributes at byte 21, and ends with its number of records.
            with suppress(FileNotFoundError):
                header = min(directory.glob("*.log")).read_bytes()[:61]
                return len(header) == 61 and header[22] & 0x20 and header[57:] == bytes(4)

        await eventually(emptied, "the cleaner to empty the marker's batch")
    assert {record.value for record in await read_records(connection, topic)} == {b"later"}
