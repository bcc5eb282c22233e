"""What one look has read of a node. Attribution is a pure function of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    parent: int
    started: int
    """Clock ticks since boot. With the pid, it tells a process from every other."""
    name: str
    """The kernel keeps its first 15 bytes."""
    cgroups: tuple[str, ...] = ()
    """Its distinct paths, over all hierarchies."""
    environment: Mapping[str, str] = {}
    """Only the variables that the scheduler names its tasks by."""
    arguments: tuple[str, ...] = ()
    """Only of a process that has a daemon's name and is in the node's own PID namespace."""

    @property
    def identity(self) -> tuple[int, int]:
        return self.pid, self.started

    def flag(self, *names: str) -> str | None:
        """The value of `NAME VALUE` or `NAME=VALUE` among its arguments."""
        for argument, following in zip(self.arguments, (*self.arguments[1:], None), strict=False):
            name, equals, value = argument.partition("=")
            if name in names:
                return value if equals else following
        return None


class Container(NamedTuple):
    name: str
    labels: Mapping[str, str]


class Pod(NamedTuple):
    namespace: str
    name: str


@dataclass(frozen=True)
class Table:
    processes: Sequence[Process]
    containers: Mapping[str, Container | None] = field(default_factory=dict)
    """Docker's word, by container id. None means that Docker should have answered, and did not."""
    pods: Mapping[str, Pod] = field(default_factory=dict)
    """By uid."""
    services: frozenset[int] = frozenset()
    """The pids in the node's pid files."""
    has_cgroup_tree: bool = False
    """The scheduler has made its root cgroup, so it gives its tasks cgroups."""
    witness: int = 0
    """The pid of the process that looked."""
