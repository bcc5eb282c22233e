"""Made-up process tables."""

from trueup.witness.attribution import attribute
from trueup.witness.copies import groups_of
from trueup.witness.table import Process, Table

ALLOC, OTHER_ALLOC = "370ced3a-8a1e-2334-6330-ea2427c5d009", "b1af60cf-f9c4-2b0f-84b3-3b0c65e1d6a3"
UID = "66acefac-1894-465a-b6f2-669d9cbcee9c"
ONE, TWO, THREE, FOUR = ("1a" * 32, "2b" * 32, "3c" * 32, "4d" * 32)


def process(pid, parent=1, name="work", cgroup="/", **environment):
    """It started at its pid, so a higher one is younger."""
    return Process(pid, parent, pid, name, (cgroup,) if isinstance(cgroup, str) else cgroup, environment)


def daemon(pid, *arguments, parent=1, cgroup="/", **environment):
    name = arguments[0].rpartition("/")[2].partition(":")[0][:15]
    return process(pid, parent, name, cgroup, **environment)._replace(arguments=arguments)


def executor(pid, alloc=ALLOC, task="main", **more):
    return daemon(
        pid, "/bin/nomad", "executor", f'{{"LogFile":"/data/alloc/{alloc}/{task}/executor.out"}}', **more
    )


def shim(pid, container, namespace="k8s.io", **more):
    return daemon(pid, "/usr/bin/containerd-shim-runc-v2", "-namespace", namespace, "-id", container, **more)


def groups(scheduler, *processes, earlier=(), init="/", **table):
    processes = [process(1, 0, "systemd", init), *processes]
    return groups_of(scheduler, attribute(scheduler, Table(processes, **table)), earlier)


def pids(found):
    """Each copy as its task and its pids."""
    return [(group.claim.task, [each.pid for each in group.processes]) for group in found]
