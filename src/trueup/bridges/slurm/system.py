"""A running Slurm. It has no stream of changes, so it is listed again and again."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from trueup.bridges.sdk import Fields, TrueupError
from trueup.bridges.sdk.live import ClusterIdentity, Gap, Plan, Sink, System
from trueup.bridges.slurm.commands import Planner
from trueup.bridges.slurm.programs import Config, Programs
from trueup.bridges.slurm.records import STATES, expand
from trueup.bridges.slurm.translation import SlurmTranslation
from trueup.messages import Command

# The rules hold kills while there has been no sync for 30 s.
_LONGEST_POLL_SECONDS = 20.0
# A controller that is slow to answer is left alone for this many times as long.
_REST = 5
# Below the default `grace`: a job that began while the answer was on its way must not be confirmed as unknown.
_FRESH_SECONDS = 20.0


class Slurm(System):
    def __init__(self, poll: float | None = None) -> None:
        self.name = "Slurm"
        self._programs, self._poll = Programs(), poll
        self._config: Config
        self._translation: SlurmTranslation
        self._asked = self._due = 0.0
        self._synced = True

    @asynccontextmanager
    async def connect(self, epoch: int, patience: float) -> AsyncIterator[SlurmTranslation]:
        self.poll_seconds = self._poll or min(patience / 4, _LONGEST_POLL_SECONDS)
        await self._read_config()
        self._translation = SlurmTranslation(epoch, patience, self._config.time_to_end)
        yield self._translation

    async def identity(self) -> ClusterIdentity:
        """Many clusters have the default name, so the name alone is no id."""
        return ClusterIdentity(f"{self._config.controller}/{self._config.cluster}")

    async def list_all(self, sink: Sink) -> None:
        began = time.monotonic()
        nodes = await self._programs.nodes()
        self._asked = time.monotonic()
        jobs = await self._programs.jobs()
        if not self._config.privileged:
            # PrivateData can be turned on at any time, and squeue does not say what it leaves out.
            await self._read_config()
        if all(STATES.get(job["job_state"], ("", None))[1] in ("queued", "ended") for job in jobs):
            await self._confirm_idle(nodes, jobs)
        now = time.monotonic()
        self._due, self._synced = now + max(self.poll_seconds, _REST * (now - began)), False
        for record in (*nodes, *jobs):
            sink.listed(record)
        if self._translation.complete:
            self._translation.drop_unlisted()

    async def catch_up(self, sink: Sink) -> bool:
        if time.monotonic() >= self._due:
            await self.list_all(sink)
        if not self._translation.complete:
            raise Gap(f"a record of {self.name} could not be read")
        fresh = not self._synced and time.monotonic() - self._asked < _FRESH_SECONDS
        self._synced = True
        return fresh

    async def plan(self, command: Command) -> Plan:
        await self._read_config()
        return await Planner(self._programs, self._translation).plan(command)

    async def _read_config(self) -> None:
        self._config = config = await self._programs.config()
        self.name = f"the Slurm cluster {config.cluster}"
        if config.private and not config.privileged:
            raise TrueupError(
                f"{self.name} has PrivateData={','.join(config.private)}, so this user may not see all of it: "
                "run as root or as SlurmUser, without SLURM_JWT"
            )

    async def _confirm_idle(self, before: list[Fields], jobs: list[Fields]) -> None:
        """Nothing running is believed only if the nodes agree, though their state can lag behind a job's end."""
        busy = _allocated(before) - {node for job in jobs if job["nodes"] for node in expand(job["nodes"])}
        if busy and (busy := busy & _allocated(await self._programs.nodes())):
            raise Gap(f"squeue shows no running job, but the node {min(busy)} is allocated: are jobs hidden?")


def _allocated(nodes: list[Fields]) -> set[str]:
    return {node["name"] for node in nodes if node["state"].startswith(("allocated", "mixed"))}
