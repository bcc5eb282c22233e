"""Whose each process is. It reads nothing but the table.

The marks count in this order: Docker's label, the cgroup, descent from the scheduler's supervisor, and last the
environment. Anyone can set that, and whatever a task starts inherits it, so it counts only where nothing better can.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from trueup.errors import TrueupError
from trueup.witness import cgroups
from trueup.witness.schedulers.base import NAME_BYTES, Claim, Evidence, Role, Scheduler
from trueup.witness.table import Process, Table

# A job may restart one of these, which then has the job's environment but serves the node.
_SERVICES = frozenset(
    name[:NAME_BYTES]
    for name in """sshd sshd-session dropbear systemd init cron crond atd rsyslogd syslog-ng chronyd ntpd dbus-daemon
    sssd nscd nslcd automount rpcbind rpc.statd munged slurmd kubelet consul nvidia-persistenced nv-hostengine
    nv-fabricmanager""".split()  # noqa: SIM905
)


class Member(NamedTuple):
    process: Process
    claim: Claim
    evidence: Evidence
    top: Process
    """Its furthest ancestor within the task, or itself."""
    supervisor: Process | None
    """The task's own, if it descends from one."""


@dataclass
class Attribution:
    members: dict[int, Member] = field(default_factory=dict)
    """By pid, oldest first."""
    spared: set[int] = field(default_factory=set)
    """Members that are never signalled."""
    supervisors: list[tuple[Process, Claim]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class _Place(NamedTuple):
    """What some cgroups say of every process in them."""

    claim: Claim | None = None
    evidence: Evidence = "cgroup"
    container: str | None = None
    closed: bool = False
    """Nothing in there is the scheduler's, whatever its environment says."""


def attribute(scheduler: Scheduler, table: Table) -> Attribution:
    return _Attributing(scheduler, table).run()


class _Attributing:
    def __init__(self, scheduler: Scheduler, table: Table) -> None:
        self._scheduler, self._table, self._result = scheduler, table, Attribution()
        self._by_pid = {each.pid: each for each in sorted(table.processes, key=lambda p: (p.started, p.pid))}
        self._roles: dict[int, Role] = {p.pid: role for p in table.processes if (role := scheduler.role(p))}
        first = self._by_pid.get(1)
        self._around = cgroups.enclosures(first.cgroups if first else ())
        self._places = {
            paths: self._place(paths) for paths in dict.fromkeys(p.cgroups for p in table.processes)
        }
        own = (each for each in table.processes if each.name in scheduler.agents and each.pid in self._roles)
        self._births = {first.cgroups if first else (), *(each.cgroups for each in own)}
        self._tracks = table.has_cgroup_tree or any(
            place.claim and place.evidence == "cgroup" for place in self._places.values()
        )
        self._supervisors: dict[int, Process] = {}
        self._supervised: dict[int, Claim] = {}
        self._left_out: dict[int, str] = {}
        """Those that bear a task's mark and are not that task's. Nor are their descendants with that mark."""
        self._by_container: dict[str, Claim | None] = {}
        self._witness_line: set[int] = set()
        pid = table.witness
        while pid in self._by_pid and pid not in self._witness_line:
            self._witness_line.add(pid)
            pid = self._by_pid[pid].parent

    def run(self) -> Attribution:
        # Oldest first, so that a parent is settled before its children.
        for process in self._by_pid.values():
            if self._roles.get(process.pid) == "supervisor":
                self._note_supervisor(process)
                continue
            if supervisor := self._supervisors.get(process.parent):
                self._supervisors[process.pid] = supervisor
            if marked := self._mark(process, supervisor):
                self._admit(process, *marked, supervisor)
        return self._result

    def _note_supervisor(self, process: Process) -> None:
        self._supervisors[process.pid] = process
        if claim := self._scheduler.by_supervisor(process):
            self._supervised[process.pid] = claim
            placed = self._places[process.cgroups].claim
            node = placed.node if placed and placed.task == claim.task else None
            self._result.supervisors.append((process, claim._replace(node=node)))

    def _place(self, paths: tuple[str, ...]) -> _Place:
        scheduler, known = self._scheduler, self._table.containers
        container = cgroups.container_of(paths, self._around)
        if container and (docker := known.get(container)) and (claim := scheduler.by_label(docker)):
            return _Place(claim._replace(container=container), "label")
        if scheduler.cgroup and (match := cgroups.find(scheduler.cgroup, paths, self._around)):
            try:
                return _Place(scheduler.by_cgroup(match, self._table))
            except TrueupError as error:
                self._result.errors.append(str(error))
                return _Place(closed=True)
        return _Place(container=container, closed=container in known)

    def _mark(self, process: Process, supervisor: Process | None) -> tuple[Claim, Evidence] | None:
        place, scheduler = self._places[process.cgroups], self._scheduler
        if place.claim:
            return place.claim, place.evidence
        if place.closed:
            return None
        if place.container:
            # No runtime speaks for it. Its first process has the environment that it was made with.
            if place.container not in self._by_container:
                trusted = scheduler.trusts_container(process.cgroups)
                made = scheduler.by_environment(process.environment) if trusted else None
                self._by_container[place.container] = made and made._replace(container=place.container)
            claim = self._by_container[place.container]
            return (claim, "environment") if claim else None
        if supervisor and (claim := self._supervised.get(supervisor.pid)):
            return claim, "parent"
        if self._tracks or not scheduler.trusts(process.cgroups, self._births):
            return None
        parent = self._result.members.get(process.parent)
        claim = scheduler.by_environment(process.environment) or (parent.claim if parent else None)
        return (claim, "environment") if claim else None

    def _admit(self, process: Process, claim: Claim, evidence: Evidence, supervisor: Process | None) -> None:
        members, top = self._result.members, process
        parent = members.get(process.parent)
        if self._left_out.get(process.parent) == claim.task or self._serves_node(process, claim, evidence):
            self._left_out[process.pid] = claim.task
            return
        if parent and _continues(parent.claim, claim):
            claim, top = parent.claim, parent.top
        elif completed := self._scheduler.completed(claim, process, self._by_pid.get(process.parent)):
            claim = completed
            if parent and parent.evidence == "environment" and self._differ(parent.claim, claim):
                # It starts other tasks, so it may be the scheduler's daemon.
                self._result.spared.add(parent.process.pid)
        else:
            self._left_out[process.pid] = claim.task
            return
        supervised = supervisor and self._supervised.get(supervisor.pid)
        is_its_own = supervised and (supervised.task, supervised.part) == (claim.task, claim.part)
        members[process.pid] = Member(process, claim, evidence, top, supervisor if is_its_own else None)
        if process.pid in self._roles or process.pid == 1:
            self._result.spared.add(process.pid)

    def _differ(self, one: Claim, other: Claim) -> bool:
        return self._scheduler.key(one.job, one.task) != self._scheduler.key(other.job, other.task)

    def _serves_node(self, process: Process, claim: Claim, evidence: Evidence) -> bool:
        if self._roles.get(process.parent) == "supervisor":
            return False  # The scheduler started it as the task.
        if process.pid in self._roles:
            return True
        if claim.container or evidence == "cgroup":
            return False
        if evidence == "environment" and process.pid in self._witness_line:
            return True
        return process.name in _SERVICES or process.pid in self._table.services


def _continues(parent: Claim, child: Claim) -> bool:
    same = (parent.task, parent.container, parent.part) == (child.task, child.container, child.part)
    return same and child.job in (None, parent.job) and child.attempt in (None, parent.attempt)
