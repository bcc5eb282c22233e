"""The running cluster, with the ways to observe it and to make it fail."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import orjson

from trueup.client import Client
from trueup.client.client import TIMEOUT
from trueup.client.following import reading
from trueup.client.launch import LAUNCH_LIFETIME, Launch
from trueup.client.sender import Sender
from trueup.demo.machine import Machine, Running
from trueup.dispatch.announcing import launch_record
from trueup.dispatch.dispatcher import records_file
from trueup.dispatch.records import Records, TaskRecord
from trueup.messages import Command, Pause, Policy

PARTITIONS = 2
PATIENCE_SECONDS = 45.0
# Seconds, where a real cluster would wait for minutes.
POLICY = Policy(grace=2, inventory_every=2, backoff=0)
SLEEP = ["sleep", "600"]

_POLL_SECONDS = 0.1


class Failed(Exception):
    """A check did not hold."""


class Cluster:
    def __init__(self, machine: Machine, client: Client) -> None:
        self.machine, self.client = machine, client
        self.commands: list[Command] = []
        self._events: list[dict[str, Any]] = []
        self._file: dict[str, dict[str, Any]] = {"jobs": {}, "groups": {}}
        self._records_file = records_file(machine.directory, machine.connection.prefix)

    async def start(self) -> None:
        await self.client.publish(POLICY)
        self._write_file()
        self.machine.start("worker", "run", "--standbys", "0")
        self.start_dispatcher(sync_seconds=0.3)
        for node in ("n1", "n2"):
            self.start_agent(node)
        await self.until(
            "trueup has heard from the dispatcher and both agents",
            lambda: (
                self.count_events("settled_sync")
                and all(self.count_events("node_report", node=n) for n in ("n1", "n2"))
            ),
        )

    def start_dispatcher(self, sync_seconds: float) -> None:
        self.machine.start("dispatcher", "dispatch", "jobs.json", "--sync", str(sync_seconds))

    def start_agent(self, node: str, *labels: str) -> None:
        options = [word for label in labels for word in ("--label", label)]
        self.machine.start(
            f"agent {node}", "agent", "--node", node, "--heartbeat", "1", "--stop-tasks", *options
        )

    async def watch_events(self) -> None:
        connection = self.machine.connection
        async with reading(connection, connection.topics.events) as reader:
            async for batch in reader.batches():
                self._events += [orjson.loads(record.value) for record in batch]

    async def watch_commands(self) -> None:
        connection = self.machine.connection
        async with reading(connection, connection.topics.actions) as reader:
            async for batch in reader.batches():
                self.commands += [Command.model_validate_json(record.value) for record in batch]

    def count_events(self, kind: str, **fields: object) -> int:
        """How many such events the journal has."""
        wanted = {"type": kind, **fields}
        return sum(all(event.get(name) == value for name, value in wanted.items()) for event in self._events)

    async def until(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if ended := self.machine.ended_program():
                raise Failed(ended)
            if time.monotonic() > deadline:
                raise Failed(f"after {PATIENCE_SECONDS:g} s it is still not true that {what}")
            await asyncio.sleep(_POLL_SECONDS)

    async def pause(self, paused: bool) -> None:
        expected = self.count_events("pause") + PARTITIONS
        await self.client.publish(Pause(paused=paused, by="demo"))
        await self.until("every partition knows of the pause", lambda: self.count_events("pause") >= expected)

    def define(self, job: str, **definition: object) -> None:
        self._file["jobs"][job] = {"command": SLEEP, **definition}
        self._write_file()

    def define_group(self, group: str, job: str, selector: str) -> None:
        self._file["groups"][group] = {"job": job, "selector": [selector]}
        self._write_file()

    async def launch_stray(self, job: str, task: str, node: str) -> None:
        await self.send_launch(job, task, node)
        await self.until(f"{task} runs", lambda: self.count_events("status", task=task, state="running"))

    async def send_launch(self, job: str, task: str, node: str) -> None:
        """Have an agent start a task behind the dispatcher's back."""
        launch = Launch(node=node, job=job, task=task, command=SLEEP, expires=time.time() + LAUNCH_LIFETIME)
        sender = Sender(self.machine.connection, TIMEOUT)
        await sender.start()
        try:
            await sender.send([launch_record(self.machine.connection.prefix, launch)])
        finally:
            await sender.stop()

    def records(self) -> Records:
        return Records.read(self._records_file)

    def item(self, job: str, item: str) -> TaskRecord:
        return next(task for task in self.records().tasks_of(job) if task.item == item)

    def process(self, task: TaskRecord) -> Running | None:
        return next((running for running in self.machine.tasks(task.job) if running.task == task.name), None)

    def runs(self, job: str, count: int) -> bool:
        """Whether just so many of the job's processes exist, and the dispatcher records just those as running."""
        recorded = [(t.name, t.attempt, t.node) for t in self.records().tasks_of(job) if t.want == "running"]
        found = [(running.task, running.attempt, running.node) for running in self.machine.tasks(job)]
        return len(found) == count and sorted(recorded) == found

    def closed_as(self, task: TaskRecord, outcome: str | None) -> bool:
        record = self.records().task(task.job, task.name)
        return record is not None and (record.want, record.outcome) == ("finished", outcome)

    def _write_file(self) -> None:
        draft = self.machine.directory / "jobs.draft"
        draft.write_bytes(orjson.dumps(self._file))
        draft.replace(draft.with_suffix(".json"))
