"""The processes that are measured, and how records reach them."""

import asyncio
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import asynccontextmanager, contextmanager
from itertools import islice
from typing import NamedTuple

import orjson
import psutil
from aiokafka import TopicPartition

from trueup.kafka.partitioning import job_partitioner
from trueup.kafka.topics import DEFAULT_PARTITIONS as PARTITIONS
from trueup.worker.sending import send_each

PATIENCE_SECONDS = 3600

partition_of = job_partitioner(PARTITIONS)


class Run(NamedTuple):
    events: int
    seconds: float
    cpu_seconds: float

    @property
    def rate(self):
        return self.events / self.seconds

    @property
    def cost(self):
        """Microseconds of CPU an event."""
        return self.cpu_seconds / self.events * 1e6


class Program:
    def __init__(self, command, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self._log = directory / "log"
        env = {name: value for name, value in os.environ.items() if not name.startswith("TRUEUP_")}
        env["TRUEUP_CORE"] = os.environ.get("TRUEUP_CORE", "")
        with self._log.open("w") as log:
            self.process = psutil.Popen(
                list(map(str, command)),
                cwd=directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    @property
    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    @property
    def stored_bytes(self):
        return sum(path.stat().st_size for path in self.directory.rglob("*") if path.is_file())

    @property
    def peak_bytes(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))

    def check(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.directory.name} ended:\n{self.log[-3000:]}")

    def stop(self, kill=False):
        if self.process.poll() is None:
            self.process.kill() if kill else self.process.terminate()
            self.process.wait()


def trueup(*arguments, release=None):
    settings = [f"{name}={value}" for name, value in release.env.items()] if release else []
    return ["env", *settings, sys.executable, "-m", "trueup", *arguments]


@contextmanager
def frozen(programs):
    """A backlog is written while its readers are stopped, so that their time is their own and they stay warm."""
    for program in programs:
        program.process.suspend()
    try:
        yield
    finally:
        for program in programs:
            program.process.resume()


async def until(condition, programs, every=0.02):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (await result if asyncio.iscoroutine(result := condition()) else result):
        for program in programs:
            program.check()
        if time.monotonic() > deadline:
            raise TimeoutError(f"no progress from {', '.join(each.directory.name for each in programs)}")
        await asyncio.sleep(every)


def chunks(events, size=50_000):
    events = iter(events)
    while chunk := list(islice(events, size)):
        yield chunk


def mail(events, events_topic, cluster_topic=None):
    """Records by partition. With no cluster topic, the nodes' events are spread over the other."""
    records = defaultdict(list)
    for event in events:
        key = event.get("job") or event.get("node") or event["type"]
        at_home = "job" in event or cluster_topic is None
        place = (events_topic, partition_of(key)) if at_home else (cluster_topic, 0)
        records[place].append((key.encode(), orjson.dumps(event), []))
    return {TopicPartition(*place): some for place, some in records.items()}


class Kafka:
    """The benchmark's own clients."""

    def __init__(self, admin, producer, consumer):
        self.admin = admin
        self._producer = producer
        self._consumer = consumer

    @classmethod
    @asynccontextmanager
    async def open(cls, connection):
        options = {"compression_type": "lz4", "max_batch_size": 64 << 10}
        async with (
            connection.admin() as admin,
            connection.producer(**options) as producer,
            connection.consumer() as consumer,
        ):
            yield cls(admin, producer, consumer)

    async def post(self, records):
        await send_each(self._producer, records)

    async def committed(self, group, partitions, programs, every=0.05):
        """Wait until the group has committed all that these partitions hold now."""
        ends = await self._consumer.end_offsets(partitions)

        async def reached():
            done = await self.admin.list_consumer_group_offsets(group)
            return all(not end or (each in done and done[each].offset >= end) for each, end in ends.items())

        await until(reached, programs, every)


def partitions_of(topic):
    return [TopicPartition(topic, number) for number in range(PARTITIONS)]


@asynccontextmanager
async def watching(connection, topic):
    """A list that gains each command that is committed from now on, with the time when it was read."""
    seen = []

    async def watch():
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                now = time.monotonic()
                seen.extend((now, orjson.loads(record.value)) for record in records)

    async with connection.consumer() as consumer:
        consumer.assign(partitions_of(topic))
        await consumer.seek_to_end()
        task = asyncio.create_task(watch())
        try:
            yield seen
        finally:
            task.cancel()
