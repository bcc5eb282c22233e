"""`trueup bridge custom`, `trueup check custom` and `--from custom`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trueup.bridges.sdk import Bridge, Fields, Translation

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster, System


class CustomBridge(Bridge):
    """Topics and programs of your own, which a TOML file describes."""

    options = (click.Argument(["file"], metavar="TOML", type=click.Path(path_type=Path)),)
    can_apply = True
    uses_kafka = True
    default_patience = 0.0
    shows_records = True

    def __init__(self, file: Path | str) -> None:
        from trueup.bridges.custom.loading import Loaded

        self._loaded = Loaded(Path(file))

    def translation(self, now: int, patience: float) -> Translation:
        from trueup.bridges.custom.translation import CustomTranslation

        if now:
            raise click.UsageError(
                "Samples are not a whole cluster, so they cannot be sent: use `trueup bridge custom`."
            )
        return CustomTranslation(self._loaded.file, patience, self.show)

    def label(self, file: str, record: Fields) -> Fields:
        from trueup.bridges.custom.translation import labelled

        return labelled(self._loaded.file, file, record)

    def system(self, kafka: "KafkaCluster | None") -> "System":
        from trueup.bridges.custom.system import Custom

        return Custom(self._loaded, kafka, self.show)
