"""Whatever ends a worker, nothing is lost or doubled."""

import asyncio
import signal
from pathlib import Path

import pytest

from tests.support.records import read_json
from tests.support.rig import Rig, intent, names
from tests.support.waiting import eventually
from trueup.kafka.connection import Connection
from trueup.kafka.local import LocalBroker


def faulty(fault):
    return {"program": (str(Path(__file__).with_name("faulty.py")), fault)}


@pytest.mark.parametrize("fault", ["crash-before-commit", "crash-after-commit"])
async def test_a_crash_around_the_commit(rig, fault):
    tasks = names(60)
    await rig.start_tasks(tasks)
    worker = await rig.worker(**faulty(fault))
    await rig.stop_tasks(tasks)
    assert await worker.wait() == -signal.SIGKILL

    await rig.worker()
    await rig.expect_kills(tasks)


async def test_a_forward_that_is_sent_again_after_a_crash_counts_once(rig):
    await rig.start_tasks(["t"])
    worker = await rig.worker(**faulty("crash-after-forwards"))
    await rig.stop_tasks(["t"], topic=rig.topics.cluster)
    assert await worker.wait() == -signal.SIGKILL
    # If the repeat counted, it would undo this change of mind and bring a kill.
    await rig.send([intent("t", "running")])

    await rig.worker()
    await rig.expect_kills([])
    journal = await read_json(rig.connection, rig.topics.events)
    wants = [event["want"] for event in journal if event["type"] == "intent"]
    assert wants == ["running", "stopping", "running", "stopping"]


@pytest.mark.parametrize("fault", ["lose-the-request", "lose-the-answer"])
async def test_after_an_uncertain_commit_the_changelog_decides(rig, fault):
    tasks = names(60)
    await rig.start_tasks(tasks)
    worker = await rig.worker(**faulty(fault))
    await rig.stop_tasks(tasks)
    await worker.logged("starting again from the changelog")
    await worker.logged("Ready:", times=2)
    await rig.expect_kills(tasks)


async def test_kill_9_and_sigterm_under_load(rig):
    tasks = []

    async def load():
        while True:
            some = names(25, f"t{len(tasks)}-")
            tasks.extend(some)
            await rig.start_tasks(some)
            await rig.stop_tasks(some)
            if enough.is_set():
                return
            await asyncio.sleep(0.05)

    async def more_kills_than(count):
        return len(await rig.killed()) > count

    enough = asyncio.Event()
    loading = asyncio.create_task(load())
    for number, status in (
        (signal.SIGKILL, -signal.SIGKILL),
        (signal.SIGTERM, 0),
        (signal.SIGKILL, -signal.SIGKILL),
    ):
        # Not until it has caught up: on a busy machine, the load outruns it.
        before = len(await rig.killed())
        worker = await rig.worker()
        await eventually(lambda before=before: more_kills_than(before + 100))
        assert await worker.stop(number) == status
    enough.set()
    await loading

    await rig.worker()
    await rig.expect_kills(tasks)


@pytest.mark.kafka
async def test_a_worker_outlasts_a_crash_of_kafka_and_stops_without_it(trueup, tmp_path):
    tasks = names(200)
    with LocalBroker(tmp_path / "own", properties={"group.min.session.timeout.ms": "1000"}) as broker:
        connection = Connection(broker.address)
        async with Rig.open(connection, trueup, tmp_path) as rig:
            worker = await rig.worker()
            await rig.start_tasks(tasks)
            await rig.stop_tasks(tasks[:100])
            broker.kill()
            await asyncio.to_thread(broker.start)
            await rig.stop_tasks(tasks[100:])
            await rig.expect_kills(tasks)
        broker.kill()
        assert await worker.stop() == 0
    assert "Traceback" not in worker.stderr
