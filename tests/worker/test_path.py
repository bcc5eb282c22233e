"""One healthy worker, from events to commands."""

import os

import orjson

from tests.support.records import read_json, read_records
from tests.support.rig import PARTITIONS, intent, job_of, names, status
from tests.support.waiting import eventually
from trueup.kafka.partitioning import job_partitioner

partition_of = job_partitioner(PARTITIONS)


async def test_an_intent_and_a_status_become_one_kill(rig):
    # Faust would read these variables as its own settings.
    worker = await rig.worker("odd {name}", env={"APP_VERSION": "1.2.3", "APP_TABLEDIR": "elsewhere"})
    _, cause = await rig.send([intent("t", "stopping"), status("t")])
    await rig.expect_kills(["t"])

    [record] = await read_records(rig.connection, rig.topics.actions)
    command = orjson.loads(record.value)
    assert (command["reason"], command["node"]) == ("not_wanted", "n1")
    assert command["cause"] == {"partition": cause.partition, "offset": cause.offset}
    assert (record.key, record.partition) == (job_of("t").encode(), cause.partition)
    assert record.headers[0] == ("trueup-stage", f"events-{cause.partition}".encode())
    assert (rig.state("odd {name}") / "events-0.db").is_dir()

    assert await read_records(rig.connection, rig.topics.findings) == [], "nothing is held in ordinary flow"

    for topic, count in ((rig.topics.events, PARTITIONS), (rig.topics.cluster, 1)):
        starts = [event for event in await read_json(rig.connection, topic) if event["type"] == "start"]
        assert starts == [{"type": "start", "rules": 2, "partitions": PARTITIONS}] * count

    assert await worker.stop() == 0
    [warning] = [line for line in worker.stderr.splitlines() if " INFO " not in line]
    assert "replication 1 and min.insync.replicas 1, so losing one broker can lose" in warning
    async with rig.connection.admin() as admin:
        [answer] = await admin.describe_consumer_groups([rig.connection.prefix])
    assert answer.groups[0][2] == "Empty"


async def test_a_sync_crosses_the_barrier_and_confirms_an_unknown_task(rig):
    await rig.worker()
    await rig.send([{"type": "policy", "grace": 1}, {"type": "heartbeat", "node": "n1"}])
    await rig.settle()
    await rig.start_tasks(["known"])
    await rig.send([status("stranger")])

    async def synced_and_killed():
        await rig.send([{"type": "sync"}])
        return await rig.killed()

    assert await eventually(synced_and_killed) == ["stranger"]
    findings = await read_json(rig.connection, rig.topics.findings)
    assert ("unknown_task", "stranger") in [(each["kind"], each.get("task")) for each in findings]
    commands = await read_json(rig.connection, rig.topics.actions)
    assert ("probe", "n1") in [(each["action"], each["node"]) for each in commands]


async def test_ticks_fire_timers_when_nothing_else_is_sent(rig):
    await rig.worker()
    await rig.send([{"type": "policy", "exit_grace": 2}])
    await rig.settle()
    await rig.send([status("t"), intent("t", "finished")])
    assert await eventually(rig.killed, timeout=30) == ["t"]


async def test_no_tick_is_written_before_the_backlog_is_folded(rig):
    await rig.send({"type": "heartbeat", "node": f"n{number % 20}"} for number in range(60_000))
    await rig.worker()
    await rig.settle()

    async def first_tick():
        records = await read_records(rig.connection, rig.topics.cluster)
        return next((record for record in records if record.key == b"tick"), None)

    tick = await eventually(first_tick)
    rows = await read_records(rig.connection, rig.topics.cluster_changelog)
    heads = [(orjson.loads(row.value)[1], row.timestamp) for row in rows if row.key == b"\0head"]
    assert heads[0][0] < 60_000, "the backlog should take several transactions"
    assert tick.timestamp >= min(time for position, time in heads if position >= 60_000)


async def test_strays_are_forwarded_to_where_they_belong(rig):
    await rig.worker()
    tasks = names(9)
    await rig.start_tasks(tasks)
    for task in tasks[:6]:
        await rig.stop_tasks([task], partition=(partition_of(job_of(task)) + 1) % PARTITIONS)
    await rig.stop_tasks(tasks[6:], topic=rig.topics.cluster)
    await rig.producer.send_and_wait(rig.topics.events, b'{"type": "heartbeat", "node": "n9"}')

    await rig.expect_kills(tasks)
    records = await read_records(rig.connection, rig.topics.actions)
    assert all(record.partition == partition_of(record.key.decode()) for record in records)
    assert b"n9" in [record.key for record in records]
    assert await read_records(rig.connection, rig.topics.dead_letters) == []


async def test_unreadable_records_go_whole_to_the_dead_letters_and_the_partition_goes_on(rig):
    await rig.worker()
    home = partition_of(job_of("t"))
    bad = [
        (b"k", b"{not json", [("trace", b"\xff1"), ("empty", None)], "not JSON"),
        (b"k", None, [], "tombstone"),
        (None, b'{"type": "stauts"}', [], "the nearest is status"),
        (b"k", orjson.dumps(status("t")), [("trueup-origin", b"[]")], "trueup-origin header"),
        (b"k", b'{"type": "barrier", "barrier": 1}', [], "no event type"),
        (b"k", os.urandom(5 << 20), [], "over the limit"),
    ]
    sent = [
        await rig.producer.send_and_wait(rig.topics.events, value, key, home, headers=headers)
        for key, value, headers, _ in bad
    ]
    await rig.send([intent("t", "stopping"), status("t")])
    await rig.expect_kills(["t"])

    letters = await eventually(lambda: read_records(rig.connection, rig.topics.dead_letters))
    for letter, receipt, (key, value, headers, cause) in zip(letters, sent, bad, strict=True):
        assert (letter.key, letter.value, list(letter.headers[: len(headers)])) == (key, value, headers)
        notes = {name: text.decode() for name, text in letter.headers[len(headers) :]}
        assert cause in notes["trueup-cause"]
        place = notes["trueup-topic"], int(notes["trueup-partition"]), int(notes["trueup-offset"])
        assert place == (rig.topics.events, home, receipt.offset)


async def test_a_damaged_intent_still_protects_its_task(rig):
    await rig.worker()
    await rig.send([intent("spared", "stopping"), intent("spared", "running") | {"slot": "first"}])
    await rig.send([status("spared"), intent("t", "stopping"), status("t")])
    await rig.expect_kills(["t"])
    assert len(await eventually(lambda: read_records(rig.connection, rig.topics.dead_letters))) == 1


async def test_a_record_too_large_for_a_dead_letter_is_cut_and_says_so(rig):
    await rig.worker()
    size = 40 << 20
    async with rig.connection.producer(compression_type="lz4", max_request_size=2 * size) as producer:
        await producer.send_and_wait(rig.topics.cluster, b"x" * size)
    [letter] = await eventually(lambda: read_records(rig.connection, rig.topics.dead_letters))
    assert int(dict(letter.headers)["trueup-truncated"]) == size
    assert size > len(letter.value) > 8 << 20


async def test_events_of_an_aborted_transaction_are_not_read(rig):
    await rig.worker()
    await rig.start_tasks(["kept", "stopped"])
    async with rig.connection.producer(transactional_id=f"{rig.connection.prefix}-scheduler") as producer:
        for task, end in (("kept", producer.abort_transaction), ("stopped", producer.commit_transaction)):
            await producer.begin_transaction()
            value = orjson.dumps(intent(task, "stopping"))
            await producer.send_and_wait(rig.topics.events, value, job_of(task).encode())
            await end()
    assert await eventually(rig.killed)
    await rig.expect_kills(["stopped"])
