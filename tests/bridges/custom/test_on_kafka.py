"""`trueup bridge custom` between a user's topics and programs and trueup's own, on real Kafka."""

import json
import os
import signal

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.bridges.custom.site import BIG, EXAMPLES, assignment, program, replace, status
from tests.bridges.live.scene import documented
from tests.support.commands import command
from tests.support.records import read_records
from tests.support.waiting import eventually

RECIPE = (EXAMPLES / "topics.toml").read_text()
TOPIC_AND_PROGRAM = documented("bridges-custom.md", "toml")[0]
WITH_HEARTBEATS = RECIPE.replace(
    '{type: "status"', 'if .beat then {type: "heartbeat", node: .beat} else {type: "status"'
).replace("[.taskStatus]}", "[.taskStatus]} end")


async def test_a_pair_of_topics_leads_to_a_kill_in_the_users_own_shape(site, trueup):
    site.describe(RECIPE)
    # History: a stop that was called off, and a task that ended long ago.
    await site.write("task-status", status(1), status(2), age=3600)
    await site.write("task-assignments", assignment(1, "STOP"), assignment(2, "STOP"), age=3000)
    await site.write("task-assignments", assignment(1, "RUN"), partition=1, age=2000)
    await site.write("task-status", status(2, "TASK_KILLED"), partition=1, age=2900)
    await site.write("task-assignments", assignment(2, "DONE"), assignment(BIG, "RUN"), age=1000)
    await site.write("task-status", status(BIG), status(404))
    await site.worker()
    watching = await site.start()

    await site.write("task-assignments", assignment(BIG, "STOP"))
    await site.printed(watching, task=str(BIG), result="would")
    assert await read_records(site.connection, site.topic("executor-commands")) == []
    # It takes the lead, although the other still runs in the same directory.
    await site.start("--apply")

    record = (await site.commands())[0]
    assert (record.key, record.value) == (b"n1", b'{"op":"KILL","taskId":9007199254740993,"force":false}')
    # The topic does not say that it is complete, so the task with no assignment is only reported.
    await site.found(kind="unknown_task", task="404")
    await site.synced()
    await site.synced()
    assert {each["task"] for each in await site.corrections()} == {str(BIG)}

    checked = await trueup.run("check", "custom", site.file, "-b", site.connection.brokers)
    assert checked.returncode == 1
    assert f"not_wanted  web {BIG} on n1" in checked.stdout
    assert (
        f'    -> {{"type":"intent","job":"web","task":"{BIG}","want":"stopping","node":"n1"}}'
        in checked.stdout
    )


async def test_a_program_that_fails_is_no_empty_cluster_and_a_row_that_goes_is_killed(site):
    rows = site.directory / "rows"
    row = '{"queue": "web", "id": %d, "worker": "n1"}\n'
    program(site.directory / "psql", f"sh {rows}")
    replace(rows, f"echo '{row % 1}{row % BIG}'")
    site.describe(TOPIC_AND_PROGRAM.replace('"10s"', '"1s"'))
    await site.write("task-status", status(1), status(BIG))
    await site.worker()
    bridge = await site.start("--apply", env={"PATH": f"{site.directory}:{os.environ['PATH']}"})
    epoch = await site.synced()

    syncs = None
    for script, cause in [
        (f"echo '{row % 1}'; echo gone away >&2; exit 2", "psql failed with status 2: gone away"),
        ("true", "it printed nothing"),
        (f"echo '{row % 1}{row[:20]}'", "not a whole list in JSON"),
        (f"echo '{row % 1}{{}}'", "a record of psql has failed"),
    ]:
        replace(rows, script)
        await bridge.logged(cause)
        syncs = syncs or len(site.log.find("sync"))
    assert len(site.log.find("sync")) == syncs
    assert await site.corrections() == []

    replace(rows, f"echo '{row % 1}'")
    assert json.loads((await site.commands())[0].value) == {"op": "KILL", "taskId": str(BIG)}
    assert {(each["task"], each["reason"]) for each in await site.corrections()} == {
        (str(BIG), "unknown_task")
    }
    assert site.log.find("sync")[-1]["epoch"] > epoch
    assert [letter.value for letter in await site.letters()] == [b"{}"]


async def test_failed_and_deleted_records_of_the_scheduler_stop_the_syncs_until_they_are_dealt_with(site):
    site.describe(RECIPE)
    await site.write("task-status", b"not JSON", status(1))
    await site.write("task-assignments", assignment(1, "RUN"), assignment(2, "PAUSE"))
    bridge = await site.start()
    # Neither failure leaves trueup ignorant of a task that the scheduler wants.
    await site.synced()
    assert site.log.find("intent", task="2")[0]["want"] == "unreadable"

    await site.write("task-assignments", None, key=b"1", headers=[("app", b"web")])
    await site.write("task-assignments", assignment(3, "RUN"))
    await bridge.logged("skip_failed = {0 = 2}")
    await site.log.heard("intent", task="3")
    causes = {letter.value: dict(letter.headers)["trueup-cause"].decode() for letter in await site.letters()}
    assert "not JSON" in causes[b"not JSON"] and "tombstone" in causes[None] and len(causes) == 3
    await bridge.stop()
    syncs = len(site.log.find("sync"))

    # Kafka deletes a record while the bridge is off, and the file learns of tombstones.
    await site.write("task-assignments", assignment(4, "RUN"), partition=1)
    async with site.connection.admin() as admin:
        await admin.delete_records({TopicPartition(site.topic("task-assignments"), 1): RecordsToDelete(1)})
    tombstones = """tombstones = '{type: "intent", job: $headers.app, task: $key, want: "finished"}'\n"""
    mended = RECIPE.replace('speaks_for = "scheduler"\n', f'speaks_for = "scheduler"\n{tombstones}')
    site.describe(mended)
    bridge = await site.start()
    await site.log.heard("intent", task="1", want="finished")
    await bridge.logged("skip_failed = {1 = 0}")
    await bridge.stop()
    assert len(site.log.find("sync")) == syncs
    first, again = site.log.find("intent", task="3")
    assert first["seq"] == again["seq"]

    site.describe(mended.replace("tombstones =", "skip_failed = {1 = 0}\ntombstones ="))
    await site.start()
    await site.log.heard("sync", syncs + 1)
    assert len(await site.letters()) == 3


async def test_old_and_repeated_records_do_not_look_fresh_and_an_open_transaction_stops_the_syncs(site):
    site.describe(WITH_HEARTBEATS)
    await site.write("task-status", {"beat": "dead"}, age=600)
    await site.write("task-status", status(1, "TASK_STAGING"))
    bridge = await site.start("--observe-only")
    await site.write("task-status", {"beat": "alive"}, partition=1)
    await site.synced()
    assert [each["node"] for each in site.log.find("heartbeat")] == ["alive"]
    assert await site.committed("task-status") == 2

    async with site.connection.producer(transactional_id=site.topic("scheduler")) as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(site.topic("task-assignments"), b"{}", partition=0)
        await site.write("task-assignments", assignment(1, "RUN"))
        await bridge.logged("task-assignments has not been read to its end")
        await producer.abort_transaction()
    await bridge.logged("Every source is read to its end")
    await site.write("task-status", {"beat": "slow-clock"}, partition=1, age=600)
    await bridge.logged("check the producers' clocks")
    await bridge.stop()

    await site.rewind("task-status", 0, "")
    await site.start("--observe-only")
    await site.log.heard("status", 2, task="1")
    assert len({each["seq"] for each in site.log.find("status", task="1")}) == 1
    assert {each["node"] for each in site.log.find("heartbeat")} == {"alive"}


async def test_copies_share_the_records_and_one_acts(site):
    site.describe(RECIPE)
    copies = [site.launch("custom", site.file, "--apply", "--json", "--data-dir", name) for name in "ab"]
    for copy in copies:
        await copy.logged("Reading 2 partitions")
    await eventually(lambda: any("Another copy leads" in copy.stderr for copy in copies), "a standby")
    await site.synced()
    for partition in (0, 1):
        await site.write(
            "task-assignments", *(assignment(f"{partition}{n}", "RUN") for n in range(5)), partition=partition
        )
    await site.log.heard("intent", 10)
    assert (await site.log.ask("kill", job="web", task="1", node="n1"))["result"] == "done"
    unknown = await site.log.ask("kill", job="web", task="9", node="n1", reason="unknown_task")
    assert unknown["result"] == "refused"
    standby, leader = sorted(copies, key=lambda copy: len(copy.stdout))
    assert standby.stdout == ""

    # A frozen copy still has its partitions, so the leader must not speak for them.
    standby.signal(signal.SIGSTOP)
    for partition in (0, 1):
        await site.write("task-assignments", assignment(f"9{partition}", "RUN"), partition=partition)
    await leader.logged("task-assignments has not been read to its end")
    standby.signal(signal.SIGCONT)
    await site.log.heard("intent", 12)

    await leader.stop(signal.SIGKILL)
    await site.log.write(command("kill", job="web", task="2", node="n1"))
    await site.printed(standby, task="2", result="done")
    await site.synced()
    assert [json.loads(record.value)["taskId"] for record in await site.commands(2)] == [1, 2]
    assert len({(each["task"], each["seq"]) for each in site.log.find("intent")}) == 12


async def test_no_offset_is_committed_for_events_that_the_journal_refused(site):
    async def limit(size):
        journal = ConfigResource(
            ConfigResourceType.TOPIC, site.connection.topics.events, {"max.message.bytes": size}
        )
        async with site.connection.admin() as admin:
            await admin.alter_configs([journal])

    site.describe(RECIPE)
    await limit("1")
    await site.write("task-status", status(1))
    bridge = site.launch("custom", site.file)
    await bridge.logged("cannot write to Kafka")
    assert not await site.committed("task-status") and not site.log.find("sync")

    await limit("1000000")
    await site.log.heard("sync")
    await site.log.heard("status", task="1")
    assert site.log.find("job", job="web")[0]["policy"]["unknown"] == "report"
    assert await site.committed("task-status") == 1
