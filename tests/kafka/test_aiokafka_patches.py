from contextlib import suppress

from aiokafka.admin import NewTopic
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from tests.support.processes import flags
from tests.support.records import read_records
from tests.support.waiting import eventually
from trueup.audit.export import open_export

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


class Latin1(str):
    """A header's name as a client in C may send it."""

    def encode(self, *_):
        return super().encode("latin-1")


def batch_of(*records, compression=0):
    """What `send_batch` takes, from values and their headers."""
    batch = BatchBuilder(1 << 20, compression, is_transactional=False)
    batch._builder = _DefaultRecordBatchBuilderPy(2, compression, False, -1, -1, 0, 1 << 20)
    for value, headers in records:
        batch.append(timestamp=None, key=b"n1", value=value, headers=headers)
    return batch


async def test_a_header_name_that_is_not_utf8_stops_nothing_and_is_kept(rig, trueup, tmp_path):
    beat, odd = b'{"type":"heartbeat","node":"n1"}', [(Latin1("région"), b"\xff"), ("größe", None)]
    async with rig.connection.producer(enable_idempotence=False) as producer:
        for compression in (0, 3):
            for records in ([(beat, [])], [(beat, []), (beat, odd), (b"not JSON", odd), (beat, [])]):
                batch = batch_of(*records, compression=compression)
                await (await producer.send_batch(batch, rig.topics.cluster, partition=0))
    kept = (("r\\xe9gion", b"\xff"), ("größe", None))
    read = await read_records(rig.connection, rig.topics.cluster)
    assert [(record.offset, record.headers) for record in read] == [*enumerate([(), (), kept, kept, ()] * 2)]

    await rig.worker()
    await rig.start_tasks(["a"])
    await rig.stop_tasks(["a"])
    await rig.expect_kills(["a"])
    letters = await read_records(rig.connection, rig.topics.dead_letters)
    assert [(letter.value, letter.headers[:2]) for letter in letters] == [(b"not JSON", kept)] * 2
    export = await trueup.run("export", *flags(rig.connection), "all.jsonl")
    assert export.returncode == 0
    with open_export(tmp_path / "all.jsonl") as opened:
        assert sum(tuple(raw.headers) == kept for raw in opened.read("cluster-0")) == 4
