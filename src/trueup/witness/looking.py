"""One look at a node: read it, attribute its processes, and measure what each task holds."""

import os
import stat
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from trueup.errors import TrueupError
from trueup.messages import SeenTask, WitnessInventory
from trueup.witness import cgroups
from trueup.witness.attribution import attribute
from trueup.witness.copies import Group, groups_of
from trueup.witness.docker import Docker
from trueup.witness.holdings import Holdings
from trueup.witness.procfs import CGROUP_ROOT, TICKS_PER_SECOND, ProcessReader
from trueup.witness.schedulers.base import Scheduler
from trueup.witness.table import Container, Pod, Process, Table
from trueup.witness.telling import Built, seen_tasks

_POD_LOGS = "/var/log/pods"
_RUN = Path("/run")
# The kernel gives the machine's own PID namespace this fixed number.
_MACHINE_PIDS = "pid:[4026531836]"


class Look(NamedTuple):
    node: str | None
    """None until it has been learnt."""
    groups: Sequence[Group]
    tasks: list[SeenTask]
    errors: list[str]
    """With any, the look is partial."""
    why_unnamed: str | None = None

    @property
    def error(self) -> str | None:
        return "; ".join(self.errors) or None

    def named(self) -> str:
        if self.node is None:
            raise TrueupError(self.why_unnamed or self.error)
        return self.node

    def inventory(self, system: str | None, *, obeys: bool = False) -> WitnessInventory:
        return WitnessInventory(
            node=self.named(),
            system=system,
            obeys=obeys,
            tasks=self.tasks,
            partial=bool(self.errors),
            error=self.error,
        )


class Eyes:
    """It remembers from look to look, so that names and the ids of copies stay the same."""

    def __init__(self, scheduler: Scheduler, node: str | None = None) -> None:
        if sys.platform != "linux":
            raise TrueupError("a witness reads /proc and cgroups, so it runs only on Linux")
        self.scheduler, self.reader = scheduler, ProcessReader(scheduler)
        self.node = self._given = node
        self._docker, self._holdings = Docker(), Holdings()
        self._pods: dict[str, Pod] = {}
        self._table, self._groups, self._errors = Table(()), list[Group](), list[str]()
        self._built: Built = {}
        self._sees_the_node = False

    def look(self, *, afresh: bool = False) -> Look:
        """`afresh` reads every process's cgroups again. It raises nothing: what fails is among the errors."""
        try:
            return self._look(afresh)
        except (OSError, TrueupError, ValueError) as error:
            return Look(self.node, [], [], [str(error)])

    def _look(self, afresh: bool) -> Look:
        booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        processes, errors = self.reader.read_all(afresh=afresh)
        table = self._table_of(processes, booted, errors)
        if table != self._table:
            attribution = attribute(self.scheduler, table)
            self._groups = groups_of(self.scheduler, attribution, self._groups)
            self._table, self._errors = table, attribution.errors
            self._pods = {
                each.claim.task: pod for each in self._groups if (pod := table.pods.get(each.claim.task))
            }
        errors += self._errors + self._doubts(table)
        groups, why_unnamed = self._groups, None
        try:
            groups = self._of_this_node(table, errors)
        except TrueupError as error:
            if self.node is not None:
                raise  # Under a name that may now be wrong, healthy work would look misplaced.
            why_unnamed = str(error)
        held, unread = self._holdings.measure(groups, self.reader.stats)

        def date(ticks: int) -> datetime:
            return datetime.fromtimestamp(round(booted + ticks / TICKS_PER_SECOND, 2), UTC)

        return Look(
            self.node,
            groups,
            seen_tasks(self.scheduler, groups, held, date, self._built),
            errors + unread,
            why_unnamed,
        )

    def _table_of(self, processes: list[Process], booted: float, errors: list[str]) -> Table:
        scheduler = self.scheduler
        has_tree = any(True for glob in scheduler.cgroup_trees for _ in CGROUP_ROOT.glob(glob))
        return Table(
            processes,
            self._containers(processes, errors) if scheduler.asks_docker else {},
            self._pods | _pods_by_their_logs() if scheduler.system == "kubernetes" else {},
            _services(processes, booted) if scheduler.variables and not has_tree else frozenset(),
            has_tree,
            os.getpid(),
        )

    def _containers(self, processes: list[Process], errors: list[str]) -> dict[str, Container | None]:
        around = cgroups.enclosures(next((each.cgroups for each in processes if each.pid == 1), ()))
        found = (
            (cgroups.container_of(paths, around), paths) for paths in {each.cgroups for each in processes}
        )
        containers, failed = self._docker.describe(
            {each: cgroups.is_docker(paths, each) for each, paths in found if each}
        )
        errors += failed
        return containers

    def _doubts(self, table: Table) -> list[str]:
        """In a PID namespace of its own, a witness would take the node for empty."""
        self._sees_the_node = (
            self._sees_the_node
            or os.readlink("/proc/self/ns/pid") == _MACHINE_PIDS
            or any(each.name in self.scheduler.agents for each in table.processes)
            or any(all(each.pid != table.witness for each in group.processes) for group in self._groups)
        )
        if self._sees_the_node:
            return []
        return [
            "it is in a PID namespace that shows neither the scheduler nor a task: give it the node's own"
        ]

    def _of_this_node(self, table: Table, errors: list[str]) -> list[Group]:
        self.node = self.scheduler.node(self._given, table)
        named = {node for each in self._groups if (node := each.claim.node)}
        if named and self.node not in named and not self.scheduler.may_share_host(table):
            errors.append(
                f"the tasks here call this node {min(named)}, not {self.node}: give its name with --node"
            )
        groups = [each for each in self._groups if each.claim.node in (None, self.node)]
        if not self.scheduler.has_several_nodes(table):
            return groups
        return [each if each.claim.node else _only_present(each) for each in groups]


def _only_present(group: Group) -> Group:
    """It may be another node's on this host, so it keeps its task from being a ghost and does no more."""
    every = frozenset(each.pid for each in group.processes)
    return group._replace(claim=group.claim._replace(helper=True), owned=True, spared=every)


def _pods_by_their_logs() -> dict[str, Pod]:
    """The kubelet names each directory NAMESPACE_NAME_UID."""
    with suppress(FileNotFoundError):
        names = (name.split("_") for name in os.listdir(_POD_LOGS))
        return {parts[2]: Pod(parts[0], parts[1]) for parts in names if len(parts) == 3 and all(parts)}
    return {}


def _services(processes: list[Process], booted: float) -> frozenset[int]:
    """The processes that have written a pid file as root."""
    written: dict[int, float] = {}
    for path in (*_RUN.glob("*.pid"), *_RUN.glob("*/*.pid")):
        with suppress(OSError, ValueError):
            about = path.lstat()
            if stat.S_ISREG(about.st_mode) and about.st_uid == 0 and about.st_size < 32:
                written[int(path.read_bytes())] = about.st_mtime
    # A file that is older than the process was left by an earlier owner of the pid.
    return frozenset(
        each.pid
        for each in processes
        if written.get(each.pid, 0) + 1 > booted + each.started / TICKS_PER_SECOND
    )
