"""An allocation's processes: by Docker's label or by cgroup, or on a client without root by their executor."""

import re
from collections.abc import Iterable, Mapping, Sequence

from trueup.witness.schedulers.base import Claim, Role, Scheduler, name_in
from trueup.witness.schedulers.nomad_client import UUID, ClientFinder
from trueup.witness.table import Container, Process, Table

_EXECUTOR_LOG = re.compile(rf"/({UUID})/([^/\"]+)/executor\.out")
_ROLES: dict[str, Role] = {
    "agent": "agent",
    "executor": "supervisor",
    "logmon": "supervisor",
    "docker_logger": "supervisor",
}


class Nomad(Scheduler):
    system = "nomad"
    agents = frozenset({"nomad"})
    variables = frozenset({"NOMAD_ALLOC_ID", "NOMAD_TASK_NAME", "NOMAD_NAMESPACE", "NOMAD_JOB_ID"})
    # Version 1: /nomad/ALLOC.TASK. Version 2: /nomad.slice/share.slice/ALLOC.TASK.scope.
    cgroup = re.compile(
        rf"/nomad(?:\.slice)?(?:/(?:share|reserved?)(?:\.slice)?)?/(?P<alloc>{UUID})\.(?P<task>[^/]+?)"
        r"(?:\.scope)?(?:/|$)"
    )
    cgroup_trees = ("freezer/nomad", "nomad.slice")
    home = re.compile(r"/nomad\.service$")
    asks_docker = True
    one_supervisor_each = True

    def __init__(self, spared: Iterable[str] = ()) -> None:
        super().__init__(spared)
        self._client = ClientFinder()

    def role(self, process: Process) -> Role | None:
        if process.name == "nomad":
            # Any other use of the program, such as `nomad monitor`, can be a task.
            return _ROLES.get("".join(process.arguments[1:2]))
        return super().role(process)

    def by_label(self, container: Container) -> Claim | None:
        alloc = container.labels.get("com.hashicorp.nomad.alloc_id", "")
        if not re.fullmatch(UUID, alloc):
            return None
        if container.name == f"nomad_init_{alloc}":
            return Claim(alloc, helper=True)
        task = container.name.removesuffix(f"-{alloc}")
        return Claim(alloc, part=task if task and task != container.name else None)

    def by_cgroup(self, match: re.Match[str], table: Table) -> Claim:
        return Claim(match["alloc"], part=match["task"])

    def by_supervisor(self, supervisor: Process) -> Claim | None:
        log = _EXECUTOR_LOG.search(" ".join(supervisor.arguments[2:]))
        return log and Claim(log[1], part=log[2])

    def by_environment(self, environment: Mapping[str, str]) -> Claim | None:
        alloc = environment.get("NOMAD_ALLOC_ID", "")
        return (
            Claim(alloc, part=name_in(environment, "NOMAD_TASK_NAME")) if re.fullmatch(UUID, alloc) else None
        )

    def completed(self, claim: Claim, process: Process, parent: Process | None) -> Claim:
        environment = process.environment
        namespace, job = name_in(environment, "NOMAD_NAMESPACE"), name_in(environment, "NOMAD_JOB_ID")
        if environment.get("NOMAD_ALLOC_ID") != claim.task or namespace is None:
            return claim
        return claim._replace(namespace=namespace, job=job and f"{namespace}/{job}")

    def trusts_container(self, cgroups: Sequence[str]) -> bool:
        return True

    def node(self, given: str | None, table: Table) -> str:
        agents = [each for each in table.processes if each.name == "nomad" and self.role(each) == "agent"]
        return self._client.node(given, agents)
