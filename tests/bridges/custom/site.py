"""A user's topics and programs, beside trueup's."""

import json
import re
import time
from contextlib import asynccontextmanager
from pathlib import Path

from aiokafka import TopicPartition
from aiokafka.admin import NewTopic

from tests.bridges.live.scene import Scene
from tests.support.commands import open_log
from tests.support.records import read_records
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[3] / "examples" / "custom"
BIG = 9007199254740993
TOPICS = ("task-assignments", "task-status", "executor-commands")


def assignment(task, goal, job="web"):
    return {"appId": job, "taskId": task, "host": "n1", "goal": goal}


def status(task, state="TASK_RUNNING", job="web"):
    return {"appId": job, "taskId": task, "host": "n1", "taskStatus": state}


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def replace(path, text):
    """At once, since a program may be reading it."""
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").rename(path)


class Site(Scene):
    """Its topics have the recipe's names, after the test's prefix."""

    def __init__(self, connection, processes, log, directory):
        super().__init__(connection, processes, log)
        self.directory, self.file = directory, directory / "bridge.toml"

    def topic(self, name):
        return f"{self.connection.prefix}-{name}"

    def describe(self, text):
        self.file.write_text(
            re.sub(r'topic = "(.*?)"', lambda found: f'topic = "{self.topic(found[1])}"', text)
        )

    async def start(self, *arguments, env=None):
        return await self.bridge("custom", self.file, *arguments, env=env)

    async def write(self, topic, *values, partition=0, age=0, **more):
        for value in values:
            data = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
            when = round((time.time() - age) * 1000)
            await self.log.producer.send_and_wait(
                self.topic(topic), data, partition=partition, timestamp_ms=when, **more
            )

    async def commands(self, count=1):
        """Wait for that many records on the user's command topic."""

        async def enough():
            records = await read_records(self.connection, self.topic("executor-commands"))
            return records if len(records) >= count else None

        return await eventually(enough, "a command in the user's topic")

    async def letters(self):
        return await read_records(self.connection, self.connection.topics.dead_letters)

    async def committed(self, topic, partition=0):
        async with self.connection.admin() as admin:
            offsets = await admin.list_consumer_group_offsets(f"{self.connection.prefix}.bridge")
        return offsets.get(TopicPartition(self.topic(topic), partition), (None,))[0]

    async def rewind(self, topic, offset, metadata):
        """As if a copy had died between the journal's answer and its commit."""
        async with self.connection.consumer(group_id=f"{self.connection.prefix}.bridge") as consumer:
            consumer.assign([partition := TopicPartition(self.topic(topic), 0)])
            await consumer.commit({partition: (offset, metadata)})


@asynccontextmanager
async def open_site(connection, processes, directory):
    async with open_log(connection) as log:
        site = Site(connection, processes, log, directory)
        async with connection.admin() as admin:
            await admin.create_topics([NewTopic(site.topic(name), 2, 1) for name in TOPICS])
        yield site
