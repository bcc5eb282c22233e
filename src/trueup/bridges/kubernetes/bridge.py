"""`trueup bridge kubernetes` and `trueup check kubernetes`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from trueup.bridges.kubernetes.translation import KubernetesTranslation
from trueup.bridges.sdk import Bridge

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster, System


class KubernetesBridge(Bridge):
    """The pods and nodes of a Kubernetes cluster, found as kubectl finds it."""

    can_apply = True
    options = (
        click.Option(
            ["--kubeconfig"],
            metavar="FILE",
            help="[default: KUBECONFIG, ~/.kube/config, or the pod's account]",
        ),
        click.Option(
            ["--context"], metavar="NAME", help="The kubeconfig's context.  [default: its current one]"
        ),
        click.Option(
            ["-n", "--namespace", "namespaces"],
            metavar="NAME",
            multiple=True,
            help="Only this namespace; may be repeated.  [default: all]",
        ),
    )

    def __init__(
        self, kubeconfig: str | None = None, context: str | None = None, namespaces: Sequence[str] = ()
    ) -> None:
        self._kubeconfig, self._context, self._namespaces = kubeconfig, context, namespaces

    def translation(self, now: int, patience: float) -> KubernetesTranslation:
        return KubernetesTranslation(0, patience, self._namespaces)

    def system(self, kafka: "KafkaCluster | None") -> "System":
        from trueup.bridges.kubernetes.api import KubernetesApi
        from trueup.bridges.kubernetes.kubeconfig import Kubeconfig
        from trueup.bridges.kubernetes.system import Kubernetes

        return Kubernetes(KubernetesApi(Kubeconfig(self._kubeconfig, self._context)), self._namespaces)
