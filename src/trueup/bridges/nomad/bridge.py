"""`trueup bridge nomad` and `trueup check nomad`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from trueup.bridges.nomad.translation import NomadTranslation
from trueup.bridges.sdk import Bridge

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster, System


class NomadBridge(Bridge):
    """A Nomad cluster, found by NOMAD_ADDR, NOMAD_TOKEN and the other variables of the `nomad` command."""

    can_apply = True
    options = (
        click.Option(
            ["-n", "--namespace", "namespaces"],
            metavar="NAME",
            multiple=True,
            help="Only this namespace; may be repeated.  [default: NOMAD_NAMESPACE, or all]",
        ),
    )

    def __init__(self, namespaces: Sequence[str] = ()) -> None:
        self._namespaces = namespaces

    def translation(self, now: int, patience: float) -> NomadTranslation:
        return NomadTranslation(0, patience, () if "*" in self._namespaces else self._namespaces)

    def system(self, kafka: "KafkaCluster | None") -> "System":
        from trueup.bridges.nomad.system import Nomad

        return Nomad(os.environ, self._namespaces)
