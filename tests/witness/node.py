"""Real processes in real cgroups, with no scheduler. Only for use in a box."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import box

_ROOT = Path("/sys/fs/cgroup")
HIERARCHY = _ROOT if (_ROOT / "cgroup.procs").exists() else _ROOT / "freezer"


def sleepers(number):
    """The pids of the live processes that run `sleep NUMBER`, oldest first."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            words = process.cmdline()
            if words[1:] == [str(number)] and words[0].endswith("sleep"):
                found.append(process.pid)
    return found


def move(pid, cgroup):
    directory = HIERARCHY / cgroup.lstrip("/")
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "cgroup.procs").write_text(str(pid))


class Node:
    def __init__(self, directory):
        assert box.inside()
        self._directory, self._started = directory, []

    def start(self, *command, cgroup=None, **environment):
        process = subprocess.Popen(
            command or ["sleep", "9000"],
            env={"PATH": os.environ["PATH"], **environment},
            preexec_fn=cgroup and (lambda: move(0, cgroup)),
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def named(self, name):
        """A command that sleeps under this name."""
        return shutil.copy(shutil.which("sleep"), self._directory / name), "9000"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
            process.wait()
        for directory, _, _ in os.walk(HIERARCHY, topdown=False):
            with suppress(OSError):
                os.rmdir(directory)
