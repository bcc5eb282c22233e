"""The dispatcher's main loop: events and commands in, records and launches out."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

from aiokafka import ConsumerRecord

from trueup.client import Client, Refused, for_scheduler
from trueup.client.client import TIMEOUT
from trueup.client.following import bookmarks_after, connecting, reading
from trueup.client.sender import Sender
from trueup.client.service import first_to_end, run_service
from trueup.client.storage import claim
from trueup.dispatch import announcing, planning
from trueup.dispatch.commands import carry_out
from trueup.dispatch.jobsfile import JobsWatcher
from trueup.dispatch.records import Records
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.messages import Command, Heartbeat, Intent, Job, Node, Status, Sync, printable
from trueup.messages.codec import Unreadable, decode
from trueup.messages.internal import ORIGIN_HEADER

log = logging.getLogger(__name__)

_STEP_SECONDS = 0.2


def records_file(data_dir: Path, prefix: str) -> Path:
    return data_dir / "dispatch" / prefix / "records.db"


async def run_dispatcher(
    connection: Connection, data_dir: Path, jobs: JobsWatcher, sync_seconds: float
) -> None:
    path = records_file(data_dir, connection.prefix)
    try:
        with claim(path.parent):
            # A job's environment may hold secrets.
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with closing(Records(path)) as records:
                dispatcher = Dispatcher(
                    connection, records, path.with_name("commands.db"), jobs, sync_seconds
                )
                await run_service(connection, dispatcher.session)
    except (OSError, sqlite3.Error) as error:
        raise TrueupError(f"cannot keep the dispatcher's records in {path.parent}: {error}") from None


class Dispatcher:
    def __init__(
        self, connection: Connection, records: Records, ledger: Path, jobs: JobsWatcher, sync_seconds: float
    ) -> None:
        self._connection, self._records, self._ledger = connection, records, ledger
        self._jobs, self._sync_seconds = jobs, sync_seconds
        self._launcher = Sender(connection, TIMEOUT)
        self._announcing = asyncio.Lock()
        # The broker's clock, as of the last sync.
        self._now = 0.0

    async def session(self, client: Client) -> None:
        async with AsyncExitStack() as stack:
            await announcing.ensure_launch_topic(self._connection)
            with connecting():
                await self._launcher.start()
            stack.push_async_callback(self._launcher.stop)
            listeners = {}
            for topic in (self._connection.topics.cluster, self._connection.topics.events):
                bookmarks = self._records.progress.bookmarks.get(topic)
                listeners[topic] = await stack.enter_async_context(
                    reading(self._connection, topic, bookmarks)
                )
                # A sync must wait for this: work that ran meanwhile would look as if it died before it started.
                await self._listen(topic, listeners[topic].backlog())
            await self._begin_epoch(client)
            await first_to_end(
                self._plan(client),
                client.serve(
                    lambda command: self._handle_command(client, command),
                    only=self._is_ours,
                    ledger=self._ledger,
                ),
                *(self._listen(topic, reader.batches()) for topic, reader in listeners.items()),
            )

    async def _begin_epoch(self, client: Client) -> None:
        """Send everything again. The nodes need no naming: each was learnt from the log that trueup reads."""
        records = self._records
        # The clock keeps the epoch rising even when the records were lost, or restored from a backup.
        records.note_progress(epoch=max(records.progress.epoch + 1, int(time.time() * 1000)))
        planning.apply_file(records, self._jobs.current, self._now or time.time())
        await self._announce(client, everything=True, sync=True)
        records.note_progress(began=records.progress.began or self._now)
        records.commit()
        log.info("Dispatching in epoch %d; jobs: %d", records.progress.epoch, len(self._jobs.current.jobs))

    async def _plan(self, client: Client) -> None:
        synced = time.monotonic()
        while True:
            try:
                if self._jobs.poll():
                    planning.apply_file(self._records, self._jobs.current, self._now)
                    log.info("Read the jobs again; jobs: %d", len(self._jobs.current.jobs))
            except TrueupError as error:
                log.warning("%s; keeping the jobs as they were", printable(str(error)))
            if sync := time.monotonic() - synced >= self._sync_seconds:
                synced = time.monotonic()
                planning.forget_old(self._records, self._now)
            planning.assign_queued(self._records, self._now)
            await self._announce(client, sync=sync)
            await asyncio.sleep(min(_STEP_SECONDS, self._sync_seconds))

    def _is_ours(self, command: Command) -> bool:
        # An older command was judged on records that have since been lost. If it still holds, it is tried again.
        return for_scheduler(command) and command.time.timestamp() >= (self._records.progress.began or 0)

    async def _handle_command(self, client: Client, command: Command) -> None:
        asked = " ".join(part for part in (command.action, command.job, command.task) if part)
        async with self._announcing:
            try:
                carry_out(self._records, command)
            except Refused as refusal:
                log.info("%s", printable(f"Refused {asked}: {refusal}"))
                raise
        log.info("%s", printable(f"{asked}: {command.why}"))
        await self._announce(client)

    async def _announce(self, client: Client, *, everything: bool = False, sync: bool = False) -> None:
        """Store, then tell trueup, then launch: no crash between two of these leaves a task without its record."""
        async with self._announcing:
            records, epoch = self._records, self._records.progress.epoch
            records.commit()
            changes = records.take_changes(everything)
            events = announcing.events(changes, epoch)
            launches = list(announcing.launches(records, changes.tasks.values()))
            times = await client.publish(*events, *([Sync(epoch=epoch)] if sync else []))
            if sync:
                earlier, self._now = self._now, times[-1].timestamp()
                if everything or self._now < earlier:
                    records.pull_back(self._now)
            for event, logged in zip(events, times, strict=False):
                if isinstance(event, Job | Intent):
                    self._note_logged(event, logged.timestamp())
            records.commit()
            await self._launcher.send(
                [announcing.launch_record(self._connection.prefix, one) for one in launches]
            )

    def _note_logged(self, event: Job | Intent, logged: float) -> None:
        if isinstance(event, Job):
            if (job := self._records.jobs.get(event.job)) and job.logged is None:
                self._records.jobs.annotate(job, logged=logged)
        elif (task := self._records.task(event.job, event.task)) and task.logged is None:
            self._records.tasks.annotate(task, logged=logged)

    async def _listen(self, topic: str, batches: AsyncIterator[list[ConsumerRecord]]) -> None:
        async for batch in batches:
            for record in batch:
                if not any(name == ORIGIN_HEADER for name, _ in record.headers):
                    with suppress(Unreadable):
                        self._note_event(record)
            bookmarks = self._records.progress.bookmarks
            self._records.note_progress(
                bookmarks=bookmarks | {topic: bookmarks.get(topic, {}) | bookmarks_after(batch)}
            )

    def _note_event(self, record: ConsumerRecord) -> None:
        event = decode(record.value, headers=record.headers)
        if isinstance(event, Status):
            planning.note_status(self._records, event)
        elif isinstance(event, Heartbeat | Node):
            planning.note_node(self._records, event, record.timestamp / 1000)
        elif isinstance(event, Intent):
            self._notice_restore(event, record.timestamp)

    def _notice_restore(self, intent: Intent, logged_ms: int) -> None:
        """A task is stored before it is announced, so records that lack a wanted one come from a backup."""
        known, began = self._records.task(intent.job, intent.task), self._records.progress.began
        if began and intent.want != "finished" and (known is None or known.attempt < intent.attempt):
            self._records.note_progress(began=max(began, (logged_ms + 1) / 1000))
