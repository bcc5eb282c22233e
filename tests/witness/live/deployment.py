"""trueup beside a real node: a worker, the bridge and the witness."""

import os
from pathlib import Path
from signal import SIGKILL, SIGTERM

from tests.bridges.live.scene import Scene
from tests.support.processes import flags
from tests.support.waiting import eventually
from trueup.client.client import client_for
from trueup.messages import Policy

# WITNESS_ROUNDS=20 is the long form of the churn.
ROUNDS = int(os.environ.get("WITNESS_ROUNDS", "1"))

DEPLOY = Path(__file__).parents[3] / "deploy"
WAIT = 120


class Deployment(Scene):
    def __init__(self, connection, processes, log, system, environment):
        super().__init__(connection, processes, log)
        self._system, self._environment, self.parts = system, environment, {}

    async def start(self, patience, apply, beside=("bridge", "witness")):
        """`apply` names those of `bridge` and `witness` that act."""
        self.patience, self.apply = patience, apply
        async with client_for(self.connection) as client:
            await client.publish(Policy(grace=2.0, exit_grace=1.0, retry=2.0, force_after=3.0))
        for names in (["run"], beside):
            for name in names:
                self._launch(name)
            for name in names:
                await self._ready(name)

    async def restart(self, name, crash=False):
        await self.parts[name].stop(SIGKILL if crash else SIGTERM)
        self._launch(name)
        await self._ready(name)

    def _launch(self, name):
        own = {
            "run": ["--session-timeout", 3],
            "bridge": [self._system, "--patience", f"{self.patience}s"],
            "witness": [self._system, "--interval", 0.5],
        }[name]
        acts = ["--apply"] if name in self.apply else []
        self.parts[name] = self._processes.start(
            name, *own, *acts, *flags(self.connection), env=self._environment
        )

    async def _ready(self, name):
        await self.parts[name].logged({"run": "Ready:", "bridge": "Following", "witness": "Watching"}[name])

    async def add_key(self, node, directory):
        added = await self._processes.run("keys", "add", node, *flags(self.connection))
        assert added.returncode == 0, added.stderr
        [key] = directory.glob("*.key")
        return key

    async def check_here(self, *arguments):
        command = ["check", self._system, "--here", "--patience", "0s", *arguments]
        return await self._processes.run(*command, env=self._environment)

    async def named(self, kind, *tasks):
        """Wait for a finding of this kind about each task."""

        async def all_found():
            return set(tasks) <= {each.get("task") for each in await self.findings() if each["kind"] == kind}

        await eventually(all_found, f"{kind} findings for {tasks}", WAIT)

    async def show(self):
        """pytest prints this when the test has failed."""
        print(*await self.findings(), *await self.corrections(), sep="\n")
        print(*(e for e in self.log.events if e.get("witness") and e["type"] != "heartbeat"), sep="\n")

    async def subjects(self):
        """The tasks, or else the kinds, of all findings and of all commands but probes."""
        said = [*await self.findings(), *await self.corrections()]
        return {each.get("task") or each.get("kind") or each["action"] for each in said}
