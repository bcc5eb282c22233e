"""Audits of real workers on real Kafka."""

import asyncio
import signal
import time
from pathlib import Path
from unittest.mock import Mock

import orjson
from aiokafka import TopicPartition
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.audit.runs import counts
from tests.audit.topics import audit_now, delete_before, end_offsets, seals
from tests.support.processes import flags
from tests.support.records import read_json, read_records
from tests.support.rig import PARTITIONS, intent, names
from tests.support.waiting import eventually
from trueup.audit import side_by_side

FAULTY = str(Path(__file__).parents[1] / "worker" / "faulty.py")
# With no second tries, the number of commands does not depend on how long a test takes.
POLICY = {"type": "policy", "retry": "1h", "max_retry": "1h", "heartbeat_timeout": "1h"}
# A checkpoint every moment, a row to a record, and transactions that end in the middle of a record's work.
RESTLESS = """
from trueup.cli.main import main
from trueup.worker import checkpoints, processor

checkpoints.LEAST_SECONDS, checkpoints.RECORDS_PER_ROW, checkpoints._SLICE_BYTES = 0.2, 0, 2000
processor._TRANSACTION_SECONDS, processor._SLICE_SECONDS, processor._DUE_ITEMS = 0.002, 0.001, 3
main()
"""
# No checkpoint ever gets further than its first record. The worker must neither wait for it nor be kept from stopping.
STUCK = """
import asyncio, sys
from trueup.cli.main import main
from trueup.worker.checkpoints import Checkpointer

async def never(*_):
    print("stuck", file=sys.stderr, flush=True)
    await asyncio.Event().wait()

Checkpointer._send = never
main()
"""


async def run_and_stop(rig, tasks, earlier=()):
    await rig.start_tasks(tasks)
    await rig.stop_tasks(tasks)
    await rig.expect_kills([*earlier, *tasks])


async def test_it_is_clean_under_load_across_an_aborted_transaction_a_kill_9_and_rebalances(rig):
    await rig.send([POLICY, {"type": "heartbeat", "node": "n1"}])
    doomed = await rig.worker("a", program=(FAULTY, "crash-before-commit"))
    tasks, enough = [], asyncio.Event()

    async def load():
        while not enough.is_set():
            some = names(4, f"t{len(tasks)}-")
            tasks.extend(some)
            await rig.start_tasks(some)
            await rig.stop_tasks(some)
            # A stray and a sync, for forwards in both directions.
            await rig.stop_tasks(some[:1], topic=rig.topics.cluster)
            await rig.send([{"type": "sync"}])
            await asyncio.sleep(0.1)

    async def audit_is_clean():
        summary, differences = await audit_now(rig.connection)
        assert (summary["verdict"], differences) == ("clean", [])
        return summary

    loading = asyncio.create_task(load())
    assert await doomed.wait() == -signal.SIGKILL
    second = await rig.worker("b", program=("-c", STUCK))
    await second.logged("stuck")
    third = await rig.worker("c")
    await rig.settle()
    early = await audit_is_clean()
    readies = second.stderr.count("Ready:")
    await third.stop(signal.SIGKILL)
    while second.stderr.count("Ready:") == readies:
        await audit_is_clean()
    enough.set()
    await loading
    await rig.expect_kills(tasks)

    summary = await audit_is_clean()
    published = await read_json(rig.connection, rig.topics.actions)
    assert early["matched"] < summary["matched"] == len(published) == len(tasks) + 1
    assert summary["forwards"]["matched"] > len(tasks) / 4
    async with rig.connection.consumer(isolation_level="read_uncommitted") as consumer:
        consumer.assign([TopicPartition(rig.topics.actions, number) for number in range(PARTITIONS)])
        async with asyncio.timeout(30):
            for _ in range(len(published) + 1):  # The aborted ones are really there.
                await consumer.getone()


async def test_a_forged_a_removed_and_an_altered_command_and_their_export(rig, trueup, cli, monkeypatch):
    async def run(*arguments):
        code, out, _ = await asyncio.to_thread(cli, *arguments)
        return code, [orjson.loads(line) for line in out.splitlines()]

    connection, actions, tasks = rig.connection, rig.topics.actions, names(24)
    await rig.send([POLICY])
    worker = await rig.worker(program=("-c", STUCK))
    await worker.logged("stuck", times=PARTITIONS + 1)
    await run_and_stop(rig, tasks)
    assert await worker.stop() == 0
    records = await read_records(connection, actions)
    before = await end_offsets(connection)

    clean = await trueup.run("audit", *flags(connection), "--json")
    assert (clean.returncode, counts(orjson.loads(clean.stdout))) == (0, [24, 0, 0, 0])
    assert await end_offsets(connection) == before

    removed, altered, copied = (next(r for r in records if r.partition == n) for n in range(PARTITIONS))
    await delete_before(connection, actions, {0: removed.offset + 1, 1: altered.offset + 1})
    forgeries = [
        (1, altered.key, orjson.loads(altered.value) | {"task": "innocent"}, list(altered.headers)),
        (2, copied.key, orjson.loads(copied.value), list(copied.headers)),
        (0, None, orjson.loads(copied.value) | {"id": "f" * 16}, None),
        (2, None, "kill them all", None),
    ]
    places = []
    for partition, key, value, headers in forgeries:
        sent = await rig.producer.send_and_wait(actions, orjson.dumps(value), key, partition, headers=headers)
        places.append((partition, sent.offset))

    code, [*differences, summary] = await run("audit", *flags(connection), "--json")
    assert (code, counts(summary)) == (1, [22, 1, 3, 1])
    found = {
        (each["partition"], each["offset"]): each["result"]
        for each in differences
        if each["topic"] == "actions"
    }
    assert found == dict(zip(places, ["altered", "unexpected", "unexpected", "unexpected"], strict=True))
    assert [each["expected"] for each in differences if each["result"] == "missing"] == [
        orjson.loads(removed.value)
    ]

    assert await run("export", *flags(connection), "log.gz") == (0, [])
    assert await run("audit", "log.gz", "--json") == (1, [*differences, summary])
    with monkeypatch.context() as patch:
        patch.setattr(side_by_side, "LEAST_RECORDS", 0)
        patch.setattr(
            side_by_side, "replay_side_by_side", spread := Mock(wraps=side_by_side.replay_side_by_side)
        )
        assert await run("audit", *flags(connection), "--json") == (1, [*differences, summary])
    spread.assert_called_once()
    _, replayed = await run("replay", "log.gz", "--json")
    assert sorted(each["id"] for each in replayed) == sorted(orjson.loads(r.value)["id"] for r in records)
    assert await run("explain", "t5", "log.gz", "--json") == await run(
        "explain", "t5", *flags(connection), "--json"
    )

    # Once retention accounts for it, a command that is gone is not missing; but its time is not covered.
    async with connection.admin() as admin:
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, actions, {"retention.ms": "1"})])

    async def expired():
        later, _ = await audit_now(connection)
        return later["missing"] == 0 and later

    later = await eventually(expired, "the new retention to count")
    assert later["from"] is None or later["from"] > summary["from"]


async def test_after_the_journals_start_is_deleted_it_begins_from_a_checkpoint(rig, cli):
    connection, topics = rig.connection, rig.topics
    began, old, carried, new = (
        int(time.time() * 1000),
        names(30, "old"),
        names(90, "carried"),
        names(30, "new"),
    )
    await rig.send([POLICY, {"type": "heartbeat", "node": "n1"}])
    worker = await rig.worker(program=("-c", RESTLESS))
    await rig.start_tasks(carried)
    await run_and_stop(rig, old)
    cut = await end_offsets(connection)

    async def all_have_a_later_checkpoint():
        sources = [
            *(TopicPartition(topics.events, n) for n in range(PARTITIONS)),
            TopicPartition(topics.cluster, 0),
        ]
        found = await seals(connection)
        return all(n in found and found[n][-1]["position"] >= cut[source] for n, source in enumerate(sources))

    await eventually(all_have_a_later_checkpoint, "checkpoints")
    middle = int(time.time() * 1000)
    # One record brings all of these kills, over several transactions.
    await rig.send([{"type": "pause", "paused": True}])
    await rig.settle()
    await rig.stop_tasks(carried)
    await rig.send([{"type": "pause", "paused": False}])
    await run_and_stop(rig, new, old + carried)
    await worker.stop()
    for seal in (await seals(connection))[0][-4::2]:
        assert (await audit_now(connection, since=seal["time"] + 1))[1] == []
    for topic in (topics.events, topics.cluster, topics.actions):
        await delete_before(
            connection, topic, {p.partition: end for p, end in cut.items() if p.topic == topic}
        )

    summary, differences = await audit_now(connection)
    # The resume also sends the old kills and the node's probe again.
    sent = len(old + carried + new) + 1
    assert (summary["verdict"], counts(summary), differences) == ("clean", [sent, 0, 0, 0], [])
    assert summary["notes"][0].startswith("Nothing before")
    assert (await audit_now(connection, since=middle))[0]["verdict"] == "clean"
    too_early, _ = await audit_now(connection, since=began)
    assert (too_early["verdict"], too_early["from"]) == ("incomplete", summary["from"])

    async def report(since):
        return orjson.loads(
            (await asyncio.to_thread(cli, "report", *flags(connection), "--json", "--since", since))[1]
        )

    week, lately = await report("7d"), await report(middle)
    assert (week["expired"], week["complete"], week["from"]) == (True, False, summary["from"])
    assert week["caveats"][0].startswith("The topics no longer reach back before")
    assert (lately["complete"], lately["commands"]["sent"]) == (True, len(carried + new))
    assert week["commands"]["sent"] == len(carried + new)

    await asyncio.to_thread(cli, "export", *flags(connection), "log.jsonl")
    _, story, _ = cli("explain", "carried7", "log.jsonl")
    assert "At the checkpoint, carried7 is running on n1; the scheduler has it running" in story
    assert "trueup sends kill" in story
    Path("same.json").write_bytes(orjson.dumps(POLICY))
    code, out, _ = cli("audit", "log.jsonl", "--policy", "same.json", "--json")
    what_if, exported = map(orjson.loads, out.splitlines())
    assert (code, exported, what_if["unchanged"]) == (0, summary, 120)

    await rig.producer.send_and_wait(topics.actions, b"forged", partition=0)
    assert counts((await audit_now(connection))[0]) == [sent, 0, 1, 0]
    await delete_before(connection, topics.checkpoints, {1: -1})
    assert (await audit_now(connection))[0]["gaps"][0].startswith("events-1 is not checked")
    assert (await report("7d"))["gaps"][0].startswith("events-1 is left out")


async def test_events_that_no_worker_has_read_are_not_clean(rig):
    await rig.start_tasks(["t"])
    summary, _ = await audit_now(rig.connection)
    assert (summary["verdict"], summary["from"]) == ("incomplete", None)


async def test_a_gate_behind_another_producers_open_transaction_is_a_gap_and_no_difference(rig):
    await rig.send([POLICY])
    first = await rig.worker()
    await run_and_stop(rig, ["early"])
    await first.stop()
    await rig.start_tasks(["late"])
    partition = (await rig.send([intent("late", "stopping")]))[0].partition

    async with rig.connection.producer(transactional_id=f"{rig.connection.prefix}-hung") as hung:
        await hung.begin_transaction()
        await hung.send_and_wait(rig.topics.events, b"{}", partition=partition)
        await rig.worker()

        async def is_held():
            return any(
                each.get("by") == "catching_up"
                for each in await read_json(rig.connection, rig.topics.findings)
            )

        await eventually(is_held, "a gate")
        summary, differences = await audit_now(rig.connection)
        await hung.abort_transaction()
    assert (summary["verdict"], differences) == ("incomplete", [])
    assert [gap.split()[0] for gap in summary["gaps"] if "open transaction" in gap] == [f"events-{partition}"]

    await rig.expect_kills(["early", "late"])
    summary, differences = await audit_now(rig.connection)
    assert (summary["verdict"], counts(summary), differences) == ("clean", [2, 0, 0, 0], [])
