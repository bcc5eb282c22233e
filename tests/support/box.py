"""`python -m tests.support.box COMMAND...` runs a command where it can see and signal only what it starts.

The box has PID, network, mount, UTS, IPC and cgroup namespaces of its own, and a cgroup subtree below the caller's.
Its only network is its own loopback, /run is empty, and the machine's /sys and sysctls are read-only. When the
command ends, the kernel ends all that is left in it. It needs root, util-linux and iproute2.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

HOST = "box"
NAMESPACES = ("--pid", "--net", "--mount", "--uts", "--ipc", "--cgroup")
_CGROUPS = "/sys/fs/cgroup"


def inside():
    return socket.gethostname() == HOST and b"--init" in Path("/proc/1/cmdline").read_bytes().split(b"\0")


def run(*command):
    subprocess.run([str(part) for part in command], check=True)


def cover(*directories):
    """Lay an empty directory over each of these, for the box alone."""
    assert inside()
    for directory in filter(os.path.isdir, directories):
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", directory)


def cgroup_mounts():
    """Each hierarchy's mount point, type and options."""
    rows = [line.split()[1:4] for line in Path("/proc/self/mounts").read_text().splitlines()]
    return [row for row in rows if row[1] in ("cgroup", "cgroup2")]


def own_cgroups():
    """The directory of this process's cgroup in each hierarchy that is mounted."""
    mounts = cgroup_mounts()
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for point, kind, options in mounts:
            if controllers.split(",")[0] in (options.split(",") if kind == "cgroup" else [""]):
                yield Path(point + path)
                break


@contextmanager
def _subtree():
    made = []
    try:
        for parent in own_cgroups():
            child = parent / f"box-{os.getpid()}"
            child.mkdir()
            made.append(child)
            # In version 1 a new cpuset admits no process until it has CPUs and memory.
            if (child / "cpuset.mem_exclusive").exists():
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (child / name).write_text((parent / name).read_text())
        yield made
    finally:
        _remove(made)


def _remove(roots):
    deadline = time.monotonic() + 30
    while left := [root for root in roots if root.exists()]:
        assert time.monotonic() < deadline, f"processes are left in {left}"
        for root in left:
            for directory, _, files in os.walk(root, topdown=False):
                with suppress(OSError):
                    if "freezer.state" in files:
                        Path(directory, "freezer.state").write_text("THAWED")
                    os.rmdir(directory)
        time.sleep(0.05)


def _enter(command):
    if os.geteuid() != 0:
        sys.exit("These tests make namespaces and cgroups, which needs root.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _subtree() as cgroups:

        def join():
            for cgroup in cgroups:
                (cgroup / "cgroup.procs").write_text("0")

        unshare = ["setpriv", "--pdeathsig", "KILL", "unshare", *NAMESPACES, "--kill-child", "--mount-proc"]
        init = [sys.executable, "-I", __file__, "--init"]
        return subprocess.run([*unshare, *init, *command], preexec_fn=join, close_fds=False).returncode


def _furnish():
    socket.sethostname(HOST)
    run("ip", "link", "set", "lo", "up")
    # AI_ADDRCONFIG, which Slurm asks for, finds nothing on a machine whose one address is 127.0.0.1.
    run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")

    hierarchies = cgroup_mounts()
    run("umount", "--lazy", "/sys")
    run("mount", "-t", "sysfs", "-o", "ro", "sysfs", "/sys")
    if all(point != _CGROUPS for point, _, _ in hierarchies):
        cover(_CGROUPS)
    for point, kind, options in hierarchies:
        os.makedirs(point, exist_ok=True)
        run("mount", "-t", kind, "-o", options, kind, point)

    # The sysctls under net belong to the namespace. The others are the machine's.
    for point in ("/proc/sys", "/proc/sys/net"):
        run("mount", "--bind", point, point)
    run("mount", "-o", "remount,bind,ro", "/proc/sys")

    cover("/run")
    Path("/run/hosts").write_text(f"127.0.0.1 localhost {HOST}\n")
    run("mount", "--bind", "/run/hosts", "/etc/hosts")


def _init(command):
    """Process 1: it adopts and reaps orphans until the command ends."""
    assert os.getpid() == 1
    _furnish()
    child = os.posix_spawnp(command[0], command, os.environ)
    while (ended := os.wait())[0] != child:
        pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    sys.exit(_init(sys.argv[2:]) if sys.argv[1] == "--init" else _enter(sys.argv[1:]))
