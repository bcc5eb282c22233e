"""`trueup check mesos` and `--from mesos`."""

import click

from trueup.bridges.mesos.translation import JOB_PATTERN, MesosTranslation
from trueup.bridges.sdk import Bridge


class MesosBridge(Bridge):
    """A Mesos framework's calls and events, from files."""

    options = (
        click.Option(
            ["--job-pattern"],
            metavar="REGEX",
            help="Its one group finds the job in a task's id.  [default: up to the last . or __]",
        ),
    )

    def __init__(self, job_pattern: str | None = None) -> None:
        self._job_pattern = job_pattern or JOB_PATTERN

    def translation(self, now: int, patience: float) -> MesosTranslation:
        return MesosTranslation(self._job_pattern)
