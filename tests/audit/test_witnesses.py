"""What `explain`, `report` and `replay` make of a witness's word."""

import orjson
import pytest

from tests.audit.runs import every, intent, job, status, write_events
from tests.audit.test_explain import story_of  # noqa: F401
from tests.audit.test_report import report  # noqa: F401

SCOPE = {"system": "kubernetes", "patience": 10}
WITNESS = {"witness": True, "node": "n1"}
HOLDS = {"cpus": 2, "memory": 1 << 30, "gpus": ["nvidia0"]}
POD = {"task": "uid-1", "copies": [{"id": "c1", **HOLDS}]}
STRAY = {"task": "uid-2", "namespace": "shop", "name": "old-0", "copies": [{"id": "c2"}]}


def cluster(*seen, until=200):
    return [
        (0, {"type": "inventory", "node": "n1", "tasks": []}),
        (0, {"type": "node", "node": "n1", "state": "up"}),
        (0, job("web", policy={"patience": 10})),
        (0, intent("web", "w0", footprint={"seen_as": "uid-1"})),
        (0, status("web", "w0")),
        (1, {"type": "inventory", **WITNESS, "system": "kubernetes", "obeys": True, "tasks": list(seen)}),
        *every(5, 5, until, type="heartbeat", **WITNESS),
        *every(5, 0, until, type="sync", scope=SCOPE),
        *every(1, 0, until, type="tick"),
    ]


COMPLETED = (20, intent("web", "w0", "finished", outcome="complete"))
ENDED = (110, {"type": "status", **WITNESS, "task": "uid-1", "state": "lost"})


def missing(story, *starts):
    remaining = (step.text for step in story.steps)
    return [start for start in starts if not any(text.startswith(start) for text in remaining)]


def test_the_story_of_a_zombie_has_the_witnesss_evidence(story_of):  # noqa: F811
    assert not missing(
        story_of([*cluster(POD), COMPLETED, ENDED], "w0"),
        "The witness on n1 sees w0 running as c1",
        "The scheduler records w0 as finished",
        "Known: the witness on n1 sees w0, but its record says that it ended complete",
        "Finding orphan",
        "trueup sends kill",
        "The witness on n1 no longer sees w0",
        "Finding orphan_ended",
    )


def test_a_task_that_never_had_a_record_has_a_story_too(story_of):  # noqa: F811
    story = story_of(cluster(POD, STRAY), "old-0/uid-2")
    [told] = story.commands
    assert (told.command.job, told.command.reason, told.command.seen_as) == (
        "shop/?",
        "unknown_task",
        "uid-2",
    )
    assert "The witness on n1 sees old-0/uid-2, but the scheduler has no record of it." in story.outlook


def test_it_says_what_an_orphan_holds_and_waits_for(story_of):  # noqa: F811
    outlook = " ".join(story_of([*cluster(POD, until=30), COMPLETED], "w0").outlook)
    assert "It holds 2 CPUs, 1,024 MiB, nvidia0." in outlook
    assert "It is killed if a look and a sync find it so" in outlook


def test_a_ghost_and_a_witness_are_told(story_of):  # noqa: F811
    assert not missing(
        story_of(cluster(), "w0"), "Known: w0 is a ghost", "Finding ghost", "trueup sends cancel"
    )
    script = [*cluster(POD, until=50), *every(5, 55, 100, type="tick")]
    story = story_of(script, "n1")
    assert not missing(story, "Known: the witness on n1 is watching", "Finding witness_silent")
    assert story.outlook[-1].endswith("no longer counts. It last spoke at 2026-01-01 00:00:50Z.")


@pytest.mark.parametrize(("ending", "seconds"), [([ENDED], 90), ([], 180)])
def test_the_report_sums_what_an_orphan_held(report, ending, seconds):  # noqa: F811
    orphans, hours = report([*cluster(POD), COMPLETED, *ending])["orphans"], seconds / 3600
    assert orphans["task_hours"] == pytest.approx(hours)
    assert [orphans[name]["hours"] for name in ("cpu", "memory_gib", "gpu")] == pytest.approx(
        [2 * hours, hours, hours]
    )


def test_a_task_that_ends_in_good_time_held_nothing_as_an_orphan(report):  # noqa: F811
    orphans = report([*cluster(POD), COMPLETED, (30, ENDED[1])])["orphans"]
    assert (orphans["tasks"], orphans["gpu"]) == (0, None)


def test_a_witness_goes_on_looking_when_a_replay_runs_on(cli, tmp_path):
    events = write_events(tmp_path / "events.jsonl", [*cluster(POD, until=20), COMPLETED])
    out = cli("replay", str(events), "--run-on", "1m", "--json")[1]
    assert [(each["reason"], each["copies"]) for each in map(orjson.loads, out.splitlines())] == [
        ("zombie", ["c1"])
    ]


@pytest.mark.parametrize(
    "brake",
    [
        {"type": "pause", "paused": True, "jobs": "shop/db"},
        {"type": "policy", "jobs": {"shop/db": {"protect": True}}},
    ],
)
def test_shadow_hides_no_brake_of_a_job_that_a_stray_may_be_of(report, brake):  # noqa: F811
    script = [(0, brake), *cluster(POD, STRAY)]
    watching, enforcing = report([(0, {"type": "enforce", "level": "shadow"}), *script]), report(script)
    assert [watching["commands"][fate] for fate in ("would_send", "held")] == [0, 1]
    assert watching["commands"]["held_by"] == enforcing["commands"]["held_by"]
