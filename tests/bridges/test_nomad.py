from tests.bridges.replays import SECRET, START

SECOND = 10**9


def job(stop=False, kill_timeout=5, poststop=False, count=1, **more):
    tasks = [
        {"Name": "main", "KillTimeout": kill_timeout * SECOND, "Env": {"TOKEN": SECRET}, "Lifecycle": None}
    ]
    tasks += [{"Name": "tidy", "Lifecycle": {"Hook": "poststop"}}] if poststop else []
    groups = [{"Name": "g", "Count": count, "ShutdownDelay": None, "Tasks": tasks}]
    return "Job", {
        "ID": "web",
        "Namespace": "default",
        "Stop": stop,
        "ModifyIndex": 1,
        "TaskGroups": groups,
    } | more


def node(status="ready", name="one", **more):
    return "Node", {
        "ID": f"{name}-id",
        "Name": name,
        "Status": status,
        "Drain": False,
        "SecretID": SECRET,
    } | more


def allocation(name, desired, client, second, on="one", **more):
    fields = {"ID": name, "Namespace": "default", "JobID": "web", "TaskGroup": "g", "NodeID": f"{on}-id"}
    fields |= {"NodeName": on, "DesiredStatus": desired, "ClientStatus": client}
    return "Allocation", fields | {"ModifyTime": (START + second) * SECOND, "SignedIdentities": SECRET} | more


def evaluation(status="blocked"):
    return "Evaluation", {"ID": "e1", "JobID": "web", "TriggeredBy": "queued-allocs", "Status": status}


def frame(index, topic, fields, kind="Updated", **payload):
    event = {"Topic": topic, "Type": kind, "Index": index, "Payload": {topic: fields} | payload}
    return {"Index": index, "Events": [event]}


def stream(*records):
    return [{}, *(frame(index, *record) for index, record in enumerate(records, 1))]


RUNNING = node(), job(), allocation("old", "run", "pending", 0), allocation("old", "run", "running", 1)
UPDATING = (
    allocation("new", "run", "pending", 10, PreviousAllocation="old"),
    allocation("old", "stop", "running", 10),
)


def test_an_update_that_goes_through_calls_for_nothing(replay):
    ended = allocation("old", "stop", "complete", 70), allocation("new", "run", "running", 71)
    result = replay("nomad", stream(*RUNNING, *UPDATING, *ended))
    assert result.outputs == []
    assert [e.state for e in result.events if e.type == "status" and e.task == "old"] == [
        "pending",
        "running",
        "killed",
    ]


def test_no_job_has_a_count_and_none_is_reaped(replay):
    result = replay("nomad", stream(*RUNNING, allocation("old", "run", "failed", 5)), run_on=30 * 86400)
    assert result.commands == []
    definition = next(event for event in result.events if event.type == "job")
    assert (definition.count, definition.policy.job_retention, definition.policy.patience) == (None, 0, 120)
    assert not [
        event for event in replay("nomad", stream(*RUNNING), run_on=0).events if event.type == "policy"
    ]


def test_a_stopped_allocation_that_blocks_its_successor_is_killed(replay):
    result = replay("nomad", stream(*RUNNING, *UPDATING))
    assert result.commands == [("kill", "not_wanted", "old")]
    assert result.seconds_until("kill") == 10 + 5 + 120
    assert replay("nomad", stream(*RUNNING, *UPDATING), run_on=0).outputs == []


def test_a_long_kill_timeout_is_no_fault_even_if_the_next_version_shortens_it(replay):
    result = replay("nomad", stream(*RUNNING, job(kill_timeout=1800), job(kill_timeout=1), *UPDATING))
    assert result.seconds_until("kill") == 10 + 1800 + 120


def test_a_poststop_task_may_run_on(replay):
    states = {"main": {"State": "dead", "Events": None}, "tidy": {"State": "running"}}
    tidying = allocation("old", "stop", "running", 5, TaskStates=states)
    assert replay("nomad", stream(*RUNNING, job(poststop=True), tidying)).commands == []
    assert replay("nomad", stream(*RUNNING, tidying)).commands == [("kill", "not_wanted", "old")]


def test_a_late_running_over_complete_is_a_zombie_and_its_successor_is_released(replay):
    late = allocation("old", "stop", "complete", 11), allocation("old", "stop", "running", 12)
    result = replay("nomad", stream(*RUNNING, *UPDATING, *late))
    assert result.commands == [("kill", "zombie", "old"), ("release", "predecessor_ended", "new")]


def test_a_slow_start_is_for_nomad_to_judge(replay):
    ended = allocation("old", "stop", "complete", 11)
    assert replay("nomad", stream(*RUNNING, *UPDATING, ended)).commands == []


def test_stopping_what_has_completed_is_no_second_outcome(replay):
    ended = allocation("old", "run", "complete", 5), allocation("old", "stop", "complete", 500)
    assert replay("nomad", stream(*RUNNING, *ended)).outputs == []


def test_lost_is_not_final(replay):
    lost = (
        node("down"),
        allocation("old", "stop", "lost", 20),
        node(),
        allocation("old", "stop", "running", 60),
    )
    result = replay("nomad", stream(*RUNNING, *lost, allocation("old", "stop", "complete", 61)))
    assert (result.commands, result.findings) == ([], ["node_down"])
    assert replay("nomad", stream(*RUNNING, *lost)).commands == [("kill", "not_wanted", "old")]


def test_work_recorded_as_running_on_a_node_that_is_gone_is_cancelled(replay):
    for gone in (frame(9, *node("down")), frame(9, *node(), kind="NodeDeregistration")):
        assert replay("nomad", [*stream(*RUNNING), gone]).commands == [("cancel", "lost", "old")]


def test_a_problem_is_a_finding_once_it_has_outlasted_the_patience(replay):
    stuck = *RUNNING, allocation("old", "stop", "running", 10), node("down", StatusUpdatedAt=START + 20)
    result = replay("nomad", stream(*stuck), run_on=3 * 3600)
    assert (result.commands, result.findings) == ([], ["node_down", "stopped_but_running"])
    assert result.outputs[-1].time.timestamp() == START + 20 + 120
    for second, notices in ((100, []), (500, [False, True])):
        result = replay("nomad", stream(*stuck, allocation("old", "stop", "lost", second)))
        assert [bool(event.cleared) for event in result.events if event.type == "notice"] == notices


def test_a_disconnected_allocation_is_left_to_its_job(replay):
    away = node("disconnected"), allocation("old", "run", "unknown", 20), node("down")
    assert replay("nomad", stream(*RUNNING, *away)).commands == []
    back = node(), allocation("old", "run", "running", 900)
    result = replay("nomad", stream(*RUNNING, *away, *back))
    assert (result.commands, result.findings) == ([], ["node_unknown", "node_down"])


def test_a_purge_ends_allocations_that_get_no_event(replay):
    result = replay("nomad", [*stream(*RUNNING), frame(9, *job(), kind="JobDeregistered", Deleted=True)])
    assert result.outputs == []
    assert [event.state for event in result.events if event.type == "status"][-1] == "lost"


def test_a_stopped_job_whose_allocation_is_still_wanted_is_drift(replay):
    assert replay("nomad", stream(*RUNNING, job(stop=True))).commands == [("kill", "job_stopped", "old")]


def test_frames_that_a_listing_has_overtaken_change_nothing(replay):
    listed = allocation("old", "run", "running", 50, ModifyIndex=50)[1]
    overtaken = frame(40, *allocation("old", "stop", "lost", 40)), frame(45, *job(), Deleted=True)
    result = replay("nomad", [node()[1], listed, *overtaken])
    assert [event.state for event in result.events if event.type == "status"] == ["running"]


def test_listings_alone_are_one_moment(replay):
    day = 86400
    allocations = [
        allocation("old", "stop", "running", -3 * day, NextAllocation="new")[1],
        allocation("new", "run", "pending", -3 * day)[1],
    ]
    result = replay("nomad", allocations, [node(StatusUpdatedAt=START)[1]], [job()[1] | {"TaskGroups": None}])
    assert result.commands == [("kill", "not_wanted", "old")]
    assert result.seconds_until("kill") == 10 + 120
    assert any(event.type == "intent" and event.after == "old" for event in result.events)


def test_a_status_that_nomad_does_not_have_yet_is_left_alone(replay):
    result = replay("nomad", stream(*RUNNING, allocation("old", "stop", "paused", 5)))
    assert (result.commands, result.findings) == ([], ["unexpected_state"])


def test_one_bad_event_does_not_cost_the_rest_of_its_frame(replay):
    both = frame(9, "Allocation", {"ID": "broken"})
    both["Events"] += frame(9, *allocation("old", "stop", "running", 10))["Events"]
    result = replay("nomad", [*stream(*RUNNING), frame(8, "Deployment", {}), both, {"kind": "Pod"}])
    assert result.commands == [("kill", "not_wanted", "old")]
    assert ":7: JobID is missing" in result.complaints[0]
    assert ":8: this is neither a frame of Nomad's" in result.complaints[1]
