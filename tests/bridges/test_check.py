"""`trueup check` on files: what it names, and what it leaves to the scheduler."""

import itertools
import json

import pytest

from tests.bridges import test_arvados as arvados
from tests.bridges import test_mesos as mesos
from tests.bridges.replays import SECRET, START, write
from tests.bridges.test_kubernetes import TAINTED, at, pod, with_containers
from tests.bridges.test_kubernetes import node as kubernetes_node
from tests.bridges.test_nomad import RUNNING, SECOND, allocation, evaluation, job, node, stream
from trueup.bridges.registry import bridge_for_files
from trueup.bridges.runtime import checking
from trueup.bridges.runtime.checking import check_files

DAY = 86400
READY = kubernetes_node(1, 0)


@pytest.fixture
def check(tmp_path):
    """Takes a system and its records, and judges them so many seconds after the start."""

    def run(system, *records, after=400 * DAY):
        path = write(tmp_path / "records", [each[1] if isinstance(each, tuple) else each for each in records])
        report = check_files(bridge_for_files(system), [path], 120, (START + after) * 1000, pytest.fail)
        assert SECRET not in repr(report)
        return report

    return run


def kinds(report):
    return [problem.kind for problem in report.problems]


def held(record):
    record["metadata"]["finalizers"] = ["example.com/volume"]
    return record


def test_each_pod_is_judged_by_its_own_times(check):
    records = READY, pod(2, 0, uid="old", grace=30), pod(3, 1000, uid="new", grace=30), pod(4, 0, uid="fine")
    assert check("kubernetes", *records, after=30 + 119).result == "healthy"
    [problem] = (report := check("kubernetes", *records, after=1100)).problems
    assert (problem.kind, problem.task, problem.node) == ("not_wanted", "web-0/old", "one")
    assert problem.since == (START + 30) * 1000
    assert "kubectl delete pod -n shop web-0 --force" in problem.fix
    assert report.summary == ({"pod": 3, "node": 1}, ["1 change that may still be in progress"])
    assert kinds(check("kubernetes", *records)) == ["not_wanted"] * 2


def test_slow_starts_and_idle_nodes_that_are_away_are_no_drift(check):
    away = kubernetes_node(9, 0, "Unknown", name="two")
    report = check("kubernetes", READY, away, pod(2, 0, "Pending"), pod(3, 0, "Pending", "b", node=None))
    assert (report.result, report.summary.unchecked) == ("healthy", [])
    assert check("nomad", node("down")).result == "healthy"


def test_a_node_that_is_away_is_one_line_and_one_that_is_gone_is_a_line_for_each_pod(check):
    pods = pod(2, 0), pod(3, 0, uid="b")
    away = kubernetes_node(9, 50, "Unknown")
    away["status"]["conditions"][0]["lastTransitionTime"] = at(50)
    assert kinds(check("kubernetes", away, *pods, after=160)) == []
    assert kinds(check("kubernetes", away, *pods, after=180)) == ["node_unknown"]
    gone = kubernetes_node(9, DAY, "Unknown", **TAINTED)
    assert kinds(check("kubernetes", gone, *pods, after=DAY + 100)) == []
    assert kinds(check("kubernetes", gone, *pods, after=DAY + 160)) == ["lost", "lost"]


@pytest.mark.parametrize(
    ("phase", "ended_at", "outcome"),
    [
        ("Succeeded", 5, "it ended Succeeded"),
        ("Failed", 5, "it ended Failed"),
        ("Failed", 12, "it ended Failed as it was being deleted"),
        ("Running", 0, "its phase is still Running"),
    ],
)
def test_a_pod_that_a_finalizer_holds_is_named_once_with_its_outcome(check, phase, ended_at, outcome):
    exit_code = {"Succeeded": 0, "Failed": 1}.get(phase)
    record = with_containers(held(pod(2, 10, phase, grace=0)), ended_at=ended_at, main=exit_code)
    [problem] = check("kubernetes", READY, record).problems
    assert problem.kind == "finalizer_held"
    assert problem.why.endswith(f"example.com/volume; {outcome}")
    assert kinds(check("kubernetes", READY, record, after=100)) == []


def test_a_pod_that_waits_for_its_kubelet_is_not_blamed_on_its_finalizer(check):
    assert kinds(check("kubernetes", READY, held(pod(2, 10, grace=30)))) == ["not_wanted"]


@pytest.mark.parametrize(
    ("policy", "containers", "half_dead"),
    [
        ("Never", {"app": 1, "logs": None}, True),
        ("Never", {"istio-proxy": None, "app": 1}, True),
        ("Never", {"app": None, "logs": 1}, False),
        ("Never", {"step-1": 0, "step-2": None}, False),
        ("OnFailure", {"app": 1, "logs": None}, False),
    ],
)
def test_a_pod_is_half_dead_when_its_main_container_has_failed_for_good(check, policy, containers, half_dead):
    assert (
        kinds(check("kubernetes", READY, with_containers(pod(2, 0), policy, **containers)))
        == ["half_dead"] * half_dead
    )


def service(count, **more):
    return job(count=count, **{"Type": "service", "SubmitTime": START * SECOND} | more)


def live(name, index=0, on="one", **more):
    return allocation(name, "run", "running", 1, on, Name=f"web.g[{index}]", **more)


def failed(**more):
    return allocation("dead", "run", "failed", 1, Name="web.g[1]", **more)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([service(2), live("a"), live("b", 1)], []),
        ([service(1), live("a"), live("b", 1)], ["over_count"]),
        ([service(2), live("a"), live("b", on="two")], ["duplicate_name"]),
        ([service(1), live("a"), live("b", DeploymentStatus={"Canary": True})], []),
        ([service(1, Type="system"), live("a"), live("b", on="two")], []),
        ([service(1, Type="system"), live("a"), live("b")], ["duplicate_name"]),
        ([live("a"), live("b", on="two")], []),
        ([service(2), live("a"), failed()], ["under_count"]),
        ([service(2), live("a"), failed(FollowupEvalID="e1")], []),
        ([service(2), live("a"), evaluation("blocked")], []),
        ([service(2), live("a"), evaluation("complete")], ["under_count"]),
        ([service(2, JobSummary={"Summary": {"g": {"Queued": 1}}}), live("a")], []),
        ([service(2), live("a"), allocation("b", "run", "pending", 1)], []),
        ([service(2), live("a"), allocation("b", "run", "unknown", 1)], []),
        ([service(2, Type="batch"), live("a")], []),
        ([service(2), live("a", Job=job()[1])], []),
        ([service(2)], []),
    ],
)
def test_nomads_counts(check, records, expected):
    assert kinds(check("nomad", node(), node(name="two"), *records)) == expected
    assert kinds(check("nomad", node(), node(name="two"), *records, after=100)) == []


def test_a_stopped_allocation_that_still_runs(check):
    stopped = allocation("old", "stop", "running", 10)
    assert kinds(check("nomad", node("down"), stopped)) == ["stopped_but_running"]
    assert kinds(check("nomad", node("down", StatusUpdatedAt=START + DAY), stopped, after=DAY + 60)) == []
    for after, expected in ((10 + 3600 + 110, []), (10 + 3600 + 130, ["not_wanted"])):
        assert kinds(check("nomad", node(), job(kill_timeout=3600), stopped, after=after)) == expected


def test_judging_by_samples_changes_no_report(check, monkeypatch):
    records = [node(), node("down", "two"), node("disconnected", "three")]
    records += [job(ID="web"), job(ID="off", stop=True), job(ID="slow", kill_timeout=DAY)]
    statuses = "pending", "running", "complete", "lost", "unknown"
    cases = itertools.product(
        ("web", "off", "slow"), ("run", "stop"), statuses, ("one", "two", "three", "x"), (0, 990)
    )
    records += [
        allocation(f"a{number}", desired, client, second, on, JobID=name)
        for number, (name, desired, client, on, second) in enumerate(cases)
    ]
    records += [allocation("next", "run", "pending", 0, PreviousAllocation="a8")]
    sampled = check("nomad", *records, after=1000)
    monkeypatch.setattr(checking, "without_sound_tasks", lambda timeline, _: timeline)
    assert sampled == check("nomad", *records, after=1000)
    assert {"not_wanted", "job_stopped", "lost", "node_unknown"} <= set(kinds(sampled))


def test_drift_that_a_stream_shows_to_have_passed_is_not_reported(check):
    away = node("down"), allocation("old", "stop", "running", 10)
    assert (
        check("nomad", *stream(*RUNNING, *away, node(), allocation("old", "stop", "complete", DAY))).problems
        == []
    )
    assert kinds(check("mesos", *mesos.KNOWN, *mesos.STRAY)) == ["unknown_task"]
    assert kinds(check("mesos", *mesos.KNOWN, *mesos.STRAY, after=700)) == []
    assert kinds(check("mesos", *mesos.KNOWN, *mesos.STRAY, mesos.update("journal.9", "KILLED", DAY))) == []


def test_a_finding_of_any_other_kind_is_a_problem(check):
    [problem] = check("nomad", node(), allocation("old", "stop", "paused", 5)).problems
    assert (problem.kind, problem.task) == ("unexpected_state", "old")


def test_what_could_not_be_checked_is_said(check):
    assert check("kubernetes", pod(2, 0)).summary.unchecked == [
        "the node of 1 pod, which was not among what was read"
    ]
    assert check("kubernetes", {"kind": "Deployment", "metadata": {}}).result == "unknown"
    assert check("kubernetes", {"kind": "List", "items": []}).result == "healthy"
    blind = check("arvados", arvados.listing(0, arvados.container("a", "Running")), arvados.processes(60))
    assert (blind.problems, "has always been empty" in blind.summary.unchecked[0]) == ([], True)


async def test_the_command(trueup):
    stuck, when = json.dumps(pod(2, 0, grace=30)), ("--at", at(3630))
    healthy, drifted, as_json, unreadable, empty = processes = [
        trueup.start("check", "kubernetes", *arguments, stdin=text)
        for arguments, text in [
            (when, json.dumps(pod(2, 0))),
            (when, stuck.replace("web-0", "web\\u001b; rm")),
            ((*when, "--json", "-"), stuck),
            (when, json.dumps(READY) + '\n{"kind": "Pod"}'),
            (["-"], ""),
        ]
    ]
    assert [await process.wait() for process in processes] == [0, 1, 1, 2, 2]
    assert healthy.stdout.startswith("healthy: read 1 pod, no nodes\ncould not check the node of 1 pod")
    problem, total, _ = drifted.stdout.splitlines()
    assert problem.startswith(
        "not_wanted  shop/StatefulSet/web web\\x1b; rm/a on one  since 2027-01-15 08:00:30Z (1h): "
    )
    assert "kubectl delete pod -n shop 'web\\x1b; rm'" in problem
    assert total == "1 problem: read 1 pod, no nodes"
    report = json.loads(as_json.stdout)
    assert (report["result"], report["problems"][0]["since"]) == ("drift", at(30))
    assert unreadable.stdout.startswith("could not tell")
    assert empty.stderr == "trueup: the input is empty\n"
