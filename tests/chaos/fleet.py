"""Workers, each with a disk of its own, and what a supervisor would do for them."""

import multiprocessing
import os
import re
import signal
from contextlib import suppress

from tests.chaos import worker
from tests.support.processes import flags
from tests.support.waiting import eventually

SESSION_SECONDS = 2
PATIENCE_SECONDS = 120

# Importing trueup takes longer than most faults do, so workers are forked from a process that has done that.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.chaos.worker", "trueup.cli.run", "trueup.worker.process"])


class Life:
    """One process of a worker."""

    def __init__(self, log, trap, arguments):
        self._log = log
        log.touch()
        self._process = _FORKS.Process(target=worker.run, args=(log, trap, arguments))
        self._process.start()
        self.pid = self._process.pid

    @property
    def stderr(self):
        return self._log.read_text(errors="replace")

    @property
    def returncode(self):
        return self._process.exitcode

    def signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def wait(self):
        await eventually(lambda: self.returncode is not None, f"{self._log.stem} to end", PATIENCE_SECONDS)
        return self.returncode


class Member:
    def __init__(self, name, disk, connection, directory):
        self.name = name
        self.disk = disk
        self.data = disk / "data"
        self.state = self.data / "state" / connection.prefix
        self.trap = directory / f"{name}.trap"
        self.process = None
        self.lives = []
        options = ["--data-dir", str(self.data), "--session-timeout", str(SESSION_SECONDS)]
        self._arguments = ["run", *flags(connection), *options]

    def start(self):
        log = self.trap.with_name(f"{self.name}-{len(self.lives)}.log")
        self.process = Life(log, self.trap, self._arguments)
        self.lives.append(self.process)

    async def stop(self, number):
        process, self.process = self.process, None
        process.signal(number)
        status = await process.wait()
        assert status == (0 if number == signal.SIGTERM else -number), f"{self.name} ended with {status}"

    async def ended(self):
        process, self.process = self.process, None
        return await process.wait()

    def set_trap(self, step, deed):
        draft = self.trap.with_suffix(".new")
        draft.write_text(f"{step}:{deed}")
        draft.replace(self.trap)

    @property
    def owned(self):
        """What it last said that it owns; None before it is ready."""
        said = re.findall(r"Ready: owns (.*);", self.process.stderr)
        return [shard for shard in said[-1].split() if shard != "nothing"] if said else None


class Fleet:
    def __init__(self, members):
        self.members = members

    @property
    def running(self):
        return [member for member in self.members if member.process]

    def check(self):
        for member in self.running:
            status = member.process.returncode
            assert status is None, f"{member.name} ended with {status}:\n{member.process.stderr[-3000:]}"

    async def until(self, condition, what):
        def met():
            self.check()
            return condition()

        return await eventually(met, what, PATIENCE_SECONDS)

    async def all_ready(self):
        await self.until(
            lambda: all(member.owned is not None for member in self.running), "every worker to be ready"
        )

    async def owner(self, dice):
        """A worker that has something to lose."""
        return dice.choice(
            await self.until(lambda: [each for each in self.running if each.owned], "an owner")
        )

    def end(self):
        for member in self.members:
            for life in member.lives:
                life.signal(signal.SIGKILL)

    def logs(self):
        return "".join(life.stderr for member in self.members for life in member.lives)
