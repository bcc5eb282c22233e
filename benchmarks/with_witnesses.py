"""What a witness on every node costs a worker."""

from against_peers import EVENTS, TASKS
from in_service import NODES, job_stages_stalled
from load import TASKS_PER_NODE, Load
from table import throughput


def _seen(task):
    return {"task": task, "copies": [{"id": f"copy-of-{task}", "cpus": 1, "memory": 1 << 30}]}


def _change(status):
    """What the node's witness says of the same change."""
    told = {"type": "status", "witness": True, "node": status["node"]}
    is_there = status["state"] == "running"
    return told | (_seen(status["task"]) if is_there else {"task": status["task"], "state": "lost"})


class WitnessedLoad(Load):
    """Each record has a footprint, and each task is seen to begin and to end."""

    def snapshot(self):
        yield from super().snapshot()
        yield from map(self.look, self.nodes)

    def churn(self, events):
        for event in super().churn(events):
            yield event
            if event["type"] == "status" and event["state"] != "pending":
                yield _change(event)

    def look(self, node):
        tasks = [_seen(task) for task in self._on_node[node]]
        return {"type": "inventory", "witness": True, "system": "bench", "node": node, "tasks": tasks}

    def _new_task(self, job, slot):
        task, record = super()._new_task(job, slot)
        return task, record | {"footprint": {"seen_as": task["task"]}}


async def witnesses(bench):
    tasks = bench.scaled(TASKS)
    cluster = await bench.only(tasks, purpose="witnessed", load=WitnessedLoad)
    load = cluster.load
    churn = [await cluster.timed_churn(bench.scaled(EVENTS) // 3) for _ in bench.runs]
    yield throughput(f"Events at {tasks:,} tasks with a witness on each node", churn)
    beats = [{"type": "heartbeat", "witness": True, "node": node} for node in load.nodes]
    beats *= bench.scaled(NODES) // len(beats)
    looks = [load.look(node) for node in load.nodes]
    changes = [
        _change({"node": look["node"], "task": entry["task"], "state": state})
        for state in ("lost", "running")
        for look in looks
        for entry in look["tasks"][:10]
    ]
    kinds = {"heartbeats": beats, f"inventories of {TASKS_PER_NODE} tasks": looks, "changes": changes}
    for kind, events in kinds.items():
        async with job_stages_stalled(cluster):
            runs = [await cluster.timed(events, ["cluster"]) for _ in bench.runs]
        yield throughput(f"The cluster stage: witnesses' {kind}", runs)
