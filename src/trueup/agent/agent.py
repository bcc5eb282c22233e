"""The agent's main loop: launches and commands in, reports out."""

import asyncio
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from pydantic import ValidationError

from trueup.agent.pool import Pool
from trueup.agent.task import Key
from trueup.client import Client, Refused, for_node
from trueup.client.client import client_for
from trueup.client.following import partition_count, reading
from trueup.client.launch import Launch, launch_topic
from trueup.client.service import first_to_end, run_service
from trueup.client.storage import claim
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.messages import Command, Event, Heartbeat, Inventory, InventoryEntry, Node, printable
from trueup.messages.codec import describe

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.1
_TOPIC_POLL_SECONDS = 1.0
_STOP_SECONDS = 3.0
_GOODBYE_SECONDS = 3.0


def agent_directory(data_dir: Path, prefix: str, node: str) -> Path:
    # One scheduler must never be told of another's tasks: it would have them killed as unknown.
    return data_dir / "agent" / prefix / f"node-{quote(node, safe='')}"


async def run_agent(
    connection: Connection,
    data_dir: Path,
    node: str,
    labels: Mapping[str, str],
    *,
    heartbeat_seconds: float,
    stop_tasks: bool,
) -> None:
    try:
        heartbeat = Heartbeat(node=node, labels=dict(labels))
    except ValidationError as error:
        raise TrueupError(describe(error)) from None
    directory = agent_directory(data_dir, connection.prefix, node)
    try:
        with claim(directory):
            directory.mkdir(mode=0o700, exist_ok=True)
            agent = Agent(connection, directory, heartbeat, heartbeat_seconds)
            try:
                await run_service(connection, agent.session)
            finally:
                if stop_tasks:
                    await agent.stop_tasks()
            await agent.say_goodbye()
    except OSError as error:
        raise TrueupError(f"cannot keep the agent's state in {directory}: {error.strerror}") from None


class Agent:
    def __init__(
        self, connection: Connection, directory: Path, heartbeat: Heartbeat, interval: float
    ) -> None:
        self._connection, self._directory = connection, directory
        self._node, self._heartbeat, self._interval = heartbeat.node, heartbeat, interval
        self._pool = Pool(directory / "tasks")
        self._reporting = asyncio.Lock()
        self._has_been_up = False

    async def session(self, client: Client) -> None:
        # Before any heartbeat, which would bring the node back with whatever trueup last knew of it.
        await self._report(client, inventory=True)
        self._has_been_up = True
        log.info("Node %s is up; live tasks: %d", printable(self._node), len(self._pool.alive()))
        await first_to_end(
            self._send_heartbeats(client),
            self._watch(client),
            self._take_launches(),
            client.serve(
                lambda command: self._handle_command(client, command),
                only=for_node(self._node),
                ledger=self._directory / "commands.db",
            ),
        )

    async def stop_tasks(self) -> None:
        for force in (False, True):
            for task in self._pool.alive():
                task.stop(force=force)
            deadline = time.monotonic() + _STOP_SECONDS
            while self._pool.alive() and time.monotonic() < deadline:
                await asyncio.sleep(_WATCH_SECONDS / 4)
                self._pool.refresh()

    async def say_goodbye(self) -> None:
        """Tell trueup that the node has left, if nothing runs on it. Otherwise it would count as silent."""
        self._pool.refresh()
        if not self._has_been_up or self._pool.alive():
            return
        try:
            async with asyncio.timeout(_GOODBYE_SECONDS), client_for(self._connection) as client:
                await self._report(client, inventory=True)
                await client.publish(Node(node=self._node, state="down"))
        except (TrueupError, TimeoutError) as error:
            log.warning("Could not say that the node has left: %s", str(error) or "no answer")
        else:
            log.info("Node %s has left", printable(self._node))

    async def _send_heartbeats(self, client: Client) -> None:
        while True:
            await client.publish(self._heartbeat)
            self._pool.forget_old()
            await asyncio.sleep(self._interval)

    async def _watch(self, client: Client) -> None:
        while True:
            await self._report(client)
            await asyncio.sleep(_WATCH_SECONDS)

    async def _take_launches(self) -> None:
        topic = launch_topic(self._connection.prefix)
        while await partition_count(self._connection, topic) is None:
            await asyncio.sleep(_TOPIC_POLL_SECONDS)
        async with reading(self._connection, topic) as reader:
            async for batch in reader.batches():
                for record in batch:
                    try:
                        launch = Launch.model_validate_json(record.value or b"")
                    except ValidationError as error:
                        log.warning("Skipped a record that is not a launch: %s", printable(describe(error)))
                        continue
                    if launch.node == self._node and time.time() < launch.expires:
                        self._pool.launch(launch)
                        await asyncio.sleep(0)  # Starting many tasks must not hold up the heartbeat.

    async def _handle_command(self, client: Client, command: Command) -> None:
        if command.action == "probe" and command.task is None:
            return await self._report(client, inventory=True)
        if command.job is None or command.task is None:
            raise Refused(f"the {command.action} names no task")
        key = (command.job, command.task, command.attempt or 0)
        log.info("%s", printable(f"{command.action} {command.job} {command.task}: {command.why}"))
        if command.action == "release":
            if (task := self._pool.tasks.get(key)) and not task.alive:
                raise Refused(f"the attempt is already {task.saved.state}")
            return self._pool.release(key)
        task = self._pool.look_up(key)
        if command.action == "kill":
            task.stop(force=bool(command.force))
        # A task that is being killed is reported when it ends.
        if command.action == "probe" or not task.alive:
            await self._report(client, again=key)
        return None

    async def _report(self, client: Client, *, inventory: bool = False, again: Key | None = None) -> None:
        """Send the statuses that have changed. The lock keeps an older view from overtaking a newer one."""
        async with self._reporting:
            self._pool.refresh()
            due = [
                (task, task.saved.state)
                for key, task in self._pool.tasks.items()
                if task.saved.reported != task.saved.state or key == again
            ]
            events: list[Event] = [status for task, _ in due for status in task.statuses(self._node)]
            if inventory:
                events.append(self._inventory())
            await client.publish(*events)
            for task, state in due:
                task.mark_reported(state)
                log.info("%s", printable(f"{task.saved.job} {task.saved.task} is {state}"))

    def _inventory(self) -> Inventory:
        entries = [
            InventoryEntry(job=saved.job, task=saved.task, attempt=saved.attempt, state=saved.state)
            for saved in (task.saved for task in self._pool.alive())
        ]
        return Inventory(node=self._node, tasks=entries)
