import json

from aiokafka.admin import NewTopic

from tests.bridges.helios_records import OLD, WEB, group, hosts, job, status
from tests.bridges.replays import SECRET
from tests.support.commands import open_log
from tests.support.processes import flags
from tests.support.waiting import eventually
from trueup.client.client import client_for
from trueup.messages import Node

DAY = 86400


def test_the_job_of_an_empty_group_is_kept_and_placed_when_a_first_host_arrives(replay):
    records = [{WEB: job(WEB), OLD: job(OLD)}, group(0), hosts(8 * DAY)]
    assert replay("helios", records).commands == [("place", "group", "one"), ("reap", "unused", OLD)]
    assert replay("helios", [group(0), hosts(60, site="lab")]).commands == []
    assert replay("helios", [group(0), hosts(60, state="DOWN")]).commands == []
    assert replay("helios", [group(0), hosts(60), hosts(90, running=[WEB])]).commands == []


def test_a_rollout_is_never_overtaken(replay):
    settled = [group(0, OLD), hosts(1, running=[OLD]), group(10, event="Started")]
    step, failed = group(20, event="TaskResult"), group(30, success=0)
    for later in ([], [step], [step, failed], [failed, step]):
        assert replay("helios", [*settled, *later]).commands == []
    assert replay("helios", [*settled, group(30)]).commands == [("place", "group", "one")]
    # With nothing to do, both events have one timestamp, and may be read in either order.
    assert replay("helios", [group(0), group(0, event="Started"), hosts(1)]).commands == [
        ("place", "group", "one")
    ]


def test_after_an_unreadable_record_no_job_is_reaped(replay):
    result = replay("helios", [{WEB: job(WEB)}, group(0) | {"deploymentGroup": {}}, hosts(0)], run_on=8 * DAY)
    assert (result.commands, len(result.complaints)) == ([], 1)


def test_restarts_stops_and_a_second_deployment_call_for_nothing(replay):
    steps = [("START", "PULLING_IMAGE"), ("START", "RUNNING"), ("START", "EXITED"), ("START", "STARTING")]
    steps += [("START", "RUNNING"), ("STOP", "STOPPING"), ("STOP", "STOPPED"), ("START", "RUNNING")]
    steps += [("UNDEPLOY", "STOPPING"), ("UNDEPLOY", "STOPPED"), ("START", "CREATING"), ("START", "RUNNING")]
    result = replay("helios", [status(20 * number, *step) for number, step in enumerate(steps)])
    assert result.outputs == []
    assert [event.attempt for event in result.events if event.type == "intent"][-3:] == [0, 1, 1]


def test_a_container_that_outlives_its_deployment_is_killed(replay):
    running = status(0, "START", "RUNNING")
    assert replay("helios", [running, status(5, "UNDEPLOY", "STOPPING")]).commands == [
        ("kill", "not_wanted", "one")
    ]


def test_timestamps_order_what_the_topics_do_not(replay):
    records = [status(9, "START", "RUNNING"), status(5, "STOP", "STOPPING"), group(9), group(5, OLD)]
    result = replay("helios", records)
    assert result.commands == []
    assert [(e.job, e.selector) for e in result.events if e.type == "group"] == [
        (WEB, ["role=web", "site notin (lab,test)"])
    ]


async def test_the_bridge_reads_the_topics_history_and_then_follows(connection, trueup):
    statuses, groups = (f"{connection.prefix}-{name}" for name in ("statuses", "groups"))
    arguments = "bridge", "helios", *flags(connection), "--status-topic", statuses, "--group-topic", groups
    async with open_log(connection) as log:
        missing = await trueup.run(*arguments)
        assert (missing.returncode, missing.stderr) == (
            2,
            f"trueup: there is no topic {statuses} at {connection.brokers}\n",
        )

        async with connection.admin() as admin:
            await admin.create_topics([NewTopic(topic, 2, 1) for topic in (statuses, groups)])

        async def helios_says(topic, record, partition=0):
            await log.producer.send_and_wait(topic, json.dumps(record).encode(), partition=partition)

        await helios_says(groups, group(0))
        await helios_says(statuses, status(3, "START", "RUNNING", OLD))
        await helios_says(statuses, status(1, "START", "CREATING", OLD), partition=1)
        bridge = trueup.start(*arguments, "--patience", 0)
        worker = trueup.start("run", *flags(connection), "--session-timeout", 3)
        await log.heard("sync")
        assert [event["want"] for event in log.find("intent")] == ["running"]

        await worker.logged("Ready:")
        async with client_for(connection) as client:
            await client.publish(Node(node="two", state="up", labels={"role": "web", "site": "east"}))
        await eventually(lambda: f"would: PUT /hosts/two/jobs/{WEB}" in bridge.stdout, "the placement")

        await log.producer.send_and_wait(statuses, b"\x00 not JSON")
        await helios_says(statuses, status(9, "START", "RUNNING", host="two"))
        await log.heard("status", job=WEB, node="two", state="running")
        await bridge.logged("Skipped a record")
        assert log.find("job", job=OLD)[-1]["policy"]["job_retention"] == 0
        assert SECRET not in str(log.events)

    check = await trueup.run("check", "helios", "--helios-brokers", connection.brokers, *arguments[-4:])
    assert check.stdout.startswith("could not tell: read 2 jobs, 1 group, 2 tasks, no hosts")
