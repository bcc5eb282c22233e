"""Real orphans and ghosts on a real Slurm, with witnesses, the bridge and a worker. The node n3 has no witness.

SLURM_CHURN_ROUNDS=20 gives the long form.
"""

import asyncio
import json
import os
import signal

import pytest

from tests.support.processes import flags
from tests.support.waiting import eventually
from trueup.client.client import client_for
from trueup.messages import Policy

pytestmark = [pytest.mark.live, pytest.mark.boxed]

WATCHED = ("n1", "n2", "n4")
ROUNDS = int(os.environ.get("SLURM_CHURN_ROUNDS", "1"))
# A step's own process dies with its slurmstepd. What that process has started does not.
ON_EACH_NODE = "srun sh -c '{}; true'"


class Watchers:
    """All of trueup's processes, by name."""

    def __init__(self, scene, processes, patience):
        self._scene, self._processes, self._patience = scene, processes, patience
        self.running = {}

    async def start(self, names, *mode):
        connection = self._scene.connection
        for name in names:
            if name in self.running:
                await self.running[name].stop(signal.SIGKILL)
            if name == "worker":
                async with client_for(connection) as client:
                    await client.publish(Policy(grace=2.0, exit_grace=1.0, retry=2.0, force_after=4.0))
                self.running[name] = self._processes.start("run", *flags(connection), "--session-timeout", 3)
                await self.running[name].logged("Ready:")
            elif name == "bridge":
                self.running[name] = await self._scene.bridge(
                    "slurm", "--patience", self._patience, "--poll", 1, *mode
                )
            else:
                arguments = "witness", "slurm", "--node", name, "--interval", 1, *flags(connection), *mode
                self.running[name] = self._processes.start(*arguments)

    async def all_have_looked(self, times=1):
        """Wait until every witness has looked that often from now on, and the bridge has then listed."""
        log = self._scene.log
        before = {node: len(log.find("heartbeat", node=node)) for node in WATCHED}
        for node, count in before.items():
            await log.heard("heartbeat", count + times, node=node)
        await self._scene.synced()


async def here(trueup, node):
    checked = await trueup.run("check", "slurm", "--here", "--node", node, "--patience", "1s", "--json")
    report = json.loads(checked.stdout)
    assert checked.returncode == bool(report["problems"]), checked.stderr
    return {(each["kind"], each["job"]) for each in report["problems"]}


async def test_orphans_and_ghosts_are_named_and_with_apply_ended(slurm, scene, trueup):
    healthy, keeper = await slurm.started("-N2", "-w", "n[1-2]", script=ON_EACH_NODE, copies=2)
    headless, left = await slurm.started("-w", "n1", script="trap '' TERM; {}; true")
    wide, leftovers = await slurm.started("-N2", "-w", "n[1-2]", script=ON_EACH_NODE, copies=2)
    ghost, last_ghost = await slurm.ghost("-w", "n1"), await slurm.ghost("-w", "n2", "--no-requeue")
    stuck = await slurm.stuck_completing("n3")
    for job in (headless, wide):
        slurm.kill_stepds(job)
        slurm.run("scancel", job)
        await slurm.reaches(job, "CANCELLED")
    orphans = {(headless, "n1"), (wide, "n1"), (wide, "n2")}

    watchers = Watchers(scene, trueup, "2s")
    await watchers.start(["worker", *WATCHED, "bridge"])
    for job, node in orphans:
        await scene.found(kind="orphan", job=job, node=node)
    for job in (ghost, last_ghost):
        await scene.found(kind="ghost", job=job)
    await scene.found(kind="stuck_completing", job=stuck, node="n3")
    await scene.printed(watchers.running["bridge"], result="would", detail=f"scancel {last_ghost}")

    expected = {("orphan", headless), ("orphan", wide), ("ghost", ghost)}

    async def named_here():
        return await here(trueup, "n1") - {("stuck_completing", stuck)} == expected

    await eventually(named_here, "check --here to name what is on n1")
    assert [len(slurm.running(each)) for each in (left, leftovers)] == [1, 2]
    assert [slurm.show(job) for job in (ghost, last_ghost, stuck)] == ["RUNNING", "RUNNING", "COMPLETING"]

    await watchers.start([*WATCHED, "bridge"], "--apply")
    await eventually(lambda: not any(map(slurm.running, (left, leftovers))), "the orphans to end")
    await slurm.reaches(ghost, "PENDING")
    await slurm.reaches(last_ghost, "CANCELLED")
    await slurm.reaches(stuck, "CANCELLED")

    # A witness's node is cleared too, and its epilog, which has the job's id, is left alone.
    watched_stuck = await slurm.stuck_completing("n4")
    await slurm.reaches(watched_stuck, "CANCELLED")
    assert slurm.in_epilog(watched_stuck)

    assert (slurm.show(healthy), len(slurm.running(keeper))) == ("RUNNING", 2)
    told = [*await scene.findings(), *await scene.corrections()]
    assert not [each for each in told if each.get("job") == healthy or each.get("kind") == "duplicate"]


async def test_an_id_that_a_clean_controller_gives_out_again_is_another_job(slurm, scene, trueup):
    watchers = Watchers(scene, trueup, "2s")
    old, forgotten = await slurm.started("-w", "n1", script="{}; true")
    await watchers.start(["worker", *WATCHED, "bridge"], "--apply")
    await watchers.all_have_looked()
    watchers.running["n1"].signal(signal.SIGSTOP)
    slurm.kill_stepds(old)
    await slurm.wipe(first_id=old)
    new, wanted = await slurm.started("-w", "n2")
    assert (new, len(slurm.running(forgotten))) == (old, 1)

    watchers.running["n1"].signal(signal.SIGCONT)
    await eventually(lambda: not slurm.running(forgotten), "the old job to end")
    await watchers.all_have_looked(6)
    assert (slurm.show(new), len(slurm.running(wanted))) == ("RUNNING", 1)
    assert {each["node"] for each in await scene.corrections()} == {"n1"}


async def churn(slurm):
    """Starts, ends, cancels, arrays and requeues. Returns the sleepers that should still run, with how many of each."""
    slurm.submit("exit 0", "--array=1-6%3")
    slurm.submit("exit 3")
    (cancelled, _), (array, elements), (requeued, again), (moved, elsewhere) = await asyncio.gather(
        slurm.started("-N3", "-w", "n[1-2],n4", script=ON_EACH_NODE, copies=3),
        slurm.started("-w", "n1", "--array=1-2", copies=2),
        slurm.started("-N2", "-w", "n[1-2]", script=ON_EACH_NODE, copies=2),
        slurm.started("-w", "n4"),
    )
    slurm.run("scancel", cancelled, f"{array}_1")
    await asyncio.gather(slurm.requeue(requeued), slurm.requeue(moved, "ReqNodeList=n2"))
    # Neither of these has the restart count that its job has.
    visitor, child = slurm.sleeper(), slurm.sleeper()
    slurm.start_step(requeued, visitor)
    heir = slurm.submit(child, "-w", "n4", "--export=ALL,SLURM_RESTART_COUNT=3")
    alive = {elements: 1, again: 2, elsewhere: 1, visitor: 2, child: 1}
    await eventually(lambda: all(len(slurm.running(each)) == alive[each] for each in alive), "all to run")
    return [array, requeued, moved, heir], alive


@pytest.mark.parametrize("slurm", ["cgroup", "pgid"], indirect=True)
async def test_healthy_churn_gives_no_command_and_no_finding(slurm, scene, trueup):
    patience = 10
    watchers = Watchers(scene, trueup, f"{patience}s")
    await watchers.start(["worker", *WATCHED, "bridge"], "--apply")
    _, parts = await slurm.started("-w", "n1", ":", "-w", "n4", script="srun --het-group=0,1 {}", copies=2)
    _, bare = await slurm.started("-w", "n4", script="exec env -i /bin/{}")
    _, first_only = await slurm.started("-N2", "-w", "n[1-2]")
    paused, stopped = await slurm.started("-w", "n2")
    slurm.run("scontrol", "suspend", paused)
    slurm.run("salloc", "--no-shell", "-w", "n1")
    lasting = {parts: 2, bare: 1, first_only: 1, stopped: 1}

    jobs = []
    for _ in range(ROUNDS):
        if jobs:
            slurm.run("scancel", *jobs)
        (jobs, alive), _ = await asyncio.gather(
            churn(slurm), watchers.start(["n1", "bridge", "worker"], "--apply")
        )
        await watchers.all_have_looked()
    slurm.stop_controller()
    slurm.start_controller()
    await watchers.all_have_looked(patience + 6)

    assert {each: len(slurm.running(each)) for each in lasting | alive} == lasting | alive
    assert await scene.corrections() == []
    # On a busy machine the bridge's restart can outlast ten of the test's short graces, and trueup rightly says so.
    assert [
        (each["kind"], each["why"]) for each in await scene.findings() if each.get("by") != "no_sync"
    ] == []
    assert await here(trueup, "n4") == set()


@pytest.mark.parametrize("slurm", ["pgid"], indirect=True)
async def test_what_escapes_a_slurm_without_cgroups_is_named_and_ended(slurm, scene, trueup):
    _, helper = await slurm.started("-w", "n1", script="setsid {} & wait")
    escaped, runaway = await slurm.started("-w", "n1", script="setsid {} & sleep 1")
    await slurm.reaches(escaped, "COMPLETED")
    stuck = await slurm.stuck_completing("n4")

    watchers = Watchers(scene, trueup, "2s")
    await watchers.start(["worker", *WATCHED, "bridge"], "--apply")
    await scene.found(kind="orphan", job=escaped, node="n1")
    await eventually(lambda: not slurm.running(runaway), "the runaway to end")
    await slurm.reaches(stuck, "CANCELLED")
    assert slurm.running(helper) and slurm.in_epilog(stuck)
    assert {each["job"] for each in await scene.corrections()} == {escaped, stuck}
