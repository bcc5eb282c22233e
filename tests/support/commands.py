"""Plays trueup's part, for tests of what receives its commands."""

import asyncio
import uuid
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import orjson
from aiokafka import TopicPartition

from tests.support.waiting import eventually
from trueup.kafka import headers
from trueup.kafka.topics import ensure_topics
from trueup.messages import Cause, Command, encode

PARTITIONS = 2


def command(action, *, time=None, lifetime=300, **fields):
    time = time or datetime.now(UTC)
    defaults = {"id": uuid.uuid4().hex[:16], "reason": "missing", "why": "a test"}
    return Command(
        action=action,
        time=time,
        expires=time + timedelta(seconds=lifetime),
        cause=Cause(partition=0, offset=0),
        **defaults | fields,
    )


@asynccontextmanager
async def in_background(job):
    task = asyncio.create_task(job)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


class Log:
    """Writes commands, and keeps every event that is published."""

    def __init__(self, connection, producer):
        self.connection, self.producer = connection, producer
        self.events = []

    def find(self, kind, **fields):
        return [e for e in self.events if e["type"] == kind and all(e.get(k) == v for k, v in fields.items())]

    async def heard(self, kind, times=1, **fields):
        """Wait for such an event, and return the latest."""
        await eventually(lambda: len(self.find(kind, **fields)) >= times, f"{kind} {fields}", 45)
        return self.find(kind, **fields)[-1]

    async def write(self, *commands, known_to=None):
        """`known_to` is how far the worker had read the cluster topic. The first release does not say."""
        notes = [] if known_to is None else [(headers.CONTROLS, b"%d" % known_to)]
        for one in commands:
            await self.producer.send_and_wait(
                self.connection.topics.actions, encode(one), partition=0, headers=notes
            )

    async def ask(self, action, **fields):
        """Send a command, and return its `ack`."""
        sent = command(action, **fields)
        answers = len(self.find("ack", command=sent.id))
        await self.write(sent)
        return await self.heard("ack", answers + 1, command=sent.id)

    async def collect(self, consumer):
        async for record in consumer:
            self.events.append(orjson.loads(record.value))


@asynccontextmanager
async def open_log(connection):
    await ensure_topics(connection, PARTITIONS)
    inputs = [TopicPartition(connection.topics.events, number) for number in range(PARTITIONS)]
    async with connection.producer() as producer, connection.consumer(fetch_max_wait_ms=50) as consumer:
        consumer.assign([*inputs, TopicPartition(connection.topics.cluster, 0)])
        log = Log(connection, producer)
        async with in_background(log.collect(consumer)):
            yield log
