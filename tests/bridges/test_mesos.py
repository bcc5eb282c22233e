import json

import pytest

from tests.bridges.replays import SECRET, START, Replayed
from trueup.errors import TrueupError

FRAMEWORK = {"framework_id": {"value": "hdfs"}}
HEARTBEAT = {"type": "HEARTBEAT"}
RESUBSCRIBE = FRAMEWORK | {"type": "SUBSCRIBE", "subscribe": {"framework_info": {"id": {"value": "hdfs"}}}}
OFFER = {"type": "OFFERS", "offers": {"offers": [{"id": {"value": "o1"}, "agent_id": {"value": "a1"}}]}}


def ids(task, agent="a1"):
    return {"task_id": {"value": task}, "agent_id": {"value": agent}}


def launch(task):
    info = ids(task) | {"command": {"environment": {"variables": [{"name": "TOKEN", "value": SECRET}]}}}
    operation = {"type": "LAUNCH", "launch": {"task_infos": [info]}}
    return FRAMEWORK | {"type": "ACCEPT", "accept": {"operations": [operation]}}


def status(task, state, second):
    return ids(task) | {"state": f"TASK_{state}", "timestamp": START + second, "data": SECRET, "message": "é"}


def update(*about):
    return {"type": "UPDATE", "update": {"status": status(*about)}}


def reconcile(*tasks):
    return FRAMEWORK | {"type": "RECONCILE", "reconcile": {"tasks": [ids(task) for task in tasks]}}


def count(number):
    return {"type": "job", "job": "journal", "count": number}


def record_io(records):
    bodies = [json.dumps(record, ensure_ascii=False).encode() for record in records]
    return b"".join(b"%d\n%s" % (len(body), body) for body in bodies)


KNOWN = (
    reconcile("journal.1", "journal.2"),
    update("journal.1", "RUNNING", 0),
    update("journal.2", "RUNNING", 0),
)
STRAY = update("journal.9", "RUNNING", 600), update("journal.9", "RUNNING", 601), HEARTBEAT


@pytest.mark.parametrize(("wanted", "action"), [(2, "kill"), (3, "adopt")])
def test_an_unknown_task_is_adopted_if_its_job_has_room_and_killed_if_not(tmp_path, wanted, action):
    (tmp_path / "stream").write_bytes(record_io([count(2), *KNOWN, *STRAY, count(wanted)]))
    result = Replayed("mesos", [tmp_path / "stream"])
    assert result.commands == [(action, "unknown_task", "journal.9")]
    assert (result.findings, result.complaints) == (["unknown_task"], [])


def test_nothing_is_killed_until_the_framework_has_named_its_tasks(replay):
    assert replay("mesos", [reconcile(), *STRAY]).commands == []
    new = {"type": "SUBSCRIBE", "subscribe": {"framework_info": {"name": "hdfs"}}}
    assert replay("mesos", [new, *STRAY]).commands == [("kill", "unknown_task", "journal.9")]
    assert replay("mesos", [RESUBSCRIBE, *STRAY]).commands == []
    assert replay("mesos", [HEARTBEAT, RESUBSCRIBE, *KNOWN, *STRAY]).commands == [
        ("kill", "unknown_task", "journal.9")
    ]


@pytest.mark.parametrize(
    "records",
    [
        [RESUBSCRIBE, reconcile("journal.1")],
        [RESUBSCRIBE, launch("journal.1"), launch("journal.2"), KNOWN[0]],
        [RESUBSCRIBE, reconcile(), update("journal.3", "RUNNING", 0), KNOWN[0]],
        [RESUBSCRIBE, reconcile("journal.1"), KNOWN[0]],
        [HEARTBEAT, KNOWN[0]],
    ],
    ids=[
        "one task",
        "only tasks that could be probed",
        "it leaves one out",
        "not the first",
        "in mid-stream",
    ],
)
def test_a_reconcile_that_may_be_partial_is_not_the_whole_list(replay, records):
    assert replay("mesos", [*records, *STRAY]).commands == []


@pytest.mark.parametrize("sign", [OFFER, launch("journal.3"), update("journal.1", "RUNNING", 20)])
def test_an_agent_that_returns_is_up(replay, sign):
    failure = {"type": "FAILURE", "failure": {"agent_id": {"value": "a1"}}}
    result = replay("mesos", [*KNOWN, failure, sign])
    assert [event.state for event in result.events if event.type == "node"] == ["down", "up"]
    assert result.commands == []


def test_an_unreadable_call_stops_the_syncs_for_good(replay):
    damaged = launch("journal.9")
    del damaged["accept"]["operations"][0]["launch"]["task_infos"][0]["task_id"]
    result = replay("mesos", [*KNOWN, damaged, *STRAY, reconcile("journal.1"), {"type": "sync"}])
    assert result.commands == []
    assert result.complaints[0].endswith(":4: task_id is missing; no sync will follow it")


def test_a_frameworks_calls_are_the_schedulers_record(replay):
    kill = FRAMEWORK | {"type": "KILL", "kill": ids("journal.3")}
    life = [launch("journal.3"), update("journal.3", "STARTING", 1), update("journal.3", "RUNNING", 2), kill]
    result = replay("mesos", [*KNOWN, *life, update("journal.3", "FINISHED", 3)])
    wants = [event.want for event in result.events if event.type == "intent" and event.task == "journal.3"]
    assert wants == ["assigned", "running", "stopping", "finished"]
    assert [event.state for event in result.events if event.type == "status"][-1] == "killed"
    # With no patience set, trueup repeats the framework's kill at once.
    assert [(output.action, output.task) for output in result.outputs] == [("kill", "journal.3")]


@pytest.mark.parametrize("state", ["LOST", "UNREACHABLE", "UNKNOWN", "GONE_BY_OPERATOR"])
def test_a_lost_task_may_return(replay, state):
    lost = update("journal.1", state, 5)
    assert replay("mesos", [*KNOWN, lost]).commands == [("cancel", "lost", "journal.1")]
    assert replay("mesos", [*KNOWN, lost, update("journal.1", "RUNNING", 20)]).outputs == []


def test_the_operator_stream_stands_for_frameworks_whose_calls_are_not_seen(replay):
    def task(name, framework):
        return ids(name) | {"framework_id": {"value": framework}, "state": "TASK_RUNNING"}

    state = {
        "get_agents": {"agents": [{"agent_info": {"id": {"value": "a1"}, "hostname": "one"}}]},
        "get_tasks": {
            "tasks": [task("other.1", "marathon"), task("other.2", "marathon"), task("journal.9", "hdfs")]
        },
    }
    ended = {
        "framework_id": {"value": "marathon"},
        "status": status("other.2", "RUNNING", 5),
        "state": "TASK_FAILED",
    }
    records = [*KNOWN, {"type": "SUBSCRIBED", "subscribed": {"get_state": state}}]
    records.append({"type": "TASK_UPDATED", "task_updated": ended})
    assert replay("mesos", records).commands == [("kill", "unknown_task", "journal.9")]

    records.append({"type": "AGENT_REMOVED", "agent_removed": {"agent_id": {"value": "a1"}}})
    assert replay("mesos", records).commands == [
        ("cancel", "lost", name) for name in ("journal.1", "journal.2", "other.1")
    ]


def test_only_an_agents_own_failure_takes_it_down(replay):
    agent = {"agent_id": {"value": "a1"}}
    assert (
        replay("mesos", [{"type": "FAILURE", "failure": agent | {"executor_id": {"value": "e"}}}]).outputs
        == []
    )
    assert replay("mesos", [{"type": "FAILURE", "failure": agent}]).findings == ["node_down"]


def test_the_job_comes_from_a_pattern_on_the_id(replay):
    records = [*KNOWN, update("journal-7", "RUNNING", 1)]
    assert replay("mesos", records).findings == ["unattributed"]
    assert [each.job for each in replay("mesos", records, job_pattern=r"([a-z]+)").first_tries] == ["journal"]
    for pattern in ("(", "journal"):
        with pytest.raises(TrueupError, match="the job pattern"):
            replay("mesos", records, job_pattern=pattern)


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (b"99\n{", "cut off after 1 of its 99 bytes"),
        (b"2\n\x08\x01", "ask Mesos for application/json"),
        (b"x\n", "not the length"),
    ],
)
def test_damaged_framing_is_named(tmp_path, tail, cause):
    (tmp_path / "stream").write_bytes(record_io(KNOWN) + tail)
    result = Replayed("mesos", [tmp_path / "stream"])
    [complaint] = result.complaints
    assert cause in complaint
    assert len([event for event in result.events if event.type == "status"]) == 2
