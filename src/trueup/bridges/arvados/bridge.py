"""`trueup check arvados` and `--from arvados`."""

from trueup.bridges.arvados.translation import ArvadosTranslation
from trueup.bridges.sdk import Bridge


class ArvadosBridge(Bridge):
    """Arvados's containers and its nodes' processes, from files."""

    def translation(self, now: int, patience: float) -> ArvadosTranslation:
        # Each listing is an epoch, and they must go on rising after a restart.
        return ArvadosTranslation(epoch=now)
