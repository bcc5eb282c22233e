"""Each assumption that trueup.worker.faust.overrides makes of Faust, aiokafka and rocksdict."""

import asyncio
import inspect

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.types import TP

from trueup.core import Layout
from trueup.kafka.topics import ensure_topics
from trueup.store.shard_store import RestorePoint, ShardStore
from trueup.worker.app import Worker
from trueup.worker.context import Context, WorkerOptions
from trueup.worker.faust import overrides
from trueup.worker.faust.inbox import Inbox
from trueup.worker.sending import send

ADDED = {"fetch", "on_inboxes_changed", "rejoin", "open_partition", "close_partition", "_deliver_changelogs"}
REPLACED = [
    (subclass, name)
    for subclass in vars(overrides).values()
    if inspect.isclass(subclass) and subclass.__module__ == overrides.__name__
    for name, member in vars(subclass).items()
    if getattr(member, "__module__", None) == overrides.__name__ and name not in ADDED and "__" not in name
] + [(overrides.WithoutProducer, "enable_kafka_producer")]


@pytest.mark.parametrize(("subclass", "name"), REPLACED)
def test_every_override_replaces_a_member_of_the_same_shape(subclass, name):
    ours, theirs = getattr(subclass, name), getattr(subclass.__base__, name)
    if inspect.isfunction(ours):
        assert list(inspect.signature(ours).parameters) == list(inspect.signature(theirs).parameters)
        assert inspect.iscoroutinefunction(ours) == inspect.iscoroutinefunction(theirs)
    elif inspect.isclass(ours):
        assert issubclass(ours, theirs)


@pytest.fixture
async def app(connection, tmp_path):
    """A worker's Faust app, not started."""
    options = WorkerOptions(tmp_path, None, None, standbys=1, session_timeout=10, cache_mb=16)
    context = Context(connection, options, await ensure_topics(connection, 1), Layout(1, lambda job: 0))
    return Worker(context, tmp_path, pytest.fail).app


async def test_faust_builds_its_parts_from_the_overrides(app):
    assert isinstance(app.consumer, overrides.Consumer)
    assert isinstance(app.consumer._thread, overrides.ConsumerThread)
    assert isinstance(app.tables, overrides.Tables)
    assert isinstance(app.tables["events"].data, overrides.Store)
    assert app.boot_strategy.kafka_producer() == []


async def test_a_store_gives_ordered_ranges_and_survives_closing(app):
    databases = app.tables["events"].data
    store = ShardStore(databases, 0)
    store.write({b"A1": b"x", b"A2": b"", b"A3": b"z", b"B": b"b"}, {b"a\xff": b""}, RestorePoint(4, 1.0))
    store.write({b"A1": None}, {}, RestorePoint(5, 2.0))
    store.close()

    store = ShardStore(databases, 0)
    assert (store.get(b"A1"), store.get(b"A2"), store.restore_point) == (None, b"", RestorePoint(5, 2.0))
    assert store.keys(b"A", b"B", 9) == [b"A2", b"A3"]
    assert store.keys(b"A3", b"b", 2) == [b"A3", b"B"]
    assert store.keys(b"a", b"b", 9) == [b"a\xff"]
    assert store.keys(b"C", b"D", 9) == []
    assert app.tables["events"][b"B"] == b"b"
    store.wipe()
    assert store.keys(b"", b"\xff", 9) == []
    store.close()


def thread_of(consumer):
    """A consumer's thread that is never started, so that its methods run in the test's."""
    thread = overrides.ConsumerThread.__new__(overrides.ConsumerThread)
    thread._ensure_consumer = lambda: consumer
    return thread


async def test_a_change_of_the_inboxes_ends_a_fetch_and_loses_no_record(connection, monkeypatch):
    monkeypatch.setattr(overrides, "_wait_ms", lambda *_: 3_600_000)
    await ensure_topics(connection, 1)
    read = TP(connection.topics.actions, 0)
    reading = {read: (Inbox(0), 0)}
    async with connection.producer() as producer, connection.consumer(auto_offset_reset="none") as consumer:
        consumer.assign([TopicPartition(*read)])
        thread = thread_of(consumer)
        thread.on_inboxes_changed()
        assert await thread.fetch(reading) == {}

        waiting = asyncio.create_task(thread.fetch(reading))
        await asyncio.sleep(0)
        thread.on_inboxes_changed()
        thread.on_inboxes_changed()
        assert await waiting == {}

        await send(producer, read, [(b"k", b"v", [])])
        assert [record.offset for record in (await thread.fetch(reading))[read].records] == [0]


async def test_a_fetch_starts_where_it_is_told_and_passes_transaction_markers(connection):
    await ensure_topics(connection, 1)
    read, unread = TP(connection.topics.actions, 0), TP(connection.topics.findings, 0)
    async with connection.producer(transactional_id=connection.prefix) as producer:
        for end in (producer.commit_transaction, producer.abort_transaction):
            await producer.begin_transaction()
            await send(producer, read, [(b"k", b"v", [])] * 2)
            await end()

    async with connection.consumer(auto_offset_reset="none") as consumer:
        consumer.assign([TopicPartition(*read), TopicPartition(*unread)])
        fetch = thread_of(consumer).fetch
        for start, expected in ((1, [1]), (0, [0, 1]), (3, [])):
            offsets, at = [], start
            while at < 6:
                if batch := (await fetch({read: (Inbox(at), at)})).get(read):
                    assert batch.start == at
                    offsets, at = offsets + [record.offset for record in batch.records], batch.end
            assert offsets == expected
        assert consumer.paused() == {unread}

        while not (batches := await fetch({read: (Inbox(99), 99)})):
            pass
        assert batches[read].out_of_range

        # A fetch that a new assignment overtakes must not pass off the new positions as its own.
        overtaken = asyncio.create_task(fetch({read: (Inbox(0), 0)}))
        await asyncio.sleep(0)
        consumer.assign([TopicPartition(*read)])
        consumer.seek(TopicPartition(*read), 1)
        assert await overtaken == {}


async def test_send_reports_a_rejected_batch_and_abandon_closes_the_producer(connection):
    await ensure_topics(connection, 1)
    producer = connection.new_producer(transactional_id=connection.prefix)
    await producer.start()
    await producer.begin_transaction()
    with pytest.raises(KafkaError):
        await send(producer, TP(connection.topics.actions, 0), [(b"k", bytes(9 << 20), [])])
    await overrides.abandon(producer)
    assert producer._sender.sender_task.done()
