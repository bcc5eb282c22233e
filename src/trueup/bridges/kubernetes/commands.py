"""Which call carries out a command. There is one: deleting by force a pod whose node is proved gone."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial

from trueup.bridges.kubernetes import records
from trueup.bridges.kubernetes.api import Forbidden, KubernetesApi, path_of
from trueup.bridges.sdk import TrueupError
from trueup.bridges.sdk.live import Plan, Refused
from trueup.messages import Command

_LEASES = "kube-node-lease"


async def plan(api: KubernetesApi, command: Command, last_seen_silent: Mapping[str, bool]) -> Plan:
    if command.action not in ("kill", "cancel", "requeue", "finalize") or not command.job or not command.task:
        raise Refused(f"Kubernetes keeps its own records, and the bridge has no call for {command.action}")
    namespace, (name, _, uid) = command.job.partition("/")[0], command.task.partition("/")
    if not (namespace.strip(".") and name.strip(".") and uid):
        raise Refused("the task is not a pod's name and uid")
    path = path_of("pods", namespace, name)
    found = await api.get(path)
    pod = None if found is None else records.Pod.model_validate(found)
    if pod is None or pod.metadata.uid != uid:
        return Plan("do nothing: the pod is gone")
    metadata, node_name = pod.metadata, pod.spec.node_name
    if not pod.terminating and pod.ended:
        return Plan("do nothing: the pod has ended")
    if metadata.finalizers and metadata.deletion_grace_period_seconds == 0:
        raise Refused(
            f"it is held by finalizers, which are not trueup's to remove: {', '.join(metadata.finalizers)}"
        )
    if not node_name:
        raise Refused("it is on no node")
    found = await api.get(path_of("nodes", name=node_name))
    node = None if found is None else records.Node.model_validate(found)
    if doubt := await _why_not_gone(api, node_name, node, last_seen_silent.get(node_name)):
        raise Refused(f"a forced delete could leave it running unseen: {doubt}")
    if node is not None and (reason := pod.why_it_stays(node.out_of_service_taints)):
        raise Refused(f"it is meant to stay on {node_name}: {reason}")
    marking = "" if pod.ended else "mark it Failed with the condition DisruptionTarget, and "
    return Plan(
        f"{marking}DELETE {path} with no grace period, if it is unchanged", partial(_delete, api, path, pod)
    )


async def _why_not_gone(
    api: KubernetesApi, name: str, node: records.Node | None, was_silent: bool | None
) -> str | None:
    if node is not None and node.ready == "True":
        return f"{name} is ready, so look at its kubelet"
    if node is not None and not node.out_of_service_taints:
        return (
            f"{name} is not proved gone; once it is off, delete the node or taint it {records.OUT_OF_SERVICE}"
        )
    if node is None and was_silent is None:
        return f"this bridge has never seen {name}, which may only be hidden from it"
    found = await api.get(path_of("leases", _LEASES, name))
    lease = None if found is None else records.Lease.model_validate(found).spec
    if lease is not None and lease.renew_time is not None:
        if lease.renew_time + timedelta(seconds=lease.lease_duration_seconds) > datetime.now(UTC):
            return f"the kubelet of {name} is still renewing its lease"
    elif node is None and not was_silent:
        # A kubelet outlives the deletion of its Node. The Lease goes with the Node, so its absence proves nothing.
        return f"the kubelet of {name} was still reporting when the node was last seen"
    return None


async def _delete(api: KubernetesApi, path: str, pod: records.Pod) -> None:
    unchanged = {"uid": pod.metadata.uid, "resourceVersion": pod.metadata.resource_version}
    if not pod.ended and await _mark_disrupted(api, path, pod, unchanged):
        # Its controller reacts to the mark at once, so the version has moved on.
        del unchanged["resourceVersion"]
    await api.force_delete(path, unchanged)


async def _mark_disrupted(api: KubernetesApi, path: str, pod: records.Pod, unchanged: dict[str, str]) -> bool:
    """As Kubernetes's own collector of pods does. A Job's `podFailurePolicy` retries by this condition."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "DeletionByTrueup",
        "message": f"trueup: the node {pod.spec.node_name} is gone",
        "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    try:
        await api.patch_status(
            path, {"metadata": unchanged, "status": {"phase": "Failed", "conditions": [condition]}}
        )
    except Forbidden:
        if pod.controller is not None and pod.controller.kind == "Job":
            raise TrueupError(
                "deleting it could fail its Job, unless the bridge may first patch pods/status: grant that right"
            ) from None
        return False
    return True
