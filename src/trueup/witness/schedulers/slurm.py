"""A Slurm job's processes: by cgroup, or under proctrack/pgid and linuxproc by their slurmstepd or environment."""

import re
import socket
from collections.abc import Mapping

from trueup.errors import TrueupError
from trueup.witness.schedulers.base import Claim, Role, Scheduler, name_in, number_in
from trueup.witness.table import Process, Table

_TITLE = re.compile(r"slurmstepd: \[(\d+)\.(\w+)")


class Slurm(Scheduler):
    system = "slurm"
    agents = frozenset({"slurmd", "slurmstepd", "slurmctld", "slurmdbd", "slurmscriptd", "sackd", "munged"})
    variables = frozenset({"SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURMD_NODENAME", "SLURM_SCRIPT_CONTEXT"})
    # Version 1: /slurm[_NODE]/uid_0/job_4/step_0. Version 2: /[NODE_]slurmstepd.scope/job_4/step_0/user/task_0,
    # where from 26.05 an opaque name stands for job_4.
    cgroup = re.compile(
        r"/(?:slurm(?:_(?P<v1>[^/]+))?/uid_\d+|(?:(?P<v2>[^/]+)_)?slurmstepd\.scope)"
        r"/(?:job_(?P<job>\d+)|(?P<opaque>s[0-9A-Z]+))(?:/step_(?P<step>[^/]+)|(?=/)|$)"
    )
    cgroup_trees = ("freezer/slurm", "freezer/slurm_*")
    home = re.compile(r"/slurmd\.service$|slurmstepd\.scope/system$")
    supervisor_suffices = True

    def role(self, process: Process) -> Role | None:
        role = super().role(process)
        return "supervisor" if role and process.name == "slurmstepd" else role

    def by_cgroup(self, match: re.Match[str], table: Table) -> Claim:
        job = match["job"] or self._job_in(match.string[: match.end("opaque")] + "/", table)
        return Claim(job, node=match["v1"] or match["v2"], helper=match["step"] == "extern")

    def _job_in(self, directory: str, table: Table) -> str:
        inside = [
            each for each in table.processes if any(path.startswith(directory) for path in each.cgroups)
        ]
        claims = [
            *map(self.by_supervisor, inside),
            *(self.by_environment(each.environment) for each in inside),
        ]
        if claim := next(filter(None, claims), None):
            return claim.task
        raise TrueupError(f"no process in the cgroup {directory} tells its job")

    def by_supervisor(self, supervisor: Process) -> Claim | None:
        title = _TITLE.match(" ".join(supervisor.arguments))
        return title and Claim(title[1], helper=title[2] == "extern")

    def by_environment(self, environment: Mapping[str, str]) -> Claim | None:
        job, node = number_in(environment, "SLURM_JOB_ID"), name_in(environment, "SLURMD_NODENAME")
        # The shell of `salloc` has a job and no node.
        return None if job is None or node is None else Claim(str(job), node=node)

    def completed(self, claim: Claim, process: Process, parent: Process | None) -> Claim | None:
        environment = process.environment
        # A prolog or an epilog is slurmd's own.
        if environment.get("SLURM_SCRIPT_CONTEXT", "").endswith(("_slurmd", "_slurmctld")):
            return None
        # The extern step holds a `sleep`, but also adopted logins, which are work.
        claim = claim._replace(helper=claim.helper and process.name == "sleep")
        if (own := self.by_environment(environment)) is None:
            return claim
        # Every part of a heterogeneous job has the first part's id in its environment.
        attempt = (number_in(environment, "SLURM_RESTART_COUNT") or 0) if own.task == claim.task else None
        return claim._replace(attempt=attempt, node=claim.node or own.node)

    def may_share_host(self, table: Table) -> bool:
        return None not in _nodes_of_daemons(table)

    def has_several_nodes(self, table: Table) -> bool:
        return len(_nodes_of_daemons(table) - {None}) > 1

    def node(self, given: str | None, table: Table) -> str:
        names = sorted(filter(None, _nodes_of_daemons(table)))
        if given is None and len(names) > 1:
            raise TrueupError(f"this host runs the nodes {', '.join(names)}: choose one with --node")
        return given or (names[0] if names else socket.gethostname().partition(".")[0])


def _nodes_of_daemons(table: Table) -> set[str | None]:
    return {_node_flag(each) for each in table.processes if each.name == "slurmd" and each.arguments}


def _node_flag(slurmd: Process) -> str | None:
    joined = (each[2:] for each in slurmd.arguments if each.startswith("-N"))
    return slurmd.flag("-N") or next(joined, None)
