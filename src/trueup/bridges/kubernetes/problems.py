"""What can be wrong with a pod that the rules cannot see, and the rules' commands in Kubernetes's words."""

import re
from collections.abc import Iterator
from datetime import datetime
from shlex import join

from trueup.bridges.kubernetes import records
from trueup.bridges.sdk import Advice, NodeState, Problem, Task, to_millis
from trueup.messages import Command

# Kubernetes has no mark for a main container, so where a pod does not name one, its helpers are told by name.
_HELPER = re.compile(r"sidecar|proxy|envoy|agent")


def problems_of(pod: records.Pod, task: Task) -> Iterator[Problem]:
    metadata = pod.metadata
    if pod.terminating:
        # Until its containers have ended or its grace is cut to nothing, it is waiting for the kubelet.
        if metadata.finalizers and (pod.ended or metadata.deletion_grace_period_seconds == 0):
            yield _held_by_finalizers(pod, task)
    elif pod.status.phase == "Running" and (problem := _half_dead(pod, task)):
        yield problem


def advice(command: Command, node_state: NodeState | None) -> Advice | None:
    if command.job is None or command.task is None:
        return None
    delete = _kubectl("delete", command.job, command.task, "--force", "--grace-period=0")
    node = command.node or "its node"
    if node_state == "gone":
        return Advice(
            f"it is still recorded on {node}, which is gone", f"make sure that {node} is off; then {delete}"
        )
    if command.action == "finalize":
        why = "it was deleted and has no running container, but its record has not been removed"
    elif command.action == "kill":
        why = "it is terminating, and still reported as alive after the end of its grace period"
    else:
        return None
    if command.node is None:
        return Advice(why, delete)
    if node_state == "unknown":
        taint = join(["kubectl", "taint", "node", node, f"{records.OUT_OF_SERVICE}:NoExecute"])
        return Advice(
            f"{why}; {node} has stopped reporting", f"bring {node} back, or once it is off, {taint}"
        )
    return Advice(why, f"look at the kubelet on {node}; once the containers are gone, {delete}")


def _held_by_finalizers(pod: records.Pod, task: Task) -> Problem:
    names, phase = pod.metadata.finalizers, pod.status.phase
    if not pod.ended:
        outcome = f"its phase is still {phase}" if phase else "the record does not show its outcome"
    else:
        outcome = f"it ended {phase}" + (" as it was being deleted" if task.state == "killed" else "")
    edit = _kubectl("edit", task.job, task.task)
    return Problem(
        "finalizer_held",
        f"it was deleted, but is held by the finalizer{'s' * (len(names) > 1)} {', '.join(names)}; {outcome}",
        f"get the controller that owns the finalizer to finish; if that is gone for good, remove it with {edit}",
        _latest(pod.metadata.deletion_began, pod.last_exit),
        task.job,
        task.task,
        task.node,
    )


def _half_dead(pod: records.Pod, task: Task) -> Problem | None:
    statuses = pod.status.container_statuses
    policies = {container.name: container.restart_policy for container in pod.spec.containers}
    failed = {
        each.name: end
        for each in statuses
        if (end := each.state.terminated)
        and end.exit_code
        and (policies.get(each.name) or pod.spec.restart_policy) == "Never"
    }
    running = [each.name for each in statuses if each.state.running is not None]
    if not failed or not running:
        return None
    names = list(policies) or [each.name for each in statuses]
    main = pod.metadata.annotations.main_container or next(
        (n for n in names if not _HELPER.search(n)), names[0]
    )
    if main in running:
        return None
    exits = ", ".join(f"{name} (exit {end.exit_code})" for name, end in failed.items())
    return Problem(
        "half_dead",
        f"{exits} failed and will not be restarted, but the pod is kept Running by {', '.join(running)}",
        f"{_kubectl('delete', task.job, task.task)}, and turn its helpers into native sidecars, which end with it",
        _latest(*(end.finished_at for end in failed.values())),
        task.job,
        task.task,
        task.node,
    )


def _kubectl(verb: str, job: str, task: str, *flags: str) -> str:
    return join(["kubectl", verb, "pod", "-n", job.partition("/")[0], task.partition("/")[0], *flags])


def _latest(*times: datetime | None) -> int | None:
    return max((to_millis(time) for time in times if time), default=None)
