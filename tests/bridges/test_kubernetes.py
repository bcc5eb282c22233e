import itertools
from datetime import UTC, datetime

import pytest

from tests.bridges.replays import SECRET, START
from trueup.bridges.kubernetes.records import OUT_OF_SERVICE


def at(second):
    return datetime.fromtimestamp(START + second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def metadata(name, version, second, **more):
    return {"name": name, "resourceVersion": str(version), "managedFields": [{"time": at(second)}]} | more


def pod(version, second, phase="Running", uid="a", node="one", grace=None, deleted_at=None):
    about = metadata("web-0", version, second, uid=uid, namespace="shop", annotations={"token": SECRET})
    about["ownerReferences"] = [{"kind": "StatefulSet", "name": "web", "controller": True}]
    if grace is not None:
        ends = (second if deleted_at is None else deleted_at) + grace
        about |= {"deletionTimestamp": at(ends), "deletionGracePeriodSeconds": grace}
    spec = {"nodeName": node, "containers": [{"env": [{"name": "TOKEN", "value": SECRET}]}]}
    return {"kind": "Pod", "metadata": about, "spec": spec, "status": {"phase": phase}}


def with_containers(record, policy="Never", ended_at=5, **exit_codes):
    """A container with no exit code is running."""
    states = {
        name: {"running": {}}
        if code is None
        else {"terminated": {"exitCode": code, "finishedAt": at(ended_at)}}
        for name, code in exit_codes.items()
    }
    record["spec"] |= {"restartPolicy": policy, "containers": [{"name": name} for name in states]}
    record["status"]["containerStatuses"] = [{"name": name, "state": state} for name, state in states.items()]
    return record


def node(version, second, ready="True", name="one", **spec):
    status = {"conditions": [{"type": "Ready", "status": ready}]}
    return {"kind": "Node", "metadata": metadata(name, version, second), "spec": spec, "status": status}


def watch(first, *later, deleted=False):
    events = [{"type": "ADDED", "object": first}, *({"type": "MODIFIED", "object": each} for each in later)]
    return [*events, {"type": "DELETED", "object": [first, *later][-1]}] if deleted else events


NODES = watch(node(1, 0))
STARTED = pod(2, 0, "Pending", node=None), pod(3, 0, "Pending"), pod(4, 1)


def test_a_pod_that_starts_and_stops_calls_for_nothing(replay):
    stopped = pod(5, 10, grace=30), pod(6, 12, "Failed", grace=30, deleted_at=10)
    result = replay("kubernetes", NODES, watch(*STARTED, *stopped, deleted=True))
    assert result.outputs == []
    assert [e.want for e in result.events if e.type == "intent"] == [
        "queued",
        "assigned",
        "running",
        "stopping",
        "finished",
    ]
    assert [e.state for e in result.events if e.type == "status"] == ["pending", "running", "killed"]
    assert [(e.job, e.count, e.deleted) for e in result.events if e.type == "job"] == [
        ("shop/StatefulSet/web", None, deleted) for deleted in (False, True)
    ]


@pytest.mark.parametrize("grace", [30, 3000])
def test_a_pod_is_killed_only_after_its_own_grace_period_and_the_patience(replay, grace):
    result = replay("kubernetes", NODES, watch(*STARTED, pod(5, 10, grace=grace)))
    assert result.commands == [("kill", "not_wanted", "web-0/a")]
    assert result.seconds_until("kill") == 10 + grace + 120


def test_a_grace_period_that_is_cut_short_ends_early(replay):
    result = replay("kubernetes", NODES, watch(*STARTED, pod(5, 10, grace=86400), pod(6, 20, grace=5)))
    assert result.seconds_until("kill") == 20 + 5 + 120


def test_a_pod_that_finalizers_hold_after_it_ended_is_drift(replay):
    held = pod(5, 10, grace=30), pod(6, 12, "Failed", grace=0)
    assert replay("kubernetes", NODES, watch(*STARTED, *held)).commands == [("finalize", "exited", "web-0/a")]


def test_a_name_that_is_used_again_is_another_task(replay):
    first = watch(*STARTED, pod(5, 10, grace=0), deleted=True)
    result = replay("kubernetes", NODES, [*first, *watch(pod(7, 11, uid="b"))])
    assert result.outputs == []
    assert {event.task for event in result.events if event.type == "intent"} == {"web-0/a", "web-0/b"}


def test_a_pod_that_stays_pending_is_never_killed(replay):
    assert replay("kubernetes", NODES, watch(*STARTED[:2]), run_on=86400).commands == []


def test_a_node_out_of_reach_is_not_taken_to_be_off(replay):
    result = replay("kubernetes", watch(node(1, 0), node(9, 50, "Unknown")), watch(*STARTED))
    assert (result.commands, result.findings) == ([], ["node_unknown"])


TAINTED = {"taints": [{"key": OUT_OF_SERVICE, "effect": "NoExecute"}]}


@pytest.mark.parametrize(
    ("nodes", "gone"),
    [
        (watch(node(1, 0), node(9, 50), deleted=True), True),
        (watch(node(1, 0), node(9, 50, "Unknown", **TAINTED)), True),
        (watch(node(1, 0), node(9, 50, "True", **TAINTED)), False),
        ([{"kind": "List", "items": [node(9, 50, name="other")]}], False),
        (watch(node(9, 50, name="other")), False),
        ([], False),
    ],
)
def test_a_pod_recorded_as_running_on_a_node_that_is_gone_is_cancelled(replay, nodes, gone):
    assert replay("kubernetes", nodes, watch(*STARTED)).commands == [("cancel", "lost", "web-0/a")] * gone


@pytest.mark.parametrize(
    ("owner", "toleration", "stays"),
    [
        ("DaemonSet", {}, True),
        ("Node", {}, True),
        ("StatefulSet", {"operator": "Exists"}, True),
        ("StatefulSet", {"key": OUT_OF_SERVICE, "effect": "NoExecute"}, True),
        ("StatefulSet", {"key": OUT_OF_SERVICE, "value": "another"}, False),
        ("StatefulSet", {"operator": "Exists", "effect": "NoSchedule"}, False),
        ("StatefulSet", {"key": "node.kubernetes.io/unreachable", "operator": "Exists"}, False),
    ],
)
def test_what_kubernetes_leaves_on_a_node_that_is_out_of_service_is_left(replay, owner, toleration, stays):
    running, terminating = pod(4, 1), pod(20, 60, grace=30)
    for each in (running, terminating):
        each["metadata"]["ownerReferences"][0]["kind"] = owner
        each["spec"]["tolerations"] = [toleration] if toleration else []
    off = watch(node(1, 0), node(9, 50, "Unknown", **TAINTED))
    assert replay("kubernetes", off, watch(running)).commands == [("cancel", "lost", "web-0/a")] * (not stays)
    assert ("finalize", "lost", "web-0/a") in replay("kubernetes", off, watch(running, terminating)).commands
    back = replay("kubernetes", [*off, {"type": "MODIFIED", "object": node(10, 55)}], watch(running))
    assert (back.commands, [e.state for e in back.events if e.type == "status"][-1]) == ([], "running")


def test_a_record_that_outlives_its_node_is_not_the_nodes_word(replay):
    nodes = watch(node(1, 0), node(5, 50, "Unknown", **TAINTED), node(9, 1000))
    result = replay("kubernetes", nodes, watch(pod(6, 500, "Pending")))
    assert result.findings == ["node_down"]
    assert [event.state for event in result.events if event.type == "status"] == ["lost", "pending"]


def test_files_may_come_in_any_order(replay):
    nodes = watch(node(1, 0), node(6, 50, "Unknown"), node(9, 400))
    pods = watch(*STARTED, pod(7, 60, grace=30), pod(10, 401, "Failed", grace=0), deleted=True)
    leases = watch({"kind": "Lease", "metadata": {"resourceVersion": "8"}, "spec": {"renewTime": at(300)}})
    leases.append({"type": "BOOKMARK", "object": {"kind": "Lease", "metadata": {"resourceVersion": "11"}}})
    first, *others = (replay("kubernetes", *files) for files in itertools.permutations((nodes, pods, leases)))
    assert first.seconds_until("kill") == 60 + 30 + 120
    assert all(other.outputs == first.outputs and not other.complaints for other in others)


def test_lists_from_kubectl_and_from_the_api_are_one_moment(replay):
    stuck, ready = pod(5, -86400, grace=30), node(9, 0)
    kubectl = [{"kind": "List", "items": [stuck, ready], "metadata": {"resourceVersion": ""}}]
    raw = [
        [{"kind": f"{each['kind']}List", "items": [{k: v for k, v in each.items() if k != "kind"}]}]
        for each in (stuck, ready)
    ]
    for files in ([kubectl], raw):
        result = replay("kubernetes", *files)
        assert result.commands == [("kill", "not_wanted", "web-0/a")]
        assert result.seconds_until("kill") == 120


def test_an_expired_watch_and_a_bad_item_are_reported(replay):
    expired = {
        "type": "ERROR",
        "object": {"kind": "Status", "code": 410, "message": "too old resource version"},
    }
    nameless = {"kind": "Pod", "metadata": {}}
    result = replay("kubernetes", [{"kind": "List", "items": [nameless, 7, pod(2, 0)]}, expired])
    assert [complaint.split(":", 1)[1] for complaint in result.complaints] == [
        "1: metadata.name is missing",
        "1: an item is not a JSON object",
        "2: the API server ended with an error: too old resource version",
    ]
    assert [event.task for event in result.events if event.type == "intent"] == ["web-0/a"]
