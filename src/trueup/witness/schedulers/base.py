"""What attribution asks of a scheduler. Each answer is None where that kind of mark says nothing."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from trueup.messages.limits import MAX_NAME_LENGTH
from trueup.witness.table import Container, Process, Table

Role = Literal["supervisor", "agent"]
"""A supervisor is the parent of one task's processes. An agent serves the whole node."""
Evidence = Literal["label", "cgroup", "parent", "environment"]

NAME_BYTES = 15
_RUNTIME_SUPERVISORS = frozenset({"containerd-shim", "conmon", "conmonrs"})
_RUNTIMES = frozenset({"containerd", "dockerd", "crio", "cri-dockerd"})


class Claim(NamedTuple):
    """Whose a process is."""

    task: str
    job: str | None = None
    namespace: str | None = None
    name: str | None = None
    local: bool = False
    part: str | None = None
    attempt: int | None = None
    container: str | None = None
    helper: bool = False
    node: str | None = None
    """Where several nodes can share a host."""


class Scheduler:
    system: str | None = None
    agents: frozenset[str] = frozenset()
    """The names of its daemons."""
    variables: frozenset[str] = frozenset()
    """All that is kept of an environment."""
    cgroup: re.Pattern[str] | None = None
    """It matches the path of a task's cgroup."""
    cgroup_trees: tuple[str, ...] = ()
    """Globs under /sys/fs/cgroup, for the root that it makes if it gives tasks cgroups."""
    home: re.Pattern[str] | None = None
    """It matches the cgroups in which a task is born if it gets none of its own."""
    asks_docker = False
    supervisor_suffices = False
    """A task is there for as long as its supervisor is, even with no process of its own."""
    one_supervisor_each = False
    """One supervisor lasts for a task's whole run, so whatever is older than that is from an earlier one."""

    def __init__(self, spared: Iterable[str] = ()) -> None:
        self._spared = frozenset(name.encode()[:NAME_BYTES].decode(errors="replace") for name in spared)
        self.daemon_names = self.agents | self._spared | _RUNTIMES | _RUNTIME_SUPERVISORS

    def key(self, job: str | None, task: str) -> tuple[str, str]:
        """What tells a task from the others. The known schedulers' ids do that without the job."""
        return ("" if self.system else job or ""), task

    def role(self, process: Process) -> Role | None:
        if process.name in self._spared:
            return "agent"
        if not process.arguments:
            return None
        return "supervisor" if process.name in _RUNTIME_SUPERVISORS else "agent"

    def by_label(self, container: Container) -> Claim | None:
        return None

    def by_cgroup(self, match: re.Match[str], table: Table) -> Claim | None:
        return None

    def by_supervisor(self, supervisor: Process) -> Claim | None:
        return None

    def by_environment(self, environment: Mapping[str, str]) -> Claim | None:
        return None

    def completed(self, claim: Claim, process: Process, parent: Process | None) -> Claim | None:
        """The claim of the topmost of a task's processes, with what that adds. Its descendants inherit it."""
        return claim

    def trusts(self, cgroups: Sequence[str], births: set[tuple[str, ...]]) -> bool:
        """Whether an environment counts here. `births` are the cgroups of its daemons and of process 1."""
        return cgroups in births or any(self.home and self.home.search(path) for path in cgroups)

    def trusts_container(self, cgroups: Sequence[str]) -> bool:
        """Whether the environment of a container counts, if Docker does not know that container."""
        return False

    def may_share_host(self, table: Table) -> bool:
        """Whether tasks that name another node can rightly be here."""
        return False

    def has_several_nodes(self, table: Table) -> bool:
        return False

    def node(self, given: str | None, table: Table) -> str:
        """The node's name in the scheduler's records. It may read the node. Raises TrueupError."""
        raise NotImplementedError


def name_in(marks: Mapping[str, str], key: str | None) -> str | None:
    value = marks.get(key or "", "")
    return value if 0 < len(value) <= MAX_NAME_LENGTH // 2 - 1 else None


def number_in(marks: Mapping[str, str], key: str | None) -> int | None:
    value = marks.get(key or "", "")
    return int(value) if re.fullmatch(r"[0-9]{1,18}", value) else None
