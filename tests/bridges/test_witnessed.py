"""The Nomad and Kubernetes bridges' records, against what a witness sees."""

import pytest

from tests.bridges import test_kubernetes as k8s
from tests.bridges import test_nomad as nomad
from tests.bridges.replays import START
from trueup.bridges.kubernetes.translation import KubernetesTranslation
from trueup.bridges.nomad.translation import NomadTranslation
from trueup.bridges.runtime.witnessing import against_records
from trueup.core import Pipeline
from trueup.messages import Copy, SeenTask, WitnessHeartbeat, WitnessInventory

HOUR_ON = (START + 3600) * 1000
RUNS, DEAD = {"State": "running"}, {"State": "dead"}


def viewed(kind, records, namespaces=()):
    view = kind(1, 120, namespaces)
    view.advance(START * 1000)
    for record in records:
        for update in view.read(record):
            update.apply()
    return view


def seen(task, *copies, **more):
    return SeenTask(task=task, copies=list(copies or [Copy(id="c")]), **more)


def look_at(view, *tasks):
    node = "one/one-id" if view.witnessed_as == "nomad" else "one"
    return WitnessInventory(node=node, system=view.witnessed_as, obeys=True, tasks=list(tasks))


def outcome(view, *tasks, listed=True):
    """What an hour brings, with the bridge's own inventories going on. One look at what is `listed` must agree."""
    look, pipeline, outputs = look_at(view, *tasks), Pipeline(), []
    at_once = against_records(view, look, HOUR_ON, 120)
    for event in (*view.take_events(), look):
        outputs += pipeline.feed(event, START * 1000)
    for time in range(START * 1000, HOUR_ON, 20_000):
        view.advance(time)
        for event in (*view.take_events(), view.sync(), WitnessHeartbeat(node=look.node)):
            outputs += pipeline.feed(event, time)
    named = sorted(each.kind for each in outputs if each.type == "finding" and each.since)
    assert not listed or sorted(each.kind for each in at_once.problems) == named
    commands = [
        each for each in outputs if each.type == "command" and each.try_ == 1 and each.action != "probe"
    ]
    return named, [(each.action, each.reason, each.job, *(each.copies or ())) for each in commands]


def allocations(*records, namespaces=()):
    return viewed(NomadTranslation, nomad.stream(*nomad.RUNNING, *records), namespaces)


def purged(*records, **job):
    frames = nomad.stream(*nomad.RUNNING, *records)
    return viewed(NomadTranslation, [*frames, nomad.frame(99, *nomad.job(**job), Deleted=True)])


def test_an_allocation_that_is_seen_after_complete_gets_one_kill_which_never_begins_again():
    view = allocations(nomad.allocation("old", "stop", "complete", 5))
    assert outcome(view, seen("old")) == (["orphan"], [("kill", "zombie", "default/web", "c")])


def test_a_purged_allocation_is_killed_whether_or_not_its_record_was_ever_seen():
    assert outcome(purged(), seen("old")) == (["orphan"], [("kill", "not_wanted", "default/web", "c")])
    stray = seen("stray", job="default/gone", namespace="default")
    assert outcome(allocations(), seen("old"), stray)[1] == [("kill", "unknown_task", "default/gone", "c")]


def test_another_namespace_is_left_alone():
    other = seen("other", job="team/db", namespace="team")
    assert outcome(allocations(namespaces=["default"]), seen("old"), other) == ([], [])


@pytest.mark.parametrize(
    "view",
    [
        lambda: allocations(
            nomad.job(poststop=True),
            nomad.allocation("old", "stop", "running", 5, TaskStates={"main": DEAD, "tidy": RUNS}),
        ),
        lambda: allocations(
            nomad.allocation("old", "run", "failed", 5, TaskStates={"main": DEAD, "tidy": RUNS})
        ),
        lambda: allocations(nomad.allocation("old", "run", "pending", 5, TaskStates={"tidy": RUNS})),
        lambda: allocations(nomad.allocation("old", "run", "unknown", 5)),
    ],
    ids=["poststop", "poststop after a failure", "prestart", "disconnected"],
)
def test_what_nomad_means_to_run_is_no_drift(view):
    assert outcome(view(), seen("old", Copy(id="c", part="tidy"))) == ([], [])


def test_a_poststop_task_may_outlive_a_purge():
    assert outcome(purged(poststop=True), seen("old", Copy(id="c", part="tidy")), listed=False) == ([], [])


@pytest.mark.parametrize(("state", "named"), [("running", ["ghost"]), ("pending", [])])
def test_an_allocation_is_a_ghost_unless_its_task_waits_to_restart(state, named):
    view = allocations(nomad.allocation("old", "run", "running", 5, TaskStates={"main": {"State": state}}))
    assert outcome(view)[0] == named


def pod(*containers, mirror_of=None, waiting=False):
    record = k8s.with_containers(k8s.pod(4, 1), "Always", **dict.fromkeys(containers))
    for status in record["status"]["containerStatuses"]:
        status["containerID"] = f"containerd://{status['name']}"
    if waiting:
        record["status"]["containerStatuses"][-1]["state"] = {"waiting": {}}
    if mirror_of:
        record["metadata"]["annotations"]["kubernetes.io/config.mirror"] = mirror_of
    return record


def pods(record, deleted=False):
    return viewed(KubernetesTranslation, [*k8s.NODES, *k8s.watch(record, deleted=deleted)])


SANDBOX = Copy(id="pause", helper=True)
OLD, NEW = Copy(id="old", started=START - 100), Copy(id="new", started=START)


def test_a_deleted_pod_is_killed_under_its_owners_name_and_an_unknown_one_under_its_namespace():
    kill = ("kill", "not_wanted", "shop/StatefulSet/web", "pause", "new")
    assert outcome(pods(pod("new"), deleted=True), seen("a", SANDBOX, NEW)) == (["orphan"], [kill])
    stray = seen("b", namespace="shop", name="db-0")
    assert outcome(pods(pod("new")), seen("a", NEW), stray)[1] == [("kill", "unknown_task", "shop/?", "c")]


def test_the_container_that_the_status_does_not_name_is_the_extra_one():
    extra = ["duplicate"], [("kill", "surplus", "shop/StatefulSet/web", "old")]
    assert outcome(pods(pod("new")), seen("a", SANDBOX, OLD, NEW)) == extra
    assert outcome(pods(pod("new", mirror_of="hash")), seen("hash", OLD, NEW, local=True)) == extra
    assert outcome(pods(pod("new", "old")), seen("a", OLD, NEW)) == ([], [])
    assert outcome(pods(pod("new", "old", waiting=True)), seen("a", OLD, NEW)) == ([], [])


def test_a_pod_with_only_its_sandbox_is_a_ghost_only_if_its_status_has_a_container_running():
    assert outcome(pods(pod("new", waiting=True)), seen("a", SANDBOX)) == ([], [])
    assert outcome(pods(pod("new"), deleted=True), seen("a", SANDBOX)) == ([], [])
    assert outcome(pods(pod("new")), seen("a", SANDBOX)) == (
        ["ghost"],
        [("cancel", "lost", "shop/StatefulSet/web")],
    )


def test_one_look_leaves_aside_what_is_recent_or_passing_or_partial():
    view = allocations(nomad.allocation("old", "stop", "complete", 5))
    look = look_at(view, seen("old"))
    assert against_records(view, look, (START + 130) * 1000, 120).copies.popitem()[1] == ("old", ("c",))
    for recent in (
        against_records(view, look, (START + 129) * 1000, 120),
        against_records(view, look, HOUR_ON, 120, later=look_at(view)),
    ):
        assert (recent.problems, len(recent.too_recent)) == ([], 1)
    partial = against_records(
        view, look.model_copy(update={"partial": True, "error": "denied"}), HOUR_ON, 120
    )
    assert (partial.problems, partial.unchecked) == ([], ["what runs on one/one-id: denied"])


def test_a_listing_that_version_1_read_gets_its_footprints_back():
    view = pods(pod("new"))
    [first] = [each for each in view.opening_events(None, []) if each.type == "intent"]
    view.advance((START + 30) * 1000)
    assert view.take_events() == [first]
    assert first.footprint.seen_as == "a"
