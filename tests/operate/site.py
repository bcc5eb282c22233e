"""Workers on topics of their own, and an operator at a terminal."""

import asyncio
import io
import sys
import uuid
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

import orjson

from tests.support.processes import Processes, flags
from tests.support.records import read_json
from tests.support.waiting import eventually
from trueup.cli.main import main
from trueup.kafka.connection import Connection
from trueup.kafka.partitioning import job_partitioner
from trueup.kafka.topics import ensure_topics

PARTITIONS = 2
SHARDS = ["cluster-0", "events-0", "events-1"]
# Doubts are confirmed by the second sync, and nodes are neither probed nor lost unless a test says so.
POLICY = {"type": "policy", "grace": 0, "inventory_every": 0, "heartbeat_timeout": 3600}
SYNC = {"type": "sync"}

partition_of = job_partitioner(PARTITIONS)


def intent(job, task, want="running", node="n1", **fields):
    return {"type": "intent", "job": job, "task": task, "want": want, "node": node, **fields}


def status(job, task, state="running", node="n1"):
    return {"type": "status", "job": job, "task": task, "state": state, "node": node}


def running(job, task, want="running", node="n1", **fields):
    return intent(job, task, want, node, **fields), status(job, task, node=node)


def node(name, state):
    return {"type": "node", "node": name, "state": state}


class Answer(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [orjson.loads(line) for line in self.out.splitlines()]

    @property
    def rows(self):
        return [" ".join(line.split()) for line in self.out.splitlines()]


class Site:
    def __init__(self, connection, processes):
        self.connection, self.processes, self.topics = connection, processes, connection.topics

    async def create(self):
        await ensure_topics(self.connection, PARTITIONS)
        return self

    async def start_worker(self, name="a", *extra):
        options = ["--data-dir", name, "--partitions", PARTITIONS, "--session-timeout", 6, *extra]
        self.worker = self.processes.start("run", *flags(self.connection), *options)
        await self.worker.logged("Ready:")
        return self.worker

    async def send(self, *events, home=None):
        """In order. An event that is bytes goes as it is, to the topic and partition in `home`."""
        async with self.connection.producer() as producer:
            receipts = []
            for event in events:
                if isinstance(event, bytes):
                    place, value = home or (self.topics.cluster, 0), event
                elif "job" in event and event["type"] != "group":
                    place, value = (self.topics.events, partition_of(event["job"])), orjson.dumps(event)
                else:
                    place, value = (self.topics.cluster, 0), orjson.dumps(event)
                    await asyncio.gather(*receipts)
                receipts.append(await producer.send(place[0], value, partition=place[1]))
            await asyncio.gather(*receipts)

    async def cli(self, *arguments, typed=b""):
        """Runs a command in this process, which saves a second each time."""
        stdin = typed if isinstance(typed, io.IOBase) else io.BytesIO(typed)

        def run():
            out, err = io.StringIO(), io.StringIO()
            argv = ["trueup", arguments[0], *flags(self.connection), *map(str, arguments[1:])]
            patched = mock.patch.multiple(sys, argv=argv, stdin=io.TextIOWrapper(stdin))
            with patched, redirect_stdout(out), redirect_stderr(err):
                try:
                    main()
                except SystemExit as ended:
                    return Answer(ended.code, out.getvalue(), err.getvalue())

        return await asyncio.to_thread(run)

    async def status(self, holds=lambda _: True, *, syncing=False):
        """The first status of which that holds."""
        seen = None

        async def look():
            nonlocal seen
            if syncing:
                await self.send(SYNC)
            [seen] = (await self.cli("status", "--json")).lines
            return holds(seen)

        try:
            await eventually(look, "a status")
        except AssertionError as error:
            raise AssertionError(f"{error}; the last was {seen}") from None
        return seen

    async def commands(self, job):
        """Without the probes that a grace of 0 brings."""
        commands = await read_json(self.connection, self.topics.actions)
        return [each for each in commands if each.get("job") == job and each["action"] != "probe"]


class Pondering(io.BytesIO):
    """An answer that is typed only after something else has happened."""

    def __init__(self, meanwhile):
        super().__init__(b"y\n")
        self._meanwhile = meanwhile

    def readline(self, *_):
        asyncio.run(self._meanwhile())
        return super().readline()


@contextmanager
def running_site(broker, directory):
    with Processes(directory) as processes:
        site = Site(Connection(broker.address, f"t{uuid.uuid4().hex[:10]}"), processes)
        asyncio.run(site.start_worker())
        yield site
