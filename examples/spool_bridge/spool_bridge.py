"""A whole bridge, for a made-up queue that keeps its tasks in one JSON file, and cancels those named in another."""

import csv
import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import click

from trueup.bridges.sdk import (
    Bridge,
    Fields,
    Identifier,
    SchedulerView,
    SystemRecord,
    Task,
    Time,
    Update,
    to_millis,
)
from trueup.bridges.sdk.live import ClusterIdentity, Gap, KafkaCluster, Plan, Refused, Sink, System
from trueup.messages import Command


class Row(SystemRecord):
    queue: Identifier
    id: Identifier
    want: Identifier
    state: Identifier
    changed: Time


class Listing(SystemRecord):
    tasks: list[Row]


class SpoolView(SchedulerView):
    def parse(self, part: Fields) -> Update:
        rows = Listing.model_validate(part).tasks
        latest = max((to_millis(row.changed) for row in rows), default=None)
        return Update(partial(self._take, rows), time=latest, listed=True)

    def _take(self, rows: list[Row]) -> None:
        for row in rows:
            self.put_task(Task(row.queue, row.id, row.want, row.state), since=to_millis(row.changed))
        listed = {(row.queue, row.id) for row in rows}
        for task in self.tasks():
            if (task.job, task.task) not in listed:
                self.remove_task(task.job, task.task)


class Spool(System):
    poll_seconds = 2

    def __init__(self, path: Path) -> None:
        self._path, self.name = path, f"the spool {path}"

    @asynccontextmanager
    async def connect(self, epoch: int, patience: float) -> AsyncIterator[SpoolView]:
        yield SpoolView(epoch, patience)

    async def identity(self) -> ClusterIdentity:
        return ClusterIdentity(str(self._path.resolve()))

    async def list_all(self, sink: Sink) -> None:
        sink.listed(self._read())

    async def plan(self, command: Command) -> Plan:
        if command.action != "kill":
            raise Refused(f"the spool has no call for {command.action}")
        rows = Listing.model_validate(self._read()).tasks
        if not any((row.queue, row.id, row.want) == (command.job, command.task, "stopping") for row in rows):
            raise Refused("the spool no longer wants it stopped")

        async def cancel() -> None:
            with self._path.with_suffix(".cancel").open("a") as file:
                print(json.dumps([command.job, command.task]), file=file)

        return Plan(f"cancel {command.task}", cancel)

    def _read(self) -> Fields:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError) as error:
            raise Gap(f"cannot read {self.name}: {error}") from None


class SpoolBridge(Bridge):
    """A queue in a JSON file."""

    can_apply = True
    options = (
        click.Option(["--spool"], type=click.Path(path_type=Path), default="spool.json", show_default=True),
    )

    def __init__(self, spool: Path = Path("spool.json")) -> None:
        self._spool = spool

    def translation(self, now: int, patience: float) -> SpoolView:
        return SpoolView(0, patience)

    def system(self, kafka: KafkaCluster | None) -> Spool:
        return Spool(self._spool)

    def read_text(self, lines: Iterable[str]) -> Iterable[Fields]:
        return [{"tasks": list(csv.DictReader(lines))}]
