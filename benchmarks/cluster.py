"""trueup's workers on topics of their own, with a load."""

import asyncio
import itertools
import math
import re
import time
from asyncio.subprocess import PIPE
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache

import orjson
from aiokafka import TopicPartition
from load import Load
from programs import (
    PARTITIONS,
    Kafka,
    Program,
    Run,
    chunks,
    frozen,
    mail,
    partition_of,
    partitions_of,
    trueup,
    until,
)

from trueup.kafka.connection import Connection
from trueup.kafka.local import LocalBroker
from trueup.kafka.topics import ensure_topics

_RESTING_SHARE = 0.3
_serial = itertools.count()


@cache
def _job_on(partition):
    return next(job for number in itertools.count() if partition_of(job := f"probes-{number}") == partition)


def probe(partition):
    """A new task that starts and is stopped, so that it needs a kill; and the events that then end it."""
    task = {"job": _job_on(partition), "task": f"probe-{next(_serial)}", "node": "node-0"}
    intent, status = {"type": "intent", **task}, {"type": "status", **task}
    opening = [intent | {"want": "running"}, status | {"state": "running"}, intent | {"want": "stopping"}]
    return task["task"], opening, [status | {"state": "killed"}, intent | {"want": "finished"}]


def probes():
    """One on each partition: their names, their openings and their endings."""
    names, openings, endings = zip(*map(probe, range(PARTITIONS)), strict=True)
    return set(names), list(itertools.chain(*openings)), list(itertools.chain(*endings))


def killed(seen):
    return {command["task"] for _, command in seen if command["action"] == "kill"}


class Cluster:
    def __init__(self, bench, name, load):
        self.connection = Connection(bench.connection.brokers, name)
        self.topics = self.connection.topics
        self.load = load
        self.workers = []
        self._kafka = bench.kafka
        self._release = bench.release
        self._directory = bench.directory / name

    def command(self, name, *arguments):
        where = "-b", self.connection.brokers, "--prefix", self.connection.prefix
        return trueup(name, *where, *arguments, release=self._release)

    def start(self, name="a"):
        self.workers.append(Program(self.command("run", "--data-dir", "data"), self._directory / name))
        return self.workers[-1]

    def stop(self, worker, kill=False):
        worker.stop(kill)
        self.workers.remove(worker)

    def stop_all(self):
        for worker in list(self.workers):
            self.stop(worker)

    def roles(self, worker):
        """The shards that it owns, and those that it stands by for."""
        said = re.findall(r"Ready: owns (.*); standby for ([^(\n]*\w)", worker.log) or [("", "")]
        return [set(text.split()) - {"nothing"} for text in said[-1]]

    async def ready(self):
        """Wait until the workers have even shares."""

        def shared():
            shares = [self.roles(worker)[0] - {"cluster-0"} for worker in self.workers]
            return all(len(share) == PARTITIONS // len(shares) for share in shares)

        await until(shared, self.workers)

    def mail(self, events):
        return mail(events, self.topics.events, self.topics.cluster)

    async def send(self, events):
        for chunk in chunks(events):
            await self._kafka.post(self.mail(chunk))

    async def settle(self, stages=("cluster", "events")):
        inputs = {
            "cluster": [TopicPartition(self.topics.cluster, 0)],
            "events": partitions_of(self.topics.events),
        }
        for stage in stages:
            await self._kafka.committed(self.connection.prefix, inputs[stage], self.workers)

    async def come_to_rest(self):
        """Filling leaves timers and a sync to work through, and a start leaves checkpoints to write."""
        spent = math.inf
        while spent > _RESTING_SHARE:
            before = self.cpu_seconds
            await asyncio.sleep(1)
            spent = self.cpu_seconds - before

    @property
    def cpu_seconds(self):
        return sum(worker.cpu_seconds for worker in self.workers)

    async def timed(self, events, stages=("cluster", "events")):
        """Time the workers on a backlog, until they have committed it and what it made them forward."""
        events = list(events)
        backlog = self.mail(events)
        await self.settle(stages)
        with frozen(self.workers):
            await self._kafka.post(backlog)
            began, cpu = time.monotonic(), self.cpu_seconds
        await self.settle(stages)
        return Run(len(events), time.monotonic() - began, self.cpu_seconds - cpu)

    async def timed_churn(self, count):
        return await self.timed(self.load.churn(count))

    async def audit(self):
        """Returns how many commands matched the replay."""
        process = await asyncio.create_subprocess_exec(
            *self.command("audit", "--json"), stdout=PIPE, stderr=PIPE
        )
        output, complaints = await process.communicate()
        if process.returncode:
            raise RuntimeError(
                f"the audit of {self.connection.prefix} is not clean:\n{(complaints[-1000:] + output[-3000:]).decode()}"
            )
        return orjson.loads(output.splitlines()[-1]).get("matched", 0)


class Bench:
    """One broker, and the clusters on it. Measures that ask for the same cluster share it, since filling is slow."""

    def __init__(self, directory, connection, kafka, scale, runs, release=None):
        self.directory = directory
        self.connection = connection
        self.kafka = kafka
        self.runs = range(runs)
        # One takes the first release minutes.
        self.long_runs = range(1 if release else runs)
        self.release = release
        self.clusters = {}
        self._scale = scale

    @classmethod
    @asynccontextmanager
    async def open(cls, directory, scale=1, runs=3):
        async with AsyncExitStack() as stack:
            connection = Connection(stack.enter_context(LocalBroker(directory)).address)
            bench = cls(
                directory, connection, await stack.enter_async_context(Kafka.open(connection)), scale, runs
            )
            stack.callback(bench.rest)
            yield bench

    def running(self, release):
        """The same broker, with clusters of that release's workers."""
        return Bench(self.directory, self.connection, self.kafka, self._scale, len(self.runs), release)

    def scaled(self, size):
        return max(1, round(size * self._scale))

    async def in_turns(self, timers, events):
        """Each timer's runs. What is compared takes turns, since a shared machine's speed drifts by the minute."""
        rounds = [[await timed(self.scaled(events)) for timed in timers] for _ in self.runs]
        return list(zip(*rounds, strict=True))

    async def fill(self, tasks, shape="mixed", purpose="tasks", load=Load):
        """A cluster with that many running tasks, and one worker."""
        name = f"{purpose}-{tasks}-{shape}" + "-released" * bool(self.release)
        cluster, new = self.clusters.get(name), name not in self.clusters
        if new:
            cluster = self.clusters[name] = Cluster(self, name, load(tasks, shape))
            await ensure_topics(cluster.connection)
        for worker in cluster.workers[1:]:
            cluster.stop(worker)
        if not cluster.workers:
            cluster.start()
        await cluster.ready()
        if new:
            await cluster.send(cluster.load.snapshot())
        await cluster.settle()
        await cluster.come_to_rest()
        return cluster

    async def only(self, *description, **more):
        """The same, with no other cluster's workers running."""
        cluster = await self.fill(*description, **more)
        self.rest(but=cluster)
        return cluster

    def rest(self, but=None):
        for cluster in self.clusters.values():
            if cluster is not but:
                cluster.stop_all()

    async def audit(self):
        self.rest()
        return sum([await cluster.audit() for cluster in self.clusters.values()])
