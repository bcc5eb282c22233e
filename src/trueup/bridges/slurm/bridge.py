"""`trueup bridge slurm` and `trueup check slurm`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from trueup.bridges.sdk import Bridge, Fields
from trueup.bridges.slurm import tables
from trueup.bridges.slurm.translation import SlurmTranslation

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster, System


class SlurmBridge(Bridge):
    """A Slurm cluster, read with the squeue, sinfo and scontrol that are on PATH."""

    can_apply = True
    prompt = tables.PROMPT
    options = (
        click.Option(
            ["--poll"],
            metavar="SECONDS",
            type=click.IntRange(1, 3600),
            help="How long a bridge waits between listings.  [default: a quarter of the patience, at most 20]",
        ),
    )

    def __init__(self, poll: int | None = None) -> None:
        self._poll = poll

    def translation(self, now: int, patience: float) -> SlurmTranslation:
        return SlurmTranslation(0, patience)

    def read_text(self, lines: Iterable[str]) -> Iterable[Fields]:
        return tables.read_tables(lines)

    def system(self, kafka: "KafkaCluster | None") -> "System":
        from trueup.bridges.slurm.system import Slurm

        return Slurm(self._poll)
