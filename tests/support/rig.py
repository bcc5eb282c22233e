import asyncio
from contextlib import asynccontextmanager

import orjson
from aiokafka import TopicPartition

from tests.support.processes import flags
from tests.support.records import read_json
from tests.support.waiting import eventually
from trueup.kafka.topics import ensure_topics

PARTITIONS = 3


def names(count, stem="t"):
    return [f"{stem}{number}" for number in range(count)]


def job_of(task):
    return f"job-{sum(task.encode()) % 12}"


def intent(task, want):
    return {"type": "intent", "job": job_of(task), "task": task, "want": want, "node": "n1"}


def status(task, state="running"):
    return {"type": "status", "job": job_of(task), "task": task, "state": state, "node": "n1"}


class Rig:
    """Tasks that are started and later stopped. Each one's `kill` proves that its earlier state was kept."""

    def __init__(self, connection, processes, directory, producer):
        self.connection = connection
        self.topics = connection.topics
        self.producer = producer
        self._processes = processes
        self._directory = directory

    @classmethod
    @asynccontextmanager
    async def open(cls, connection, processes, directory):
        await ensure_topics(connection, PARTITIONS)
        async with connection.producer(max_batch_size=1 << 18) as producer:
            yield cls(connection, processes, directory, producer)

    def launch(self, name="a", *extra, **options):
        arguments = [*flags(self.connection), "--data-dir", name, "--session-timeout", 3, *extra]
        return self._processes.start("run", *arguments, **options)

    async def worker(self, name="a", *extra, **options):
        process = self.launch(name, *extra, **options)
        await process.logged("Ready:")
        return process

    def state(self, name="a"):
        return self._directory / name / "state" / self.connection.prefix

    async def send(self, events, topic=None, partition=None):
        receipts = []
        for event in events:
            key = event.get("job", event["type"]).encode()
            home = self.topics.events if "job" in event else self.topics.cluster
            receipts.append(await self.producer.send(topic or home, orjson.dumps(event), key, partition))
        return await asyncio.gather(*receipts)

    async def start_tasks(self, tasks):
        await self.send(event for task in tasks for event in (intent(task, "running"), status(task)))

    async def stop_tasks(self, tasks, **where):
        await self.send((intent(task, "stopping") for task in tasks), **where)

    async def killed(self):
        """The task of every first try of a kill."""
        commands = await read_json(self.connection, self.topics.actions)
        return sorted(each["task"] for each in commands if each["action"] == "kill" and each["try"] == 1)

    async def settle(self):
        """Wait until all that was sent so far is committed, and all that it had forwarded too."""
        for topic, count in ((self.topics.cluster, 1), (self.topics.events, PARTITIONS)) * 2:
            await self._committed_to_end(topic, count)

    async def _committed_to_end(self, topic, count):
        async with self.connection.consumer() as consumer:
            ends = await consumer.end_offsets([TopicPartition(topic, number) for number in range(count)])
        async with self.connection.admin() as admin:

            async def reached():
                done = await admin.list_consumer_group_offsets(self.connection.prefix)
                return all(each in done and done[each].offset >= end for each, end in ends.items())

            await eventually(reached, f"the workers to reach the end of {topic}")

    async def audit(self):
        """Every command and finding is what a replay of the whole journal gives."""
        audit = await self._processes.run("audit", *flags(self.connection))
        assert audit.returncode == 0, audit.stdout + audit.stderr

    async def journal(self, kind):
        """The events of one type in the `events` topic."""
        events = await read_json(self.connection, self.topics.events)
        return [event for event in events if event["type"] == kind]

    async def expect_kills(self, tasks):
        """Exactly one kill for each of these tasks, and none for any other."""
        await self.settle()

        async def enough():
            # A transaction's markers reach its partitions one after another.
            return len(await self.killed()) >= len(tasks)

        await eventually(enough, f"{len(tasks)} kills", timeout=20)
        assert await self.killed() == sorted(tasks)
