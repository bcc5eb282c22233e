"""The bridge against a real Slurm, with no Kafka: what it reads, what it refuses, and what its calls do."""

import json
import os
import shutil
from types import SimpleNamespace

import pytest

from tests.bridges.live.scene import listed
from tests.bridges.live.slurm_cluster import KILL_WAIT, NODES
from tests.support.waiting import eventually
from trueup.bridges.registry import bridge_for_files
from trueup.bridges.runtime.checking import check_files
from trueup.bridges.runtime.sending import now_millis
from trueup.bridges.sdk import TrueupError
from trueup.bridges.sdk.live import Gap, Refused
from trueup.bridges.slurm.system import Slurm

pytestmark = [pytest.mark.live, pytest.mark.boxed]

# A user may have these set, and each would hide jobs or change what is printed.
PERSONAL = {
    "SQUEUE_USERS": "nobody",
    "SQUEUE_PARTITION": "secret",
    "SQUEUE_NAMES": "other",
    "SQUEUE_FORMAT": "%j",
    "SINFO_PARTITION": "none",
    "SCANCEL_STATE": "PENDING",
    "SLURM_CLUSTERS": "elsewhere",
    "SLURM_TIME_FORMAT": "relative",
    "TZ": "JST-9",
}


@pytest.fixture(autouse=True)
def personal_settings(slurm, monkeypatch):
    for name, value in PERSONAL.items():
        monkeypatch.setenv(name, value)


def command(view, action, job, **changes):
    [task] = view.tasks(job)
    fields = {"action": action, "reason": "lost", "job": job, "task": task.task, "attempt": task.attempt}
    return SimpleNamespace(**fields | changes)


def wrap(tmp_path, monkeypatch, name, script):
    """Put a script before one of Slurm's commands, which is $REAL in it."""
    (tmp_path / name).write_text(f"#!/bin/sh\nREAL={shutil.which(name)}\n{script}\n")
    (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


async def test_every_kind_of_job_is_read_live_and_saved(slurm, trueup, tmp_path):
    began = now_millis() // 1000
    hidden, _ = await slurm.started("-p", "secret", "-w", "n1", "-J", "a|R|b > 5% c")
    array, _ = await slurm.started("-w", "n1", "--array=1-500%1")
    wide, _ = await slurm.started("-w", "n[1-2]", "-N2", "-J", "wide")
    mixed, _ = await slurm.started("-w", "n1", ":", "-w", "n2")
    paused, _ = await slurm.started("-w", "n2")
    slurm.run("scontrol", "suspend", paused)
    slurm.run("salloc", "--no-shell", "-w", "n2", "-J", "empty")
    stuck = await slurm.stuck_completing("n3")
    element, allocation = (
        slurm.run("squeue", "-hO", "JobID:", *by).strip() for by in (("-j", f"{array}_1"), ("-n", "empty"))
    )

    async with listed(Slurm()) as view:
        assert sorted(view.nodes) == sorted(NODES)
        assert {each.job: (each.want, each.footprint.nodes, each.footprint.may_idle) for each in view.tasks()
                if each.want != "finished"} == {
            hidden: ("running", ["n1"], False),
            array: ("queued", [], True),
            element: ("running", ["n1"], False),
            wide: ("running", ["n1", "n2"], False),
            mixed: ("running", ["n1", "n2"], False),
            str(int(mixed) + 1): ("running", ["n2", "n1"], True),
            paused: ("running", ["n2"], False),
            allocation: ("running", ["n2"], True),
            stuck: ("stopping", ["n3"], True),
        }  # fmt: skip
        assert began <= view.tasks(hidden)[0].footprint.started.timestamp() <= now_millis() / 1000

    report = json.loads((await trueup.run("check", "slurm", "--json")).stdout)
    assert (report["result"], report["unchecked"]) == ("healthy", ["1 change that may still be in progress"])
    forms = [
        [],
        ["-l"],
        ["--json"],
        ["-o", "%all"],
        ["-o", "%i %j %T %e %R"],
        ["-O", "JobID,Name,NodeList,State,EndTime"],
    ]
    for form in forms:
        (tmp_path / "saved").write_text(
            slurm.run("squeue", *form) + "\n$ sinfo -Nl\n" + slurm.run("sinfo", "-Nl")
        )
        report = check_files(
            bridge_for_files("slurm"), [tmp_path / "saved"], 0, now_millis() + 60_000, pytest.fail
        )
        assert [(each.kind, each.job, each.node) for each in report.problems] == [
            ("stuck_completing", stuck, "n3")
        ]
        assert report.summary.read["job"] >= 9 and not report.summary.unchecked, form


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("exit 0", "did not print a whole table"),
        ('$REAL "$@" | head -c -20', "did not print a whole table"),
        ('$REAL "$@"; echo "squeue: error: Socket timed out" >&2; exit 1', "Socket timed out"),
        ('setpriv --reuid=nobody --regid=nogroup --clear-groups $REAL "$@"', "are jobs hidden?"),
    ],
)
async def test_a_listing_that_fails_is_no_empty_cluster(script, cause, slurm, tmp_path, monkeypatch):
    await slurm.started("-w", "n1")
    wrap(tmp_path, monkeypatch, "squeue", script)
    with pytest.raises(Gap, match=cause):
        async with listed(Slurm()):
            pass


async def test_a_user_from_whom_jobs_are_hidden_is_turned_away(slurm, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(TrueupError, match="PrivateData=jobs"):
        async with listed(Slurm()):
            pass


async def test_a_ghost_is_ended_only_after_a_fresh_look(slurm):
    healthy, _ = await slurm.started("-w", "n1")
    # The last element has the array's own id.
    array, sibling = await slurm.started("-w", "n1", "--array=1-2", script="exec {}", copies=2)
    [last] = [each for each in slurm.running(sibling) if each.environ()["SLURM_JOB_ID"] == array]
    slurm.kill_stepds(array)
    last.kill()
    again = await slurm.ghost("-w", "n1")
    async with listed(system := Slurm()) as view:
        with pytest.raises(Refused, match="its script runs"):
            await system.plan(command(view, "cancel", healthy))
        with pytest.raises(Refused, match="wants it to run"):
            await system.plan(command(view, "kill", healthy, reason="not_wanted"))
        assert (await system.plan(command(view, "cancel", again, task=f"{again}@1"))).call is None
        assert (await system.plan(command(view, "cancel", again, attempt=1))).call is None

        await (await system.plan(command(view, "cancel", array))).call()
        await slurm.reaches(f"{array}_2", "CANCELLED")
        assert (slurm.show(f"{array}_1"), len(slurm.running(sibling))) == ("RUNNING", 1)

        late = await system.plan(command(view, "requeue", again))
        slurm.run("scancel", again)
        await slurm.reaches(again, "CANCELLED")
        await late.call()
        assert slurm.show(again) == "CANCELLED"


async def test_a_node_is_set_down_only_if_that_ends_nothing_else(slurm):
    other, sleeper = await slurm.started("-w", "n3")
    stuck = await slurm.stuck_completing("n3")
    async with listed(system := Slurm()) as view:
        finalize = command(view, "finalize", stuck)
        view.advance(now_millis() - 60_000)
        with pytest.raises(Refused, match="long enough"):
            await system.plan(finalize)
        view.advance(now_millis() + 1000 * (KILL_WAIT + 1))
        with pytest.raises(Refused, match=f"would end the job {other}"):
            await system.plan(finalize)
        assert slurm.running(sleeper)
        slurm.run("scancel", other)
        await slurm.reaches(other, "CANCELLED")

        slurm.run("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=bad disk")
        with pytest.raises(Refused, match="out of service"):
            await system.plan(finalize)
        slurm.run("scontrol", "update", "NodeName=n3", "State=RESUME")
        plan = await eventually(lambda: unless_refused(system, finalize), "the node to answer")
        await plan.call()
    assert slurm.in_epilog(stuck)
    assert slurm.show(stuck) == "CANCELLED"
    await slurm.started("-w", "n3")


async def unless_refused(system, given):
    try:
        return await system.plan(given)
    except Refused:
        return None


async def test_a_listing_makes_the_calls_that_the_guide_states(slurm):
    await slurm.started("-w", "n1")
    async with listed(system := Slurm()):
        before = slurm.calls()
        await system.list_all(SimpleNamespace(listed=lambda _: None))
        made = {name: count - before.get(name, [0])[0] for name, (count, _) in slurm.calls().items()}
    assert {name: count for name, count in made.items() if count and name.endswith("_INFO")} == {
        "REQUEST_JOB_INFO": 1,
        "REQUEST_NODE_INFO": 1,
        "REQUEST_PARTITION_INFO": 2,
    }
