"""When the topics no longer fit the stored state, a worker refuses at every start, or goes on paused if told to."""

import signal

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete

from tests.support.records import read_records
from tests.support.rig import PARTITIONS, names, status
from tests.support.waiting import eventually
from tests.worker.test_gates import RESUME, held
from tests.worker.test_refusals import refusal
from trueup.errors import TrueupError
from trueup.kafka.topics import ensure_topics, partition_counts

ACCEPT = ("a", "--accept-data-loss")


async def make_anew(rig, *topics):
    async with rig.connection.admin() as admin:
        await admin.delete_topics(list(topics))

        async def gone():
            return not set(topics) & set(await partition_counts(admin))

        await eventually(gone)

    async def made():
        try:
            return await ensure_topics(rig.connection, PARTITIONS)
        except TrueupError:
            return None

    await eventually(made)


async def fill_past_the_old_end(rig):
    async with rig.connection.producer() as rig.producer:
        await rig.send([{"type": "heartbeat", "node": "n1"}] * 300)
        await rig.send(status(task, "complete") for task in names(600, "past"))


async def goes_on_paused(rig):
    tasks = names(12, "later")
    async with rig.connection.producer() as rig.producer:
        await rig.worker(*ACCEPT)
        await rig.start_tasks(tasks)
        await rig.stop_tasks(tasks)
        await rig.settle()
        await eventually(lambda: held(rig, "shadow"))
        await rig.send([{"type": "policy"}, {"type": "enforce", "level": "all"}])
        await eventually(lambda: held(rig, "pause"))
        assert await rig.killed() == []
        await rig.send([RESUME])
        await rig.expect_kills(tasks)


@pytest.fixture
async def worker(rig):
    worker = await rig.worker("a", "--session-timeout", 60)
    await rig.start_tasks(names(12))
    await rig.settle()
    return worker


async def test_input_topics_that_were_made_anew_under_a_frozen_worker(rig, worker):
    # Another of its clients would make a missing topic with the broker's defaults.
    worker.signal(signal.SIGSTOP)
    await make_anew(rig, rig.topics.events, rig.topics.cluster)
    await fill_past_the_old_end(rig)
    worker.signal(signal.SIGCONT)
    assert "made anew" in await refusal(worker)
    assert "run once with --accept-data-loss" in await refusal(rig.launch())
    await goes_on_paused(rig)
    # A sync needs the forwards of both stages, which must not be taken for repeats of the old topics'.
    async with rig.connection.producer() as rig.producer:
        await rig.send([{"type": "sync"}])
    await eventually(lambda: rig.journal("settled_sync"))


async def test_one_input_topic_cannot_start_over_without_the_other(rig, worker):
    await worker.stop()
    await make_anew(rig, rig.topics.cluster)
    assert f"delete {rig.topics.events} and {rig.topics.cluster}" in await refusal(rig.launch(*ACCEPT))


async def test_a_changelog_that_was_lost_after_the_journal_was_trimmed(rig, worker):
    await worker.stop()
    async with rig.connection.admin() as admin:
        journal = [TopicPartition(rig.topics.events, number) for number in range(PARTITIONS)]
        await admin.delete_records(dict.fromkeys(journal, RecordsToDelete(-1)))
    await make_anew(rig, rig.topics.events_changelog)
    for _ in range(2):
        assert "has no state for events-" in await refusal(rig.launch())
    await goes_on_paused(rig)


async def test_no_sync_takes_effect_once_a_partition_is_added(rig, worker):
    async with rig.connection.admin() as admin:
        await admin.create_partitions({rig.topics.events: NewPartitions(PARTITIONS + 1)})

        async def grown():
            return (await partition_counts(admin)).get(rig.topics.events) == PARTITIONS + 1

        await eventually(grown)
    await rig.send([{"type": "sync"}])
    for process in (lambda: worker, rig.launch):
        complaint = await refusal(process())
        assert "has 4 partitions and must have 3" in complaint and "new --prefix" in complaint
    assert await rig.journal("settled_sync") == []


async def test_a_record_mirrored_from_another_deployment_is_a_dead_letter(rig, worker):
    origin = [("trueup-origin", b'["cluster", 0, 5000000, 0, 0]')]
    for number, more in enumerate([[], [("trueup-signature", b"0" * 16)], [("trueup-signature", None)]]):
        await rig.producer.send_and_wait(
            rig.topics.events, b'{"type":"tick"}', None, number, headers=origin + more
        )
    await rig.send([{"type": "sync"}])
    await eventually(lambda: rig.journal("settled_sync"))
    assert len(await read_records(rig.connection, rig.topics.dead_letters)) == 3
