"""`trueup bridge helios` and `trueup check helios`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trueup.bridges.helios.translation import HeliosTranslation
from trueup.bridges.sdk import Bridge

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster, System

_STATUS_TOPIC, _GROUP_TOPIC = "HeliosTaskStatusEvents", "HeliosDeploymentGroupEvents"


class HeliosBridge(Bridge):
    """The Kafka topics that Helios publishes. No calls are made to Helios."""

    options = (
        click.Option(
            ["--helios-brokers"],
            metavar="HOST:PORT,...",
            help="Where Helios publishes.  [default: for a bridge, trueup's brokers]",
        ),
        click.Option(
            ["--helios-kafka-config"],
            metavar="FILE",
            type=click.Path(path_type=Path),
            help="File of Kafka properties for --helios-brokers, as for -F.",
        ),
        click.Option(["--status-topic"], metavar="NAME", default=_STATUS_TOPIC, show_default=True),
        click.Option(["--group-topic"], metavar="NAME", default=_GROUP_TOPIC, show_default=True),
    )

    def __init__(
        self,
        helios_brokers: str | None = None,
        helios_kafka_config: Path | None = None,
        status_topic: str = _STATUS_TOPIC,
        group_topic: str = _GROUP_TOPIC,
    ) -> None:
        if helios_kafka_config and not helios_brokers:
            raise click.UsageError("--helios-kafka-config needs --helios-brokers.")
        self._brokers, self._config, self._topics = (
            helios_brokers,
            helios_kafka_config,
            (status_topic, group_topic),
        )

    def translation(self, now: int, patience: float) -> HeliosTranslation:
        return HeliosTranslation(0, patience)

    def system(self, kafka: "KafkaCluster | None") -> "System":
        from trueup.bridges.helios.system import Helios
        from trueup.bridges.sdk.live import KafkaCluster

        # trueup's credentials are not for another cluster.
        if brokers := self._brokers:
            kafka = KafkaCluster.with_file(brokers, self._config) if self._config else KafkaCluster(brokers)
        if kafka is None:
            raise click.UsageError("Give --helios-brokers, or files.")
        return Helios(kafka, self._topics)
