"""A scheduler and executors that know, without trueup's rules, which commands they must get."""

import asyncio
import itertools
import random
import time
from collections import deque
from dataclasses import dataclass

import orjson

from trueup.kafka.partitioning import job_partitioner

POLICY = {
    "type": "policy",
    "grace": 1,
    "retry": 4,
    # The brokers' clocks leap by hours.
    "max_retry": "30d",
    "max_tries": 100,
    "start_timeout": "30d",
    "max_kills_per_minute": 1_000_000,
    "mass_unknown": 1_000_000,
    # While the broker is down, nodes really are silent.
    "heartbeat_timeout": "30d",
    "inventory_every": "30d",
    # Whether a task that waits for its release is also probed depends on timing.
    "shadow_reasons": ["unseen"],
    # So that the changelog has deletions.
    "task_retention": 30,
}
BEAT = {"type": "heartbeat", "node": "steady"}
PARTITIONS = 4
JOBS = 40
RUNNING = 2000
STRAY_SHARE = 0.1
ROUND_SECONDS = 0.1
# Above `grace` and a sync, so that a doubt which lasts this long is confirmed.
SECOND_THOUGHT_SECONDS = 3


def need_of(command):
    subject = (command.get("job"), command.get("task") or command.get("node"))
    return command["action"], command["reason"], *subject


@dataclass
class Pause:
    jobs: str
    acknowledged: float
    older: set
    """The needs that a worker may have come upon before it."""
    lifted: float | None = None


class Traffic:
    def __init__(self, connection, producer, seed):
        self.needed = set()
        self.sent = 0
        self.unreadable = []
        self.pauses = []
        self.withdrawn = 0
        self.awaited = {}
        """For each command that has not come yet, the events that answer it."""
        self._connection = connection
        self._producer = producer
        self._partition_of = job_partitioner(PARTITIONS)
        jobs = {self._partition_of(f"job-{number}"): f"job-{number}" for number in range(JOBS)}
        self._job_on_each_partition = list(jobs.values())
        self._dice = random.Random(seed)
        self._serial = itertools.count(1)
        self._running = deque()
        self._outbox = []
        self._rounds = 0
        self._stories_a_round = 0

    async def run(self, stories_a_second):
        self._stories_a_round = max(1, round(stories_a_second * ROUND_SECONDS))
        await self._send([POLICY, {"type": "inventory", "node": "steady", "tasks": [], "partial": True}])
        for _ in range(RUNNING):
            self._running.append(self._start())
        stories = [self._stop, self._stop, self._fail, self._complete, self._unknown, self._release]
        stories += [self._missing, self._node_dies, self._garbage]
        for number in itertools.count():
            for _ in range(self._stories_a_round):
                self._dice.choice(stories)()
            events, self._outbox = self._outbox, []
            await self._send(events)
            # Only now that all before it is acknowledged.
            if number % 3 == 0:
                await self._send([{"type": "sync"}, BEAT])
            self._rounds += 1
            await asyncio.sleep(ROUND_SECONDS)

    async def obey(self):
        async with self._connection.consumer(self._connection.topics.actions) as consumer:
            async for record in consumer:
                self._outbox += self.awaited.pop(need_of(orjson.loads(record.value)), [])

    def canaries(self):
        """One command for each partition, which comes only if the cluster stage and all the others work too."""
        return [self._unknown(job) for job in self._job_on_each_partition]

    def witnesses(self, each=1):
        """Kills on every partition that need no sync, and are due as soon as their events are read."""
        tasks = [self._task(job) for job in self._job_on_each_partition for _ in range(each)]
        for task in tasks:
            self._outbox += [_intent(task, "stopping"), _status(task, "running")]
        return [self._need("kill", "not_wanted", t["job"], t["task"], self._ending(t)) for t in tasks]

    async def flushed(self):
        """Wait until Kafka has all that has been said so far."""
        enough = self._rounds + 2
        while self._rounds < enough:
            await asyncio.sleep(ROUND_SECONDS / 4)

    async def pause(self, jobs, also_holds=()):
        await self._send([{"type": "pause", "paused": True, "jobs": jobs}])
        self.pauses.append(Pause(jobs, time.time(), self.needed - set(also_holds)))

    async def resume(self):
        self.pauses[-1].lifted = time.time()
        await self._send([{"type": "pause", "paused": False}])

    async def change_of_mind(self):
        """Call for kills and, a backlog later, withdraw them. Only while no worker reads, so none is needed."""
        known = list(self._running)[-500:]
        stopped, unknown = known[-40:], [self._task() for _ in range(20)]
        self._outbox += [_intent(task, "stopping") for task in stopped]
        self._outbox += [_status(task, "running") for task in unknown + known * 4]
        await self.flushed()
        await asyncio.sleep(SECOND_THOUGHT_SECONDS)
        self._outbox += [_intent(task, "running") for task in stopped + unknown]
        self._running += unknown
        self.withdrawn += len(stopped + unknown)
        await self.flushed()

    def stop_everything(self):
        """A task that a store or its index had lost would get no kill now."""
        for task in self._running:
            self._need("kill", "job_stopped", task["job"], task["task"], self._ending(task))
        self._outbox += [{"type": "job", "job": f"job-{number}", "stopped": True} for number in range(JOBS)]

    def calm_down(self):
        self._stories_a_round = 0

    async def _send(self, events):
        topics, receipts = self._connection.topics, []
        for event in events:
            if isinstance(event, bytes):
                value, home = event, (topics.events, self._dice.randrange(PARTITIONS))
            else:
                value = orjson.dumps(event | {"seq": next(self._serial)})
                home = (
                    (topics.events, self._partition_of(event["job"]))
                    if "job" in event
                    else (topics.cluster, 0)
                )
                if event.get("stray"):
                    home = self._dice.choice(
                        [(topics.cluster, 0), *((topics.events, n) for n in range(PARTITIONS))]
                    )
            receipts.append(await self._producer.send(home[0], value, partition=home[1]))
        await asyncio.gather(*receipts)
        self.sent += len(events)

    def _need(self, action, reason, job, subject, answer):
        need = action, reason, job, subject
        self.needed.add(need)
        self.awaited[need] = answer
        return need

    def _task(self, job=None, node="steady"):
        return {
            "job": job or f"job-{self._dice.randrange(JOBS)}",
            "task": f"t{next(self._serial)}",
            "node": node,
        }

    def _start(self, **where):
        """The status comes first, so the task is unknown for as long as a stray intent is on its way."""
        task = self._task(**where)
        self._outbox += [
            _status(task, "running"),
            _intent(task, "running", stray=self._dice.random() < STRAY_SHARE),
        ]
        return task

    def _oldest(self):
        self._running.append(self._start())
        return self._running.popleft()

    def _ending(self, task):
        return [_intent(task, "finished", outcome="killed"), _status(task, "killed")]

    def _stop(self):
        task = self._oldest()
        self._outbox.append(_intent(task, "stopping", stray=self._dice.random() < STRAY_SHARE))
        self._need("kill", "not_wanted", task["job"], task["task"], self._ending(task))

    def _fail(self):
        task = self._oldest()
        self._outbox.append(_status(task, "failed"))
        self._need("cancel", "exited", task["job"], task["task"], [_intent(task, "finished")])

    def _complete(self):
        task = self._oldest()
        self._outbox.append(_status(task, "complete"))
        self._need("finalize", "exited", task["job"], task["task"], [_intent(task, "finished")])

    def _unknown(self, job=None):
        task = self._task(job)
        self._outbox.append(_status(task, "running"))
        return self._need("kill", "unknown_task", task["job"], task["task"], [_status(task, "killed")])

    def _release(self):
        first = self._task()
        second = self._task(first["job"])
        self._outbox += [
            _intent(first, "finished", outcome="complete"),
            _status(second, "pending"),
            _intent(second, "assigned", after=first["task"]),
        ]
        self._need("release", "predecessor_ended", second["job"], second["task"], self._ending(second))

    def _missing(self):
        job = {"type": "job", "job": f"service-{next(self._serial)}", "count": 1}
        self._outbox.append(job)
        self._need("place", "missing", job["job"], None, [job | {"deleted": True}])

    def _node_dies(self):
        """Its probe comes from the cluster stage; the answer brings a cancel from a job stage."""
        node = f"node-{next(self._serial)}"
        task = self._start(job=f"job-on-{self._dice.randrange(JOBS)}", node=node)
        self._outbox.append({"type": "heartbeat", "node": node})
        self._need("probe", "inventory", None, node, [{"type": "node", "node": node, "state": "gone"}])
        self._need("cancel", "lost", task["job"], task["task"], [_intent(task, "finished")])

    def _garbage(self):
        self.unreadable.append(b"garbage %d" % next(self._serial))
        self._outbox.append(self.unreadable[-1])


def _intent(task, want, **more):
    return {"type": "intent", "want": want, **task, **more}


def _status(task, state):
    return {"type": "status", "state": state, **task}
