"""Reads processes from /proc. A look costs one small read for each: the rest is kept until it may have changed."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from trueup.errors import TrueupError
from trueup.witness.schedulers.base import Scheduler
from trueup.witness.table import Process

CGROUP_ROOT = Path("/sys/fs/cgroup")
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
GONE = (FileNotFoundError, ProcessLookupError)
_CHUNK = 4096
_KERNEL_THREAD, _EXITING = 0x200000, 0x4
# A process is moved to its cgroup just after it is born, and seldom later.
_YOUNG_LOOKS, _REREAD_EVERY = 2, 30


class Stat(NamedTuple):
    name: str
    parent: int
    started: int
    program: tuple[bytes, ...]
    """Where its environment lies in memory, which changes when it runs another program."""
    exiting: bool
    headless: bool
    """Its first thread has ended, and others run on."""
    cpu_ticks: int
    resident_pages: int


def read(path: str, directory: int | None = None) -> bytes:
    """Several times as fast as `open`. The files that are read here give all that they have to a large enough read."""
    descriptor = os.open(path, os.O_RDONLY, dir_fd=directory)
    try:
        data = more = os.read(descriptor, _CHUNK)
        while len(more) == _CHUNK:
            data += (more := os.read(descriptor, _CHUNK))
        return data
    finally:
        os.close(descriptor)


def parse_stat(data: bytes) -> Stat | None:
    """None for a kernel thread, and for a process that has ended and only waits to be reaped."""
    # The name may itself hold spaces and brackets.
    head, _, tail = data.rpartition(b")")
    fields = tail.split()
    if not fields:
        return None
    flags, ended = int(fields[6]), fields[0] in (b"Z", b"X")
    if flags & _KERNEL_THREAD or (ended and int(fields[17]) <= 1):
        return None
    return Stat(
        head.partition(b"(")[2].decode(errors="replace"),
        int(fields[1]),
        int(fields[19]),
        tuple(fields[47:49]),
        bool(flags & _EXITING),
        ended,
        int(fields[11]) + int(fields[12]),
        int(fields[21]),
    )


def open_files(pid: int) -> Iterator[str]:
    directory = os.open(f"/proc/{pid}/fd", os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in os.listdir(directory):
            with suppress(*GONE):
                yield os.readlink(name, dir_fd=directory)
    finally:
        os.close(directory)


class _Kept(NamedTuple):
    process: Process
    program: tuple[bytes, ...]
    since: int
    """The look at which it began to run this program."""


class ProcessReader:
    def __init__(self, scheduler: Scheduler) -> None:
        self._variables = {name.encode(): name for name in scheduler.variables}
        self._daemon_names = scheduler.daemon_names
        self._kept: dict[int, _Kept] = {}
        self._parsed: dict[bytes, Stat] = {}
        self._looks = 0
        self._origins: dict[str, str] | None = None
        self._paths = lru_cache(4096)(self._parse_cgroups)
        self.stats: dict[int, Stat] = {}
        """Of the last look."""

    def read_all(self, *, afresh: bool = False) -> tuple[list[Process], list[str]]:
        """The live processes, and what could not be read."""
        if self._origins is None:
            self._origins = _namespace_origins()
        self._looks += 1
        kept, stats, failures = {}, {}, dict[str, list[int]]()
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        earlier, self._parsed = self._parsed, {}
        for pid in pids:
            try:
                # The line of a process that has slept since the last look is the same.
                line = read(f"/proc/{pid}/stat")
                if stat := earlier.get(line) or parse_stat(line):
                    self._parsed[line] = stat
                    kept[pid], stats[pid] = self._read(pid, stat, afresh, failures), stat
            except GONE:
                pass
            except OSError as error:
                failures.setdefault(cannot_read(error), []).append(pid)
        self._kept, self.stats = kept, stats
        errors = [describe_failure(cause, failed) for cause, failed in failures.items()]
        if 1 not in pids:
            errors.append("/proc hides other users' processes")
        return [each.process for each in kept.values()], errors

    def is_still(self, process: Process, directory: int) -> bool:
        """Whether this open /proc/PID is of the same process, with the same program and in the same cgroups."""
        stat, kept = parse_stat(read("stat", directory)), self._kept.get(process.pid)
        if stat is None or kept is None:
            return False
        if (stat.started, stat.name, stat.program) != (process.started, process.name, kept.program):
            return False
        return stat.exiting or self._paths(read("cgroup", directory)) == process.cgroups

    def _read(self, pid: int, stat: Stat, afresh: bool, failures: dict[str, list[int]]) -> _Kept:
        old = self._kept.get(pid)
        if old and old.process.started != stat.started:
            old = None
        if old and stat.exiting:
            # It has given up its memory and its cgroups, but may hold a device for long.
            return old._replace(program=stat.program)
        same = old is not None and old.program == stat.program
        if old and same and (old.process.name, old.process.parent) == (stat.name, stat.parent):
            due = self._looks - old.since <= _YOUNG_LOOKS or (pid + self._looks) % _REREAD_EVERY == 0
            if not due and not afresh:
                return old
        home = f"/proc/{pid}"
        if stat.headless:
            home += f"/task/{max(os.listdir(f'{home}/task'), key=lambda thread: thread != str(pid))}"
        paths, program = self._paths(read(f"{home}/cgroup")), stat.program
        try:
            # A program that sets its title overwrites its environment, so the first reading stands.
            environment = old.process.environment if old and same else self._environment(home)
        except PermissionError as error:
            failures.setdefault(cannot_read(error), []).append(pid)
            environment, program = {}, ()
        arguments = _arguments(home) if stat.name in self._daemon_names else ()
        process = Process(pid, stat.parent, stat.started, stat.name, paths, environment, arguments)
        return _Kept(process, program, old.since if old and same else self._looks)

    def _environment(self, home: str) -> dict[str, str]:
        found: dict[str, str] = {}
        if self._variables:
            with suppress(ProcessLookupError):  # It is exiting.
                data = b"\0" + read(f"{home}/environ") + b"\0"
                for key, name in self._variables.items():
                    if (at := data.find(b"\0" + key + b"=")) >= 0:
                        start = at + len(key) + 2
                        found[name] = data[start : data.index(b"\0", start)].decode(errors="replace")
        return found

    def _parse_cgroups(self, data: bytes) -> tuple[str, ...]:
        origins = self._origins or {}
        paths = (
            posixpath.normpath(origins[hierarchy] + path) if hierarchy in origins else path
            for hierarchy, path in _hierarchies(data)
        )
        return tuple(dict.fromkeys(path.removesuffix(" (deleted)") for path in paths))


def cannot_read(error: OSError) -> str:
    return f"cannot read /proc/PID/{posixpath.basename(str(error.filename or ''))}: {error.strerror}"


def describe_failure(cause: str, pids: list[int]) -> str:
    return f"{cause} (pid {pids[0]}" + (f" and {len(pids) - 1} more)" if len(pids) > 1 else ")")


def _arguments(home: str) -> tuple[str, ...]:
    """A daemon in a PID namespace further in, as in Docker in Docker, is only somebody's workload."""
    pids = read(f"{home}/status").partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
    return (
        ()
        if len(pids) > 1
        else tuple(read(f"{home}/cmdline").decode(errors="replace").rstrip("\0").split("\0"))
    )


def _hierarchies(data: bytes) -> list[tuple[str, str]]:
    rows = (line.split(":", 2) for line in data.decode(errors="replace").split("\n"))
    return [(row[1], row[2]) for row in rows if len(row) == 3]


def _namespace_origins() -> dict[str, str]:
    """In a container, the kernel gives paths relative to the container's own cgroup. This finds where that is."""
    relative = [name for name, path in _hierarchies(read("/proc/1/cgroup")) if path.startswith("/..")]
    own, unified = dict(_hierarchies(read("/proc/self/cgroup"))), (CGROUP_ROOT / "cgroup.procs").exists()
    roots = {
        name: CGROUP_ROOT if unified else CGROUP_ROOT / (name.removeprefix("name=") or "unified")
        for name in relative
    }
    # No scheduler uses a hierarchy that is not mounted.
    origins = {
        name: _own_cgroup(root).removesuffix(own[name].rstrip("/"))
        for name, root in roots.items()
        if root.is_dir()
    }
    if relative and not (origins and all(origins.values())):
        raise TrueupError(f"it is in a cgroup namespace: mount the node's own {CGROUP_ROOT} there, read-only")
    return origins


def _own_cgroup(root: Path) -> str:
    for directory, _, _ in os.walk(root):
        with suppress(OSError):
            if str(os.getpid()) in Path(directory, "cgroup.procs").read_text().split():
                return directory.removeprefix(str(root))
    return ""
