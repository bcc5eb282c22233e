"""What a task, job or node waits for, found by having the rules review a copy of its row."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from trueup.core.engine.job_context import JobContext
from trueup.core.engine.pipeline import open_stage
from trueup.core.engine.stage import Stage
from trueup.core.inspect.selecting import Selection
from trueup.core.inspect.summary import ShardSummary
from trueup.core.inspect.viewing import job_key, read_view, view_of
from trueup.core.inspect.views import JobView, View
from trueup.core.state.base import Subject
from trueup.core.state.store import Store
from trueup.core.state.table import Table
from trueup.messages.outputs import Command
from trueup.messages.settings import Settings

# Enough to pass the waits before a first try, or to see a command run out of tries and start over.
_TIMERS_AHEAD = 6


class SyncWait(NamedTuple):
    earliest: int
    """An earlier sync does not count."""
    condition: str
    """The doubt that such a sync confirms, or the step that it lets begin."""
    action: str | None
    """The command that waits for it, if the rule has decided on one."""


class Outlook(NamedTuple):
    view: View
    job: JobView | None
    settings: Settings
    node_is_silent: bool
    syncs: list[SyncWait]
    timers: list[Command]
    """The first commands that follow if only time passes."""


def outlooks(stage: Stage, store: Store, selection: Selection) -> Iterator[Outlook]:
    """The stage's table must have been flushed to the store. Neither is changed."""
    shard = stage.context
    settings = ShardSummary.following(stage).settings(selection.job)
    job = cast(JobView | None, selection.job and read_view(key := job_key(selection.job), store.get(key)))
    for key in selection.keys(store):
        # A table keeps its changes to itself until it is flushed, and this one never is.
        table = Table(store)
        row = table.get(Subject, key)
        if row is None or (view := view_of(row)) is None:
            continue
        node = shard.find_node(view.node) if isinstance(shard, JobContext) else None
        outlook = Outlook(view, job, settings, node is not None and node.state == "unknown", [], [])
        if row.due is not None or row.sync_due is not None:
            _review(open_stage(table, shard.layout, shard.topic, shard.partition), row, outlook)
        yield outlook


def _review(stage: Stage, row: Subject, outlook: Outlook) -> None:
    context = stage.context
    context.on_await_sync = lambda *wait: outlook.syncs.append(SyncWait(*wait))
    for _ in range(1 + _TIMERS_AHEAD):
        stage.review(row)
        outlook.timers.extend(stage.take_effects().commands)
        if row.due is None or context.table.get(Subject, row.key()) is None:
            return
        context.on_await_sync = None
        context.progress.clock = context.progress.event_time = max(row.due, context.log_time)
