"""A real Slurm, inside a box: a controller and four nodes."""

import itertools
import os
import re
import secrets
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import box
from tests.support.waiting import eventually

NODES = ("n1", "n2", "n3", "n4")
KILL_WAIT = 2
# The box has its own /run, and other users can reach it.
HOME = Path("/run/slurm")

_SETTINGS = {
    "ClusterName": "boxed",
    "SlurmctldHost": f"{box.HOST}(127.0.0.1)",
    "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
    "AuthInfo": f"socket={HOME}/munge.socket",
    "SlurmUser": "root",
    "StateSaveLocation": HOME / "state",
    "SlurmdSpoolDir": HOME / "%n",
    "SlurmctldLogFile": HOME / "controller.log",
    "SlurmdLogFile": HOME / "%n.log",
    "SlurmctldPidFile": HOME / "controller.pid",
    "SlurmdPidFile": HOME / "%n.pid",
    "Epilog": HOME / "epilog",
    "MailProg": "/bin/true",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_CPU",
    "SlurmdParameters": "config_overrides",
    # `wipe` changes the file under the nodes.
    "DebugFlags": "NO_CONF_HASH",
    "PrivateData": "jobs",
    "ReturnToService": 2,
    "KillWait": KILL_WAIT,
    "MaxJobCount": 100_000,
    "MessageTimeout": 20,
    "SchedulerParameters": "sched_interval=1,batch_sched_delay=0,bf_interval=1",
}


class SlurmCluster:
    def __init__(self):
        assert box.inside()
        self._marks = itertools.count(900_000)
        self._daemons, self._tracking = {}, None
        (HOME / "state").mkdir(parents=True)
        (HOME / "cgroup.conf").touch()
        (HOME / "epilog").write_text(
            f'#!/bin/sh\nwhile [ -e "{HOME}/hang-$SLURM_JOB_ID" ]; do /bin/sleep 0.2; done\n'
        )
        (HOME / "epilog").chmod(0o755)
        (HOME / "munge.key").touch(0o600)
        (HOME / "munge.key").write_bytes(secrets.token_bytes(64))
        os.environ["SLURM_CONF"] = str(HOME / "slurm.conf")
        self._env = dict(os.environ)
        files = [f"--{name}-file={HOME}/munge.{name}" for name in ("key", "pid", "log", "seed")]
        self.run("munged", "--force", f"--socket={HOME}/munge.socket", *files)

    def _restart(self, tracking):
        for daemon in self._daemons.values():
            daemon.terminate()
            daemon.wait(60)
        # A witness takes these to mean that every job has a cgroup.
        for tree in Path("/sys/fs/cgroup").glob("*/slurm*"):
            for directory, _, _ in os.walk(tree, topdown=False):
                os.rmdir(directory)
        lines = [f"{key}={value}" for key, value in _SETTINGS.items()]
        lines += [f"ProctrackType=proctrack/{tracking}"]
        lines += [
            f"NodeName={node} NodeHostname={box.HOST} NodeAddr=127.0.0.1 Port={port} CPUs=32"
            for port, node in enumerate(NODES, 7001)
        ]
        lines += ["PartitionName=open Nodes=ALL Default=YES", "PartitionName=secret Nodes=ALL Hidden=YES"]
        (HOME / "slurm.conf").write_text("\n".join(lines) + "\n")
        self._tracking = tracking
        self.start_controller()
        for node in NODES:
            (HOME / node).mkdir(exist_ok=True)
            self._start(node, "slurmd", "-D", "-N", node)

    def _start(self, name, *command):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self._daemons[name] = subprocess.Popen(list(map(str, command)), cwd=HOME, env=self._env, **quiet)

    def start_controller(self, *flags):
        self._start("controller", "slurmctld", "-D", *flags)

    def stop_controller(self):
        self._daemons["controller"].terminate()
        self._daemons["controller"].wait(60)

    async def wipe(self, first_id):
        """Start the controller with none of its state."""
        self.stop_controller()
        shutil.rmtree(HOME / "state")
        (HOME / "state").mkdir()
        with (HOME / "slurm.conf").open("a") as settings:
            settings.write(f"FirstJobId={first_id}\n")
        self.start_controller("-c")
        await self._all_idle()

    def run(self, *command, **options):
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, cwd=HOME, env=self._env, **options
        )
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    async def idle(self, tracking="cgroup"):
        """Wait until all nodes take work, with this ProctrackType, and nothing of an earlier job is left."""
        if self._tracking:
            await self._end_everything()
        if tracking != self._tracking:
            self._restart(tracking)
            await self._all_idle()

    async def _end_everything(self):
        for hang in HOME.glob("hang-*"):
            hang.unlink()
        await eventually(lambda: subprocess.run(["scancel", "--user=root"]).returncode == 0, "the controller")
        for process in psutil.process_iter(["cmdline"]):
            if re.fullmatch(r"\S*sleep 9[0-9]{5}", " ".join(process.info["cmdline"] or ())):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        await self._all_idle()

    async def _all_idle(self):
        await eventually(lambda: set(self.run("sinfo", "-hNo", "%T").split()) == {"idle"}, "idle nodes")

    def sleeper(self):
        """A command that runs for days, and that no other process has."""
        return f"sleep {next(self._marks)}"

    def running(self, sleeper):
        """The processes that run it, by the process table."""
        found = [(each, each.info["cmdline"] or [""]) for each in psutil.process_iter(["cmdline"])]
        return [each for each, line in found if [Path(line[0]).name, *line[1:]] == sleeper.split()]

    def submit(self, script, *flags):
        return self.run(
            "sbatch", "--parsable", "--output=/dev/null", *flags, input=f"#!/bin/sh\n{script}\n"
        ).strip()

    async def started(self, *flags, script="{}", copies=1):
        """Submit a job whose script has a sleeper in it, and wait for that. Returns the job's id and the sleeper."""
        sleeper = self.sleeper()
        job = self.submit(script.format(sleeper), *flags)
        await eventually(lambda: len(self.running(sleeper)) == copies, f"the job {job} to run")
        return job, sleeper

    def start_step(self, job, sleeper):
        """As a user does from a login node."""
        self._start(sleeper, "srun", f"--jobid={job}", "--overlap", *sleeper.split())

    def in_epilog(self, job):
        scripts = [each for each in psutil.process_iter(["name"]) if each.info["name"] == "epilog"]
        return any(each.environ().get("SLURM_JOB_ID") == job for each in scripts)

    def show(self, job, field="State"):
        return self.run("squeue", "-h", "-t", "all", "-j", job, "-O", f"{field}:").strip()

    async def reaches(self, job, state):
        await eventually(lambda: self.show(job) == state, f"the job {job} to be {state}")

    async def requeue(self, job, *changes):
        """Slurm would make it wait for two minutes."""
        self.run("scontrol", "requeue", job)
        await self.reaches(job, "PENDING")
        # A node refuses a start in the same second as it ended the run before.
        self.run("scontrol", "update", f"JobId={job}", "StartTime=now+2", *changes)
        await self.reaches(job, "RUNNING")

    def kill_stepds(self, job):
        daemons = [
            each
            for each in psutil.process_iter(["cmdline"])
            if " ".join(each.info["cmdline"] or ()).startswith(f"slurmstepd: [{job}.")
        ]
        assert daemons
        for daemon in daemons:
            daemon.send_signal(signal.SIGSTOP)
        for daemon in daemons:
            daemon.kill()

    async def ghost(self, *flags):
        """A job that is RUNNING with nothing behind it."""
        job, sleeper = await self.started(*flags, script="exec {}")
        self.kill_stepds(job)
        self.running(sleeper)[0].kill()
        return job

    async def stuck_completing(self, node):
        job, _ = await self.started("-w", node)
        (HOME / f"hang-{job}").touch()
        self.run("scancel", job)
        return job

    def calls(self):
        """By sdiag: how often the controller has answered each kind of call, and the microseconds that it took."""
        rows = re.findall(r"(REQUEST_\w+) .*count:(\d+) .*total_time:(\d+)", self.run("sdiag"))
        return {name: (int(count), int(time)) for name, count, time in rows if name != "REQUEST_STATS_INFO"}
