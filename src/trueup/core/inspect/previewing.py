"""Which commands a change would let out, found by making that change to a copy of a shard."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, cast

from trueup.core.engine.job_context import JobContext
from trueup.core.engine.pipeline import MemoryShard, open_stage
from trueup.core.engine.records import Layout, Record
from trueup.core.settings import SECOND
from trueup.core.state import keys
from trueup.core.state.base import OpenCommand, Subject
from trueup.core.state.codec import is_row_key
from trueup.core.state.table import index_afresh
from trueup.messages import Policy, Tick
from trueup.messages.controls import Control
from trueup.messages.events import InputTopic
from trueup.messages.internal import AnyEvent, Origin, SettledSync

When = Literal["at once", "in its turn", "if approved", "after a sync"]

# A command under one of these holds is no longer kept back by the operator's controls.
_WHEN: dict[str | None, When] = {
    None: "at once",
    "catching_up": "in its turn",
    "log_gap": "in its turn",
    "new_policy": "in its turn",
    "kill_budget": "in its turn",
    "disruption_budget": "in its turn",
    "approval": "if approved",
}
# One lets a rule for counts begin, one confirms its doubt, and one lets what follows begin.
_SYNCS_AHEAD = 3


class Released(NamedTuple):
    when: When
    action: str
    reason: str
    job: str | None = None
    task: str | None = None
    attempt: int | None = None
    node: str | None = None
    slot: int | None = None


def preview(
    rows: Mapping[bytes, bytes],
    layout: Layout,
    topic: InputTopic,
    partition: int,
    pending: Sequence[Control],
    change: Sequence[Control],
) -> list[Released]:
    """`pending` is what the log holds before the change, and the shard has yet to take."""
    same, changed = (_Copy(rows, layout, topic, partition) for _ in range(2))
    same.feed(*pending)
    changed.feed(*pending, *change)
    released = changed.beyond(same)
    # A policy can also begin doubts, as `unknown = "kill"` does. They turn into commands only later.
    if topic == "events" and any(isinstance(each, Policy) for each in change):
        step = max(changed.context.settings.grace, SECOND)
        for copy in (same, changed) * _SYNCS_AHEAD:
            copy.sync_after(step)
        for key, later in changed.beyond(same).items():
            released.setdefault(
                key, later if later.when == "if approved" else later._replace(when="after a sync")
            )
    return list(released.values())


class _Copy:
    def __init__(
        self, rows: Mapping[bytes, bytes], layout: Layout, topic: InputTopic, partition: int
    ) -> None:
        own = {key: value for key, value in rows.items() if is_row_key(key)}
        stored = {**own, **index_afresh(own.items())}
        self._shard = MemoryShard(lambda table: open_stage(table, layout, topic, partition), stored)
        self.context = self._shard.stage.context
        # The record in hand may have work left.
        self._process(Record(self.context.progress.offset, self.context.broker_time, Tick()))

    def feed(self, *events: AnyEvent, after: int = 0) -> None:
        progress = self.context.progress
        for event in events:
            time, origin = self.context.broker_time + after, None
            if self.context.topic == "events":
                origin = Origin("cluster", 0, progress.high_water.get("cluster 0", (0, 0))[0] + 1, 0, time)
            self._process(Record(progress.offset + 1, time, event, origin))
        self._shard.flush()

    def _process(self, record: Record) -> None:
        """A worker would take a while to bring a change of policy to every row. Here no time passes."""
        self._shard.process(record)
        while isinstance(self.context, JobContext) and self.context.sweep is not None:
            self._shard.stage.review(self.context.sweep)
            self._shard.process(record)
            self._shard.flush()
        self._shard.stage.take_effects()

    def sync_after(self, wait: int) -> None:
        totals = cast(JobContext, self.context).totals
        sync = SettledSync(
            live=totals.cluster_live, unknown=totals.cluster_unknown, contested=totals.contested
        )
        self.feed(sync, after=wait)

    def beyond(self, other: "_Copy") -> dict[tuple[bytes, str], Released]:
        """The commands that are freer here than there."""
        there = {(row.key(), each.action): each.held_by for row, each in other._commands()}
        released: dict[tuple[bytes, str], Released] = {}
        for row, command in self._commands():
            key, when = (row.key(), command.action), _WHEN.get(command.held_by)
            before = _WHEN.get(there[key]) if key in there else None
            if when and (before is None or (before == "if approved" != when)):
                released[key] = Released(when, command.action, command.reason, **row.names())
        return released

    def _commands(self) -> Iterator[tuple[Subject, OpenCommand]]:
        table, start = self.context.table, b""
        while (suffix := table.first(keys.OPEN_COMMANDS, start)) is not None:
            row, start = table.member(Subject, keys.OPEN_COMMANDS, suffix), suffix + b"\0"
            yield from ((row, command) for command in row.commands if not command.tries_ended)
