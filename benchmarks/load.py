"""A seeded cluster's events: tasks through their whole life, heartbeats, inventories, syncs, and some that go wrong."""

import random
from collections import defaultdict

TASKS_PER_NODE = 100
WRONG_SHARE = 0.03
# Of every 10,000 task events.
HEARTBEATS, INVENTORIES, SYNCS = 400, 2, 1
# A task's next event comes this many events after its last on average, so that many are under way at once.
UNDER_WAY = 2000

# The backlog waits while no worker runs, and that silence must not take the nodes down.
POLICY = {"type": "policy", "heartbeat_timeout": "1h", "inventory_every": 0}


def job_sizes(tasks, shape):
    """`mixed` gives each size from 1 to 100,000 an equal share of the tasks, as far as it fits."""
    if shape != "mixed":
        return [tasks] if shape == "one" else [10] * (tasks // 10)
    sizes = [size for size in (100_000, 10_000, 1000, 100, 10, 1) if size * 6 <= tasks]
    jobs = [size for size in sizes for _ in range(tasks // len(sizes) // size)]
    return [*jobs, *([tasks - sum(jobs)] if tasks > sum(jobs) else [])]


class Load:
    """Every second job is a service with a count. The others are queues, whose scheduler keeps no count."""

    def __init__(self, tasks, shape="mixed", seed=1):
        self._dice = random.Random(seed)
        self._sizes = job_sizes(tasks, shape)
        self.jobs = [f"job-{number}" for number in range(len(self._sizes))]
        self.nodes = [f"node-{number}" for number in range(max(1, tasks // TASKS_PER_NODE))]
        self._running = []
        self._on_node = defaultdict(dict)
        self._started = 0

    def snapshot(self):
        """A cluster that is already running."""
        yield POLICY
        for node in self.nodes:
            yield {"type": "heartbeat", "node": node}
        for number, size in enumerate(self._sizes):
            job, counted = self.jobs[number], number % 2 == 0
            yield {"type": "job", "job": job, **({"count": size} if counted else {"kind": "batch"})}
            for slot in range(size):
                task, record = self._new_task(job, slot if counted else None)
                yield {"type": "intent", "want": "running", **record}
                yield self._status(task, "running")
                self._running.append((task, record))
        yield {"type": "sync"}

    def churn(self, events):
        """About this many events, in which tasks chosen at random end and are replaced."""
        lives, dice = [], self._dice
        most_under_way = min(UNDER_WAY, len(self._running) // 2)
        while events > 0 or lives:
            if events > 0 and len(lives) < most_under_way:
                lives.append(self._replacement())
            # Taken in turn they would march in step, and all the stops would come in waves.
            place = dice.randrange(len(lives))
            if (event := next(lives[place], None)) is None:
                lives[place] = lives[-1]
                lives.pop()
                continue
            events -= 1
            yield event
            draw = dice.randrange(10_000)
            if draw < HEARTBEATS:
                yield {"type": "heartbeat", "node": dice.choice(self.nodes)}
            elif draw < HEARTBEATS + INVENTORIES:
                yield self.inventory(dice.choice(self.nodes))
            elif draw < HEARTBEATS + INVENTORIES + SYNCS:
                yield {"type": "sync"}

    def history(self, tasks):
        """So many tasks that have run and are over."""
        for _ in range(tasks):
            task, record = self._new_task(self._dice.choice(self.jobs), None)
            yield {"type": "intent", "want": "finished", **record}
            yield {"type": "status", "state": "complete", **task}

    def inventory(self, node):
        return {"type": "inventory", "node": node, "tasks": list(self._on_node[node].values())}

    def _new_task(self, job, slot):
        self._started += 1
        task = {"job": job, "task": f"task-{self._started}", "node": self._dice.choice(self.nodes)}
        return task, task if slot is None else task | {"slot": slot}

    def _status(self, task, state):
        listed = self._on_node[task["node"]]
        if state in ("pending", "running"):
            listed[task["task"]] = {"job": task["job"], "task": task["task"], "state": state}
        else:
            del listed[task["task"]]
        return {"type": "status", "state": state, **task}

    def _replacement(self):
        running, place = self._running, self._dice.randrange(len(self._running))
        running[place], running[-1] = running[-1], running[place]
        task, record = running.pop()
        fault = (
            self._dice.choice(["stopping", "failed", "lost"]) if self._dice.random() < WRONG_SHARE else None
        )
        if fault == "stopping":
            yield {"type": "intent", "want": "stopping", **record}
        yield self._status(task, {None: "complete", "stopping": "killed"}.get(fault, fault))
        yield {"type": "intent", "want": "finished", **record}
        task, record = self._new_task(task["job"], record.get("slot"))
        yield {
            "type": "intent",
            "want": "queued",
            **{name: record[name] for name in record if name != "node"},
        }
        yield {"type": "intent", "want": "assigned", **record}
        yield self._status(task, "pending")
        yield self._status(task, "running")
        yield {"type": "intent", "want": "running", **record}
        running.append((task, record))
