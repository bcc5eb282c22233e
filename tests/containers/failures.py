"""The five failures, in two acts. What the second must bring depends on state from the first."""


def intent(job, task, want, node="pool", **fields):
    return {"type": "intent", "job": job, "task": task, "want": want, "node": node, **fields}


def status(job, task, state):
    return {"type": "status", "job": job, "task": task, "state": state, "node": "pool"}


def job(name, **fields):
    return {"type": "job", "job": name, **fields}


def empty_node(node, **labels):
    up = {"type": "node", "node": node, "state": "up", "labels": labels}
    return up, {"type": "inventory", "node": node, "tasks": []}


POLICY = {"type": "policy", "grace": 1, "exit_grace": 0, "backoff": 0}

FIRST_ACT = [
    # 1. Two unknown tasks, one of them reported twice, in a job with room for one.
    job("web", count=2),
    intent("web", "known", "running"),
    *(status("web", task, "running") for task in ("known", "stray-1", "stray-2", "stray-1")),
    # 2. The queue and the pool disagree.
    {"type": "node", "node": "silent", "state": "unknown"},
    *(intent("queue", "finished", "finished"), status("queue", "finished", "running")),
    *(intent("queue", "requeued", "queued"), status("queue", "requeued", "running")),
    *(intent("queue", "unstarted", "assigned"), status("queue", "unstarted", "failed")),
    *(intent("queue", "crashed", "running"), status("queue", "crashed", "failed")),
    intent("queue", "nowhere", "running", node=None),
    # 3. Two dead tasks, and a count of one.
    *(
        event
        for kind in ("batch", "service")
        for event in (
            job(kind, kind=kind, count=1),
            *(intent(kind, "failed", "running", slot=0), status(kind, "failed", "failed")),
            *(intent(kind, "lost", "running", slot=1), status(kind, "lost", "lost")),
        )
    ),
    # 4. A late "running" follows "complete", and a successor waits.
    intent("etl", "extract", "running"),
    intent("etl", "load", "assigned", after="extract"),
    status("etl", "load", "pending"),
    *(status("etl", "extract", state) for state in ("complete", "running")),
    # 5. Two idle jobs, of which one belongs to a group with no host.
    {"type": "group", "group": "gpus", "job": "trainer", "selector": ["gpu=yes"]},
    *(job(name, policy={"job_retention": 2}) for name in ("trainer", "leftover")),
]
FIRST_COMMANDS = [
    "adopt unknown_task web stray-1",
    "kill unknown_task web stray-2",
    "kill not_wanted queue finished",
    "kill not_assigned queue requeued",
    "requeue exited queue unstarted",
    "cancel exited queue crashed",
    "requeue exited batch failed",
    "cancel surplus batch lost",
    "requeue exited service failed",
    "cancel surplus service lost",
    "finalize exited etl extract",
    "release predecessor_ended etl load",
    "reap unused leftover",
]

SECOND_ACT = [*empty_node("silent"), status("etl", "extract", "running"), *empty_node("gpu-1", gpu="yes")]
SECOND_COMMANDS = ["cancel lost queue nowhere", "kill zombie etl extract", "place group trainer"]
