"""A pause stops commands at once, and a shard that is behind sends none that the rest of the log withdraws."""

import asyncio
import base64
import signal

import orjson

from tests.support.records import read_json
from tests.support.rig import intent, names, status
from tests.support.waiting import eventually
from tests.worker.test_crashes import faulty
from trueup.worker import gatekeeper

PAUSE, RESUME = ({"type": "pause", "paused": paused} for paused in (True, False))


async def held(rig, by):
    findings = await read_json(rig.connection, rig.topics.findings)
    return [each for each in findings if each.get("by") == by]


async def test_a_pause_behind_a_backlog_and_an_open_transaction_stops_a_worker_that_starts_later(rig):
    tasks = names(600)
    await (await rig.worker()).stop()
    await rig.start_tasks(tasks)
    await rig.stop_tasks(tasks)
    async with rig.connection.producer(transactional_id=f"{rig.connection.prefix}-executor") as hung:
        await hung.begin_transaction()
        await hung.send_and_wait(rig.topics.cluster, b'{"type": "heartbeat", "node": "n1"}')
        hidden = {"specversion": "1.0", "data_base64": base64.b64encode(orjson.dumps(PAUSE)).decode()}
        await rig.producer.send_and_wait(rig.topics.cluster, orjson.dumps(hidden))
        await rig.worker()

        async def all_are_held():
            return len(await held(rig, "pause")) >= len(tasks) or await rig.killed()

        await eventually(all_are_held)
        assert await rig.killed() == []
        await hung.abort_transaction()

    await rig.settle()
    assert await rig.killed() == []
    await rig.send([RESUME])
    await rig.expect_kills(tasks)
    await rig.audit()


async def test_events_sent_straight_after_a_stop_of_any_kind_give_no_command(rig):
    await rig.worker()
    stops = [(PAUSE, RESUME), ({"type": "policy", "shadow": True}, {"type": "policy"})]
    stops += [({"type": "enforce", "level": "repair"}, {"type": "enforce", "level": "all"})]
    stops += [({"type": "policy", "approve_reasons": ["not_wanted"]}, {"type": "policy"})]
    for number, (stop, lift) in enumerate(stops * 2):
        tasks = names(12, f"round{number}-")
        await rig.start_tasks(tasks)
        await rig.send([stop])
        await rig.stop_tasks(tasks)
        await rig.settle()
        await rig.send(status(task, "killed") for task in tasks)
        await rig.send([lift])
    await rig.expect_kills([])
    await rig.audit()


async def test_a_pause_that_comes_while_a_batch_is_being_sent_takes_it_back(rig, tmp_path):
    worker = await rig.worker(**faulty("stall-before-commit"))
    await rig.start_tasks(["t"])
    await rig.stop_tasks(["t"])
    await eventually((tmp_path / "stalled").exists)
    await rig.send([PAUSE])
    await asyncio.sleep(1)
    (tmp_path / "stalled").unlink()
    await eventually(lambda: held(rig, "pause"))
    await rig.expect_kills([])
    await rig.send([RESUME])
    await rig.expect_kills(["t"])
    assert "starting again" not in worker.stderr
    await rig.audit()


async def test_no_kill_that_a_backlog_withdraws_is_sent_after_a_restart_or_a_freeze(rig):
    patient = ("a", "--session-timeout", 60)
    tasks = names(90)
    worker = await rig.worker(*patient)
    await rig.start_tasks(tasks)
    await rig.settle()

    async def change_of_mind(stopped, wanted_again):
        await rig.stop_tasks(stopped)
        await rig.send(intent(task, "running") for task in wanted_again)

    await worker.stop()
    await change_of_mind(tasks[:40], tasks[10:40])
    worker = await rig.worker(*patient)
    await rig.expect_kills(tasks[:10])

    worker.signal(signal.SIGSTOP)
    await change_of_mind(tasks[40:80], tasks[50:80])
    await asyncio.sleep(gatekeeper._BEHIND_SECONDS)
    worker.signal(signal.SIGCONT)
    await rig.expect_kills(tasks[:10] + tasks[40:50])
    assert await held(rig, "catching_up")
    await rig.audit()


async def test_a_job_stage_waits_for_what_the_cluster_stage_has_yet_to_read(rig):
    tasks = names(12)
    worker = await rig.worker()
    await rig.start_tasks(tasks)
    await rig.settle()
    await worker.stop()
    # Strays, so that the job stages hear of the stop at once, and only many transactions later that it is off.
    await rig.stop_tasks(tasks, topic=rig.topics.cluster)
    await rig.send({"type": "heartbeat", "node": "n2"} for _ in range(60_000))
    await rig.send((intent(task, "running") for task in tasks[3:]), topic=rig.topics.cluster)
    await rig.worker()
    await rig.expect_kills(tasks[:3])
