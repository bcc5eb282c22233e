"""Which call carries out a command. Nomad's calls take no preconditions, so each record is read afresh first."""

import time
from functools import partial

from trueup.bridges.nomad import records
from trueup.bridges.nomad.api import NomadApi
from trueup.bridges.sdk import format_duration
from trueup.bridges.sdk.live import Plan, Refused
from trueup.messages import Command


async def plan(api: NomadApi, command: Command) -> Plan:
    if command.action == "release":
        raise Refused("Nomad has no call that starts an allocation before it sees the predecessor end")
    if command.action not in ("kill", "cancel", "requeue") or not command.job or not command.task:
        raise Refused(f"Nomad keeps its own records, and the bridge has no call for {command.action}")
    if not command.task.replace("-", "").isalnum():
        raise Refused("the task is not an allocation's id")
    found = await api.get("allocation", command.task, namespace=command.job.partition("/")[0])
    allocation = None if found is None else records.Allocation.model_validate(found)
    if allocation is not None and allocation.job_name != command.job:
        raise Refused(f"the allocation belongs to {allocation.job_name}")
    if allocation is None or allocation.client_status in ("complete", "failed", "lost"):
        return Plan("do nothing: the allocation has ended")
    if not allocation.live:
        raise Refused(f"its client status is {allocation.client_status}, which is for Nomad to settle")
    node = await api.get("node", allocation.node_id)
    node_status = "gone" if node is None else records.Node.model_validate(node).status
    if not allocation.stopped:
        return await _stop(api, allocation, node_status, command)
    if command.action != "kill":
        return Plan("do nothing: Nomad has stopped the allocation")
    return _signal(api, allocation, node_status, "SIGKILL" if command.force else "SIGTERM")


async def _stop(api: NomadApi, allocation: records.Allocation, node_status: str, command: Command) -> Plan:
    """Nomad still has it as `run`. That is overruled only by Nomad's own word on its job or its node."""
    if command.action == "kill" or node_status not in ("down", "gone"):
        job = await api.get("job", allocation.job_id, namespace=allocation.namespace)
        if job is None or not records.Job.model_validate(job).stop:
            raise Refused(f"Nomad wants this allocation to run, and its node is {node_status}")
    call = partial(api.post, "allocation", allocation.id, "stop", namespace=allocation.namespace, body={})
    return Plan(f"POST /v1/allocation/{allocation.id}/stop", call)


def _signal(api: NomadApi, allocation: records.Allocation, node_status: str, signal: str) -> Plan:
    if node_status != "ready":
        raise Refused(f"its node is {node_status}, so no signal would reach it")
    groups = allocation.job.task_groups or [] if allocation.job else []
    group = next((group for group in groups if group.name == allocation.task_group), None)
    if group is None:
        raise Refused("Nomad does not say how long the allocation may take to stop")
    if (left := allocation.stopped_at + group.grace - time.time_ns()) > 0:
        raise Refused(f"it may take {format_duration(left // 1_000_000)} more to stop, by its own job")
    states = allocation.task_states
    running = [task for task in group.tasks if task.name in states and states[task.name].state == "running"]
    tasks = [task.name for task in running if not task.cleans_up]
    if not tasks:
        raise Refused("it has no running task to signal, other than any poststop task")
    path = ("client", "allocation", allocation.id, "signal")

    async def call() -> None:
        for task in tasks:
            await api.post(*path, namespace=allocation.namespace, body={"Signal": signal, "Task": task})

    return Plan(f"POST /v1/{'/'.join(path)} with {signal} for {', '.join(tasks)}", call)
