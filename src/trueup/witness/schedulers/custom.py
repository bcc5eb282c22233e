"""Any other scheduler, by the environment variables or Docker labels that name its jobs and tasks."""

import socket
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from trueup.witness.schedulers.base import Claim, Scheduler, name_in, number_in
from trueup.witness.table import Container, Table


class Marks(NamedTuple):
    """The names of three variables, or of three labels."""

    job: str | None = None
    task: str | None = None
    attempt: str | None = None

    def claim(self, values: Mapping[str, str]) -> Claim | None:
        job, task = name_in(values, self.job), name_in(values, self.task)
        if job is None or task is None:
            return None
        return Claim(task, job, attempt=number_in(values, self.attempt))


class Custom(Scheduler):
    """With `within`, an environment counts only in the cgroups that match one of those globs, and below them."""

    def __init__(
        self, variables: Marks, labels: Marks, within: Sequence[str] = (), spared: Iterable[str] = ()
    ) -> None:
        super().__init__(spared)
        self._variables, self._labels = variables, labels
        self._within = [glob.rstrip("/") + "/*" for glob in within]
        self.variables = frozenset(filter(None, variables))
        self.asks_docker = any(labels)

    def by_label(self, container: Container) -> Claim | None:
        return self._labels.claim(container.labels)

    def by_environment(self, environment: Mapping[str, str]) -> Claim | None:
        return self._variables.claim(environment)

    def trusts(self, cgroups: Sequence[str], births: set[tuple[str, ...]]) -> bool:
        return self.trusts_container(cgroups)

    def trusts_container(self, cgroups: Sequence[str]) -> bool:
        return not self._within or any(
            fnmatchcase(f"{path}/", glob) for path in cgroups for glob in self._within
        )

    def node(self, given: str | None, table: Table) -> str:
        return given or socket.gethostname()
