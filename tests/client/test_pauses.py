"""A receiver skips what a pause has overtaken. All but the last test play trueup."""

import asyncio
from datetime import UTC, datetime, timedelta

import orjson
import pytest

from tests.client.serving import serving
from tests.support.commands import command, in_background
from tests.support.records import read_records
from tests.support.waiting import eventually
from trueup.client import Client, pauses
from trueup.messages import Enforce, Heartbeat, Pause, Policy, encode

BEAT = Heartbeat(node="n1")


async def tell(log, *events, producer=None):
    """Returns the offset of the last."""
    for event in events:
        receipt = await (producer or log.producer).send_and_wait(log.connection.topics.cluster, encode(event))
    # A command without an offset is told from a pause by the millisecond.
    await asyncio.sleep(0.002)
    return receipt.offset


async def all_read(log, known_to):
    last = command("place", job="free")
    await log.write(last, known_to=known_to)
    await log.heard("ack", command=last.id)


@pytest.fixture(params=[True, False], ids=["with offsets", "from the first release"])
def place(request):
    return lambda offset: offset if request.param else None


async def test_what_a_pause_overtook_is_skipped_until_it_is_sent_again(connection, log, place, tmp_path):
    before = await tell(log, BEAT)
    old = [command("place", id=name, job=f"db/{name}") for name in ("needed", "withdrawn")]
    await log.write(*old, command("place", id="other", job="web"), known_to=place(before))
    await log.write(command("probe", id="node", node="n1"), known_to=place(before))
    paused = await tell(log, BEAT, Pause(paused=True, jobs="db/*"))
    # Its worker had not yet heard of the pause.
    await log.write(command("kill", id="late", job="db/late"), known_to=place(before))

    async with serving(connection, ledger=tmp_path / "ledger") as seen:
        await all_read(log, place(paused))
        assert [one.id for one in seen[:-1]] == ["other", "node"]
        resumed = await tell(log, Pause(paused=False))
        await log.write(command("place", id="needed", job="db/needed", try_=2), known_to=place(resumed))
        await log.heard("ack", command="needed")
    assert not log.find("ack", command="withdrawn")

    # One that reads them only after the resume.
    async with serving(connection, lambda one: one.id != "late") as seen:
        await all_read(log, place(resumed))
    assert [(one.id, one.try_) for one in seen if one.job and "db" in one.job] == [("needed", 2)]


async def test_a_pause_stops_a_batch_in_hand_even_behind_an_open_transaction(connection, log):
    before = await tell(log, BEAT)
    await log.write(*(command("kill", job="db", task=task) for task in "abc"), known_to=before)
    obeyed = []

    async def obey(one):
        obeyed.append(one.task)
        if one.task == "a":
            await hung.begin_transaction()
            await tell(log, BEAT, producer=hung)
            await tell(log, Pause(paused=True, jobs="db"))

    async with (
        connection.producer(transactional_id=connection.prefix) as hung,
        Client(connection.brokers, connection.prefix) as client,
        in_background(client.serve(obey, only=lambda _: True)),
    ):
        await all_read(log, before)
    assert obeyed == ["a", None]


async def test_only_the_records_since_a_command_was_decided_are_read(connection, log, monkeypatch):
    read = []
    monkeypatch.setattr(pauses, "read_control", lambda value, _: read.append(orjson.loads(value)["seq"]))
    async with serving(connection):
        for first in (0, 10):
            last = await tell(log, *(Heartbeat(node="n1", seq=first + number) for number in range(10)))
            for behind in (2, 2, 1):
                await all_read(log, last - behind)
    assert read == [8, 9, 18, 19]


async def test_after_a_worker_s_pause_only_what_is_still_called_for_is_obeyed(rig):
    await rig.worker()
    await rig.send([{"type": "policy", "retry": "1h", "max_retry": "1h"}])
    await rig.start_tasks(["needed", "withdrawn"])
    await rig.stop_tasks(["needed", "withdrawn"])
    await rig.expect_kills(["needed", "withdrawn"])
    [paused] = await rig.send([{"type": "pause", "paused": True}])
    await rig.start_tasks(["withdrawn"])
    await rig.settle()
    await rig.send([{"type": "pause", "paused": False}])

    async with serving(rig.connection, lambda one: one.action == "kill") as seen:
        await eventually(lambda: seen, "the kill to be sent again")
        await rig.settle()
    assert [(one.task, one.try_) for one in seen] == [("needed", 2)]
    known_to = [
        dict(each.headers)["trueup-controls"]
        for each in await read_records(rig.connection, rig.topics.actions)
    ]
    assert sorted(int(offset) >= paused.offset for offset in known_to) == [False, False, True]


def in_hours(hours):
    return datetime.now(UTC) + timedelta(hours=hours)


async def test_what_a_level_a_policy_or_a_pause_s_time_now_holds_is_skipped(connection, log):
    before = await tell(log, BEAT)
    jobs = ["lowered", "high enough", "asked", "shadowed", "begun", "later", "called off", "over"]
    await log.write(*(command("kill", id=job, job=job, reason="not_wanted") for job in jobs), known_to=before)
    approved = command("kill", id="approved", job="asked", reason="not_wanted", approved_by="ana")
    await log.write(approved, known_to=before)
    last = await tell(
        log,
        Enforce(level="repair", jobs="lowered"),
        Enforce(level="stop", jobs="high enough"),
        Policy(jobs={"asked": {"approve_reasons": ["not_wanted"]}, "shadowed": {"shadow": True}}),
        Pause(paused=True, jobs="later", begins=in_hours(1)),
        Pause(paused=True, jobs="over", begins=in_hours(-2), lasts=3600),
        Pause(paused=True, jobs="called off", begins=in_hours(1)),
        Pause(paused=False, jobs="called off", scheduled=True),
        Pause(paused=True, jobs="begun", begins=(begins := in_hours(0.0001))),
    )
    await eventually(lambda: datetime.now(UTC) > begins)
    async with serving(connection) as seen:
        await all_read(log, last)
    assert {one.id for one in seen[:-1]} == {"high enough", "later", "called off", "over", "approved"}
