"""Several workers."""

import re
import signal

from tests.support.rig import PARTITIONS, names
from tests.support.waiting import eventually

SHARDS = ["cluster-0", *(f"events-{number}" for number in range(PARTITIONS))]


def roles(worker):
    """What a worker last said that it owns and stands by for."""
    owned, standby = re.findall(r"Ready: owns (.*); standby for ([^(\n]*\w)", worker.stderr)[-1]
    return [[shard for shard in text.split() if shard != "nothing"] for text in (owned, standby)]


async def shared(*workers):
    def each_shard_has_one_owner_and_each_worker_some():
        owned = [roles(worker)[0] for worker in workers]
        return all(owned) and sorted(shard for some in owned for shard in some) == SHARDS

    await eventually(each_shard_has_one_owner_and_each_worker_some)


async def test_two_workers_share_the_partitions_and_a_standby_takes_over(rig):
    tasks = names(300)
    first = await rig.worker("a")
    await rig.start_tasks(tasks)
    second = await rig.worker("b")
    await shared(first, second)
    assert roles(first) == roles(second)[::-1]
    assert all(roles(first))
    await rig.stop_tasks(tasks[:100])
    await rig.expect_kills(tasks[:100])

    await rig.stop_tasks(tasks[100:200])
    await first.stop(signal.SIGKILL)
    so_far = len(second.stderr)
    await rig.stop_tasks(tasks[200:])

    await shared(second)
    await rig.expect_kills(tasks)
    assert "rebuilding" not in second.stderr[so_far:]


async def test_a_frozen_worker_is_fenced_and_joins_again_when_it_thaws(rig):
    tasks = names(300)
    first, second = await rig.worker("a"), await rig.worker("b")
    await shared(first, second)
    await rig.start_tasks(tasks)
    await rig.stop_tasks(tasks[:100])
    first.signal(signal.SIGSTOP)
    await rig.stop_tasks(tasks[100:200])
    await shared(second)
    await rig.expect_kills(tasks[:200])

    first.signal(signal.SIGCONT)
    await eventually(lambda: roles(second)[1], "the thawed worker to get its share")
    await rig.stop_tasks(tasks[200:])
    await rig.expect_kills(tasks)
    assert (first.returncode, second.returncode) == (None, None)
    assert "Traceback" not in first.stderr + second.stderr


async def test_a_stopped_worker_hands_over_without_waiting_for_its_session(rig):
    tasks = names(30)
    patient = ("--session-timeout", 300, "--standbys", 0)
    first, second = await rig.worker("a", *patient), await rig.worker("b", *patient)
    await shared(first, second)
    assert roles(first)[1] == roles(second)[1] == []
    await rig.start_tasks(tasks)
    await rig.settle()

    assert await first.stop() == 0
    await rig.stop_tasks(tasks)
    await rig.expect_kills(tasks)
