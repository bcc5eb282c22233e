"""The command, on real processes and cgroups. The tests play trueup's part."""

import json
import os
import re
import signal
import socketserver
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from tests.support import box
from tests.support.commands import command, in_background
from tests.support.processes import flags
from tests.support.waiting import eventually
from tests.witness.node import move, sleepers
from tests.witness.trees import ALLOC, ONE, TWO, UID
from trueup.client.client import client_for
from trueup.witness import procfs, service, signals
from trueup.witness.looking import Eyes
from trueup.witness.schedulers import Slurm
from trueup.witness.schedulers.custom import Custom, Marks

pytestmark = [pytest.mark.live, pytest.mark.boxed]

CUSTOM = ["custom", "--job-env", "JOB", "--task-env", "TASK", "--node", "n1"]
JOB_7 = "/slurm/uid_0/job_7/step_batch"
WITHOUT_RIGHTS = ["setpriv", "--bounding-set=-all"]


def once(*arguments, wrapper=(), **options):
    words = [*wrapper, sys.executable, "-m", "trueup", "witness", *arguments, "--once"]
    return subprocess.run(words, capture_output=True, text=True, **options)


async def watching(trueup, connection, *arguments, **options):
    witness = trueup.start("witness", *arguments, "--interval", 0.2, *flags(connection), **options)
    await witness.logged("Watching")
    return witness


def kill_of(seen, **fields):
    copies = [each["id"] for each in seen["copies"]]
    names = {"job": "j", "task": seen["task"], "seen_as": seen["task"], "node": "n1", "copies": copies}
    return names | {"witness": True, "reason": "zombie"} | fields


async def test_once_prints_names_and_holdings_and_nothing_else_of_a_process(node):
    holder = (
        "b = b'x' * (64 << 20); f = open('/dev/nvidia3', 'w'); g = open('/dev/nvidiactl', 'w')\nwhile 1: pass"
    )
    script = 'mount -t tmpfs tmpfs /dev && exec "$@"'
    words = ["unshare", "--mount", "sh", "-c", script, "-", sys.executable, "-c", holder, "--token=hunter2"]
    task = node.start(*words, JOB="train\x1b[2J", TASK="t0", PASSWORD="hunter2")
    await eventually(lambda: sum(psutil.Process(task.pid).cpu_times()[:2]) > 0.5, "the task to work")

    shown, inventory = once(*CUSTOM), once(*CUSTOM, "--json")

    assert (shown.returncode, inventory.returncode) == (0, 0)
    assert re.search(
        rf"train\\x1b\[2J +t0 +- +{task.pid} .* MiB +nvidia3 +environment\n1 task on n1\n$", shown.stdout
    )
    [copy] = json.loads(inventory.stdout)["tasks"][0]["copies"]
    assert copy["gpus"] == ["nvidia3"] and 64 << 20 < copy["memory"] < 128 << 20 and 0 < copy["cpus"] <= 1.1
    assert "hunter2" not in shown.stdout + inventory.stdout


def test_without_rights_the_look_is_partial_and_an_error(node):
    node.start("setpriv", "--reuid=65534", "sleep", "9000", JOB="j", TASK="hidden")
    result = once(*CUSTOM, "--json", wrapper=WITHOUT_RIGHTS)
    assert result.returncode == 2 and json.loads(result.stdout)["partial"] is True
    assert "cannot read /proc/PID/environ: Permission denied" in result.stderr
    assert "partial: saw 0 tasks" in once(*CUSTOM, wrapper=WITHOUT_RIGHTS).stdout


def test_the_systemd_units_capabilities_are_enough_and_each_is_needed(node):
    unit = (Path(__file__).parents[2] / "deploy" / "systemd" / "trueup-witness@.service").read_text()
    given = (
        re.search(r"^CapabilityBoundingSet=(.*)", unit, re.MULTILINE)[1].lower().replace("cap_", "+").split()
    )
    node.start("setpriv", "--reuid=65534", "sleep", "9000", SLURM_JOB_ID="7", SLURMD_NODENAME="box")

    def status(capabilities):
        return once("slurm", wrapper=["setpriv", ",".join(["--bounding-set=-all", *capabilities])]).returncode

    assert status(given) == 0
    assert [status(set(given) - {each}) for each in given] == [2, 2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mesos"], "give --job-env and --task-env"),
        (["custom", "--task-label", "t"], "Give both --job-label and --task-label"),
        (["slurm", "--job-env", "J"], "slurm has marks of its own"),
        (["slurm", "--apply"], "takes no --apply"),
        (["slurm", "--node", " "], "a name has from 1"),
        ([*CUSTOM, "--within", "system.slice"], "takes a path"),
    ],
)
def test_a_wrong_call(arguments, cause):
    result = once(*arguments)
    assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr


def test_a_pid_namespace_of_its_own_is_not_an_empty_node(node):
    node.start(cgroup=f"/kubepods/pod{UID}/{ONE}")
    result = once("kubernetes", wrapper=["unshare", "--pid", "--fork", "--mount-proc"])
    assert result.returncode == 2 and "PID namespace" in result.stderr


def test_in_a_pods_cgroup_namespace_it_still_finds_every_pod_and_its_own(node):
    box.cover("/var/log")
    Path(f"/var/log/pods/team_db-0_{UID}").mkdir(parents=True)
    node.start(cgroup=f"/kubepods/besteffort/pod{UID}/{ONE}")
    own = {"preexec_fn": lambda: move(0, f"/kubepods/besteffort/pod{ALLOC}/{TWO}")}

    tasks = json.loads(once("kubernetes", "--json", wrapper=["unshare", "--cgroup"], **own).stdout)["tasks"]
    assert [(each["task"], each.get("name")) for each in tasks] == [(ALLOC, None), (UID, "db-0")]

    covered = [
        "unshare",
        "--cgroup",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs tmpfs /sys/fs/cgroup && exec "$@"',
        "-",
    ]
    result = once("kubernetes", wrapper=covered, **own)
    assert result.returncode == 2 and "cgroup namespace" in result.stderr


def test_a_docker_that_does_not_answer_makes_the_look_partial(node):
    node.start(*node.named("nomad"))
    node.start(cgroup=f"/docker/{ONE}", NOMAD_ALLOC_ID=ALLOC)

    class Failing(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.readline()
            self.wfile.write(b"HTTP/1.1 500 Broken\r\n\r\n")

    with socketserver.UnixStreamServer("/run/failing.sock", Failing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        for name, cause in (("failing", "500 Broken"), ("absent", "No such file")):
            result = once(
                "nomad", "--node", "n1", env=os.environ | {"DOCKER_HOST": f"unix:///run/{name}.sock"}
            )
            assert result.returncode == 2 and cause in result.stderr and ALLOC not in result.stdout


def test_a_wrong_name_for_a_slurm_node_is_an_error(node):
    node.start(*node.named("slurmd"))
    node.start(cgroup="/slurm_gpu1/uid_0/job_7/step_batch")
    assert "call this node gpu1, not box" in once("slurm").stderr
    assert once("slurm", "--node", "gpu1").stdout.endswith("1 task on gpu1\n")


async def test_a_process_whose_first_thread_has_ended_is_seen_and_one_that_waits_to_be_reaped_is_not(node):
    script = "import ctypes, threading, time; threading.Thread(target=time.sleep, args=[900]).start()\n"
    headless = node.start(sys.executable, "-c", script + "ctypes.CDLL(None).pthread_exit(0)", cgroup=JOB_7)
    ended = node.start("true", cgroup="/slurm/uid_0/job_8/step_batch")
    for each in (headless, ended):
        await eventually(lambda pid=each.pid: psutil.Process(pid).status() == "zombie", "its thread to end")
    assert [each.task for each in Eyes(Slurm()).look().tasks] == ["7"]


async def test_by_default_it_reports_changes_and_answers_probes_but_does_not_kill(
    node, trueup, connection, log
):
    first = node.start(JOB="j", TASK="first")
    await watching(trueup, connection, *CUSTOM)
    inventory = await log.heard("inventory", witness=True, node="n1")
    assert [each["task"] for each in inventory["tasks"]] == ["first"] and not inventory.get("obeys")

    second = node.start(JOB="j", TASK="second")
    await log.heard("status", task="second", state="running")
    second.kill()
    await log.heard("status", task="second", state="lost")

    await log.write(command("kill", **kill_of(inventory["tasks"][0])))
    assert (await log.ask("probe", node="n1", witness=True))["result"] == "done"
    await log.heard("heartbeat", len(log.find("heartbeat")) + 2)
    assert [len(log.find(kind)) for kind in ("inventory", "status", "ack")] == [2, 2, 1]
    assert first.poll() is None


async def test_with_apply_it_kills_the_named_copy_and_nothing_else(node, trueup, connection, log):
    marks = {"JOB": "j", "TASK": "t"}
    node.start("sh", "-c", "trap '' TERM; sleep 9001 & env -i sleep 9001", **marks)
    polite = node.start(**marks)
    others = [node.start(*node.named("sshd"), **marks), node.start(JOB="k", TASK="t"), node.start()]
    others.append(node.start(*node.named("runner"), **marks))
    await eventually(lambda: len(sleepers(9001)) == 2, "the task to start")
    # The witness has the task's environment too.
    witness = await watching(trueup, connection, *CUSTOM, "--apply", "--spare", "runner", env=marks)
    seen = (await log.heard("inventory", obeys=True))["tasks"][0]

    await log.write(
        command("kill", **kill_of(seen, node="n2")), command("kill", **kill_of(seen, witness=False))
    )
    assert (await log.ask("kill", **kill_of(seen, copies=["1@1"])))["result"] == "done"
    assert polite.poll() is None

    await log.ask("kill", **kill_of(seen))
    assert polite.wait(30) == -signal.SIGTERM and len(sleepers(9001)) == 2
    await log.ask("kill", **kill_of(seen, force=True))
    await log.heard("status", job="j", state="lost")
    assert not sleepers(9001) and witness.returncode is None
    assert [each.poll() for each in others] == [None] * 4


async def test_it_refuses_to_kill_the_task_that_it_runs_in(node, trueup, connection, log):
    neighbour = node.start(cgroup=JOB_7)
    witness = await watching(trueup, connection, "slurm", "--node", "n1", "--apply")
    move(witness.pid, JOB_7)
    answer = await log.ask("kill", **kill_of((await log.heard("inventory"))["tasks"][0], force=True))
    assert (answer["result"], neighbour.poll(), witness.returncode) == ("refused", None, None)


async def test_a_look_that_turns_partial_says_so_and_loses_and_kills_nothing(node, trueup, connection, log):
    task = node.start(cgroup=f"/nomad/{ALLOC}.main")
    docker = {"DOCKER_HOST": "unix:///run/absent.sock"}
    witness = await watching(trueup, connection, "nomad", "--node", "n1", "--apply", env=docker)
    container = node.start(cgroup=f"/docker/{ONE}")

    inventory = await log.heard("inventory", partial=True)
    await witness.logged("ERROR Cannot see all of n1: cannot ask Docker")
    assert (await log.ask("kill", **kill_of(inventory["tasks"][0])))["result"] == "failed"
    container.kill()
    assert not (await log.heard("inventory", 3)).get("partial")
    assert task.poll() is None and not log.find("status")


async def test_a_look_that_hangs_is_partial_and_the_heartbeats_go_on(node, connection, log, monkeypatch):
    node.start(cgroup=JOB_7)
    free, read = threading.Event(), procfs.read
    monkeypatch.setattr(service, "_LOOK_SECONDS", 0.5)
    monkeypatch.setattr(procfs, "read", lambda *arguments: free.wait() and read(*arguments))
    witness = service.Witness(Eyes(Slurm(), "n1"), apply=False, interval=0.1)
    async with client_for(connection) as client, in_background(witness.session(client)):
        assert "has taken over" in (await log.heard("inventory", partial=True))["error"]
        await log.heard("heartbeat", 3)
        free.set()
        await eventually(lambda: log.find("inventory")[-1]["tasks"], "a whole look")


def test_a_pid_that_is_reused_after_the_look_is_not_signalled(node):
    eyes = Eyes(Custom(Marks("JOB", "TASK"), Marks()), "n1")
    old = node.start(JOB="j", TASK="t")
    [looked_at] = eyes.look().groups[0].processes
    old.kill()
    old.wait()
    time.sleep(2 / procfs.TICKS_PER_SECOND)
    # The box's own pid counter, through a /proc whose sysctls can be written.
    rewind = f"mount -t proc proc /mnt && echo {old.pid - 1} >/mnt/sys/kernel/ns_last_pid"
    subprocess.run(["unshare", "--mount", "sh", "-c", rewind], check=True)
    new = node.start(JOB="j", TASK="t")
    assert new.pid == old.pid

    assert not signals.send(eyes.reader, looked_at, signal.SIGKILL)
    assert signals.send(eyes.reader, eyes.look().groups[0].processes[0], signal.SIGTERM)
    assert new.wait(30) == -signal.SIGTERM


def test_a_process_that_has_moved_to_another_job_since_the_look_is_not_signalled(node):
    eyes, task = Eyes(Slurm(), "n1"), node.start(cgroup=JOB_7)
    [looked_at] = eyes.look().groups[0].processes
    move(task.pid, "/slurm/uid_0/job_8/step_extern")
    assert not signals.send(eyes.reader, looked_at, signal.SIGKILL)
    assert [each.task for each in eyes.look(afresh=True).tasks] == ["8"]
