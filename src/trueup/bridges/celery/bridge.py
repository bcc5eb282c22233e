"""`trueup bridge celery` and `trueup check celery`."""

import json
from typing import TYPE_CHECKING

import click

from trueup.bridges.celery.holdings import Holdings
from trueup.bridges.celery.translation import CeleryTranslation
from trueup.bridges.sdk import Bridge, TrueupError

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster, System


class CeleryBridge(Bridge):
    """A Celery application whose broker is Redis."""

    can_apply = True
    options = (
        click.Option(
            ["--broker-url"],
            metavar="URL",
            envvar="CELERY_BROKER_URL",
            help="Celery's broker.  [default: CELERY_BROKER_URL]",
        ),
        click.Option(
            ["--transport-options"],
            metavar="JSON",
            default="{}",
            help="Its broker_transport_options, if it sets global_keyprefix, sep or master_name.",
        ),
        click.Option(
            ["--every"],
            metavar="SECONDS",
            type=click.FloatRange(0, 600),
            default=5.0,
            show_default=True,
            help="The wait between two surveys of the workers.",
        ),
    )

    def __init__(
        self, broker_url: str | None = None, transport_options: str = "{}", every: float = 5.0
    ) -> None:
        self._url, self._options, self._every = broker_url, transport_options, every

    def translation(self, now: int, patience: float) -> CeleryTranslation:
        return CeleryTranslation(0, patience, Holdings())

    def system(self, kafka: "KafkaCluster | None") -> "System":
        try:
            from trueup.bridges.celery.system import Celery
        except ModuleNotFoundError as error:
            raise TrueupError(f"this needs {error.name}: install trueup with the extra [celery]") from None
        if not self._url:
            raise TrueupError("name Celery's broker with CELERY_BROKER_URL or --broker-url")
        try:
            options = {**json.loads(self._options)}
        except (ValueError, TypeError):
            raise TrueupError("--transport-options must be a JSON object") from None
        return Celery(self._url.strip(), options, self._every)
