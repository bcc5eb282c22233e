"""A pod's processes are known by their cgroup alone, so a container that its runtime has forgotten is found too."""

import re
import socket

from trueup.witness.cgroups import CONTAINER_ID
from trueup.witness.schedulers.base import Claim, Scheduler
from trueup.witness.table import Process, Table


class Kubernetes(Scheduler):
    system = "kubernetes"
    agents = frozenset({"kubelet", "kubelite", "k3s", "k3s-agent", "k3s-server", "rke2", "k0s"})
    # cgroupfs: /kubepods/burstable/podUID/ID. systemd: .../kubepods-burstable-podUID.slice/cri-containerd-ID.scope.
    cgroup = re.compile(
        r"kubepods(?:[/-](?:burstable|besteffort))?[/-]pod(?P<uid>[0-9a-f_-]{32,36})(?:\.slice)?"
        r"(?:[/:](?P<below>[^/]*)|$)"
    )

    def by_cgroup(self, match: re.Match[str], table: Table) -> Claim:
        uid = match["uid"].replace("_", "-")
        namespace, name = table.pods.get(uid) or (None, None)
        container = CONTAINER_ID.search(match["below"] or "")
        return Claim(
            uid,
            namespace=namespace,
            name=name,
            # A static pod's uid is a hash of its manifest.
            local="-" not in uid,
            container=container and container[0],
            helper=container is None,
        )

    def completed(self, claim: Claim, process: Process, parent: Process | None) -> Claim:
        # containerd starts one runc shim for each pod, and gives it the id of the pod's sandbox.
        is_sandbox = (
            parent is not None
            and parent.flag("-namespace") == "k8s.io"
            and parent.arguments[0].endswith("containerd-shim-runc-v2")
            and parent.flag("-id") == claim.container
        )
        return claim._replace(helper=claim.helper or is_sandbox or process.name == "pause")

    def node(self, given: str | None, table: Table) -> str:
        kubelets = (each for each in table.processes if each.name in self.agents)
        override = next(
            filter(None, (each.flag("--hostname-override", "--node-name") for each in kubelets)), None
        )
        return given or (override or socket.gethostname()).strip().lower()
