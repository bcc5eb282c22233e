"""A commit is put off while records call for nothing, and only then."""

import signal

from tests.support.records import read_json, read_records
from tests.support.rig import PARTITIONS, intent, names, status
from tests.support.waiting import eventually
from trueup.log.changelog import HEAD_KEY


def patient(*waits, **others):
    changes = "".join(
        f"loop.{wait} = {value}; " for wait, value in (dict.fromkeys(waits, 3600) | others).items()
    )
    source = f"from trueup.cli.main import main; from trueup.worker import loop; {changes}main()"
    return {"program": ("-c", source)}


async def one_by_one(rig, tasks):
    for task in tasks:
        await rig.send([intent(task, "running")])
        await rig.send([status(task)])


async def test_what_is_to_be_published_never_waits_and_the_rest_survives_a_crash(rig):
    worker = await rig.worker(**patient("_LINGER_SECONDS", "_LULL_SECONDS"))
    first, *others = tasks = names(200)
    await one_by_one(rig, tasks)

    # By way of the cluster stage, so that a forward must not wait either.
    await rig.stop_tasks([first], topic=rig.topics.cluster)
    await eventually(rig.killed, "the kill")
    await rig.producer.send_and_wait(rig.topics.events, b"not json")
    await eventually(lambda: read_records(rig.connection, rig.topics.dead_letters), "the dead letter")

    changelog = await read_records(rig.connection, rig.topics.events_changelog)
    # A shard's first batch, a finding or two, the kill and the dead letter.
    # On a busy machine a shard also closes gates, each of which takes one commit and opens in another.
    gates = sum(
        b'"type":"gate"' in each.value for each in await read_records(rig.connection, rig.topics.events)
    )
    assert sum(record.key == HEAD_KEY for record in changelog) <= 3 * PARTITIONS + 2 + 2 * gates

    worker.signal(signal.SIGKILL)
    await rig.worker()
    await rig.stop_tasks(others)
    await rig.expect_kills(tasks)


async def test_records_that_never_let_up_are_committed_all_the_same(rig):
    await rig.worker(**patient("_LULL_SECONDS"))
    tasks = names(30)
    await one_by_one(rig, tasks)
    await rig.settle()
    changelog = await read_records(rig.connection, rig.topics.events_changelog)
    stored = b"".join(record.value or b"" for record in changelog)
    assert [task for task in tasks if f'"{task}"'.encode() not in stored] == []


async def test_an_idle_shard_puts_off_the_commit_of_ticks_but_not_a_retry(rig):
    async def commits(topic):
        return sum(record.key == HEAD_KEY for record in await read_records(rig.connection, topic))

    async def let_ticks_pass():
        enough = await commits(rig.topics.cluster_changelog) + 3

        async def have_passed():
            return await commits(rig.topics.cluster_changelog) >= enough

        await eventually(have_passed, "three ticks")
        return await commits(rig.topics.events_changelog)

    async def rests():
        return await let_ticks_pass() == await let_ticks_pass()

    async def is_retried():
        return any(each["try"] == 2 for each in await read_json(rig.connection, rig.topics.actions))

    await rig.send([{"type": "policy", "retry": "2s"}])
    await rig.worker(**patient("_IDLE_LINGER_SECONDS", _IDLE_AFTER_SECONDS=0))
    await eventually(rests, "the job stages to rest")

    await rig.send([status("t"), intent("t", "stopping")])
    await eventually(is_retried, "the second try, which only a tick calls for")
