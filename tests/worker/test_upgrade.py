"""From the first release to today's, and back."""

import asyncio
import itertools
from collections import Counter

import orjson

from tests.support.records import read_json, read_records
from tests.support.released import checkout
from tests.support.rig import PARTITIONS, names, status
from tests.support.waiting import eventually
from tests.worker.test_group import shared
from tests.worker.test_refusals import refusal
from trueup.kafka.headers import FORMAT, SIGNATURE
from trueup.log.changelog import HEAD_KEY
from trueup.log.group import member_rules

HOLD = ("--rules", 1)


async def switched(rig):
    journal = await read_records(rig.connection, rig.topics.events)
    return len({record.partition for record in journal if b'"upgrade"' in record.value}) == PARTITIONS


async def changelogs(rig):
    topics = rig.topics.events_changelog, rig.topics.cluster_changelog
    return [record for topic in topics for record in await read_records(rig.connection, topic)]


async def members(rig):
    async with rig.connection.admin() as admin:
        [answer] = await admin.describe_consumer_groups([rig.connection.prefix])
    return Counter(member_rules(member[-2]) for member in answer.groups[0][5])


async def test_two_released_workers_are_upgraded_one_at_a_time_under_load(rig):
    released, stopped, enough = {"env": checkout().env}, [], asyncio.Event()
    first, second = await asyncio.gather(rig.worker("a", **released), rig.worker("b", **released))
    await shared(first, second)
    wanted = names(300, "wanted")
    await rig.start_tasks(wanted)

    async def stop_some(tasks):
        """Nobody obeys, so every kill stays open."""
        await rig.start_tasks(tasks)
        await rig.stop_tasks(tasks)
        stopped.extend(tasks)

    async def load():
        for number in itertools.count():
            await stop_some(names(5, f"load{number}-"))
            if enough.is_set():
                return
            await asyncio.sleep(0.1)

    loading = asyncio.create_task(load())
    try:
        await first.stop()
        first = await rig.worker("a")
        await shared(first, second)
        await rig.settle()
        assert await members(rig) == {(1, 1): 1, (2, 2): 1}
        assert {dict(record.headers)[FORMAT] for record in await changelogs(rig)} == {b"1.1"}

        await asyncio.gather(stop_some(names(3000, "backlog")), second.stop())
        second = await rig.worker("b")
        await shared(first, second)
        await eventually(lambda: switched(rig), "the switch")
    finally:
        enough.set()
        await loading
    await rig.expect_kills(stopped)

    journal = await read_records(rig.connection, rig.topics.events)
    first_upgrade = min(record.timestamp for record in journal if b'"upgrade"' in record.value)
    earlier = [record for record in await changelogs(rig) if record.timestamp <= first_upgrade]
    signed = {(each.topic, each.partition) for each in earlier if dict(each.headers)[FORMAT] == b"1.2"}
    assert len(signed) == PARTITIONS + 1

    await asyncio.gather(first.stop(), second.stop())
    before = len(await changelogs(rig))
    assert "has format version 1.2" in await refusal(rig.launch("late", **released))
    assert "has format version 1.2" in await refusal(rig.launch("a", **released))
    assert "--rules 1 comes too late" in await refusal(rig.launch("b", *HOLD))
    assert len(await changelogs(rig)) == before

    await rig.worker("a")
    assert "has format version 1.2" in await refusal(rig.launch("late", **released))
    await rig.stop_tasks(wanted)
    await rig.expect_kills(stopped + wanted)
    commands = await read_json(rig.connection, rig.topics.actions)
    assert len({each["id"] for each in commands if each["action"] == "kill"}) == len(stopped + wanted)
    await rig.audit()


async def test_a_held_upgrade_is_rolled_back_and_then_done(rig):
    released = {"env": checkout().env}
    tasks = names(120)
    await rig.start_tasks(tasks)

    async def spell(number, *flags, **options):
        """Each worker has the last one's directory. A stopped job's tasks are found through an index."""
        worker = await rig.worker("a", *flags, **options)
        jobs = [f"job-{3 * number + each}" for each in range(3)]
        await rig.send({"type": "job", "job": job, "stopped": True} for job in jobs)
        stopped.extend(task for task in tasks if status(task)["job"] in jobs)
        await rig.expect_kills(stopped)
        rules = await members(rig)
        assert await worker.stop() == 0
        assert "rebuilding" not in worker.stderr
        return rules

    stopped = []
    await spell(0, **released)
    assert await spell(1, *HOLD) == {(2, 1): 1}
    heads = [record for record in await changelogs(rig) if record.key == HEAD_KEY]
    assert {(len(orjson.loads(head.value)), head.headers) for head in heads} == {(2, ((FORMAT, b"1.1"),))}
    assert {start["rules"] for start in await rig.journal("start")} == {1}
    journal = await read_records(rig.connection, rig.topics.events)
    assert not any(SIGNATURE in dict(record.headers) for record in journal)

    await spell(2, **released)
    await spell(3)
    assert await switched(rig)
    assert sorted(stopped) == sorted(tasks)
    await rig.audit()
