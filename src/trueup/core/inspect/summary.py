"""A shard as a whole."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import cast

from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.engine.job_context import JobContext
from trueup.core.engine.pipeline import open_stage
from trueup.core.engine.records import Health, Layout, Record
from trueup.core.engine.stage import Stage
from trueup.core.inspect.controls import ControlsView
from trueup.core.state.base import EventOrder
from trueup.core.state.codec import decode_row
from trueup.core.state.shard import ClusterCounters, Controls, Gates, Progress, Totals
from trueup.core.state.store import MemoryStore
from trueup.core.state.table import Table
from trueup.messages.controls import PauseRule
from trueup.messages.events import InputTopic
from trueup.messages.internal import Gate
from trueup.messages.settings import Settings

PROGRESS_KEY = Progress.TAG
SUMMARY_KEYS = (Progress.TAG, Controls.TAG, Gates.TAG, Totals.TAG, ClusterCounters.TAG)
"""The rows that a summary is made from."""


class ShardSummary:
    """Its own times are by the broker's clock."""

    def __init__(self, open_stage: Callable[[], Stage]) -> None:
        self._open = open_stage

    @classmethod
    def stored(cls, topic: InputTopic, rows: Mapping[bytes, bytes | None]) -> "ShardSummary":
        """As those rows have it now. They are decoded only when it is first asked something."""
        kept = {key: rows.get(key) for key in SUMMARY_KEYS}

        def open_copy() -> Stage:
            store, progress = MemoryStore(), kept[Progress.TAG]
            store.write(kept)
            partitions = cast(Progress, decode_row(Progress.TAG, progress)).partitions if progress else 1
            return open_stage(Table(store), Layout(partitions, lambda _: 0), topic, 0)

        return cls(open_copy)

    @classmethod
    def following(cls, stage: Stage) -> "ShardSummary":
        """As the stage has it whenever it is asked."""
        return cls(lambda: stage)

    @cached_property
    def _stage(self) -> Stage:
        return self._open()

    @property
    def _progress(self) -> Progress:
        return self._stage.context.progress

    @property
    def _totals(self) -> Totals:
        context = self._stage.context
        return context.totals if isinstance(context, JobContext) else Totals()

    @property
    def _counters(self) -> ClusterCounters:
        context = self._stage.context
        return context.counters if isinstance(context, ClusterContext) else ClusterCounters()

    @property
    def health(self) -> Health:
        return self._stage.health()

    @property
    def time(self) -> int:
        """How far it has come. 0 before its first record."""
        return self.broker_time(self._progress.clock)

    def broker_time(self, log_time: int) -> int:
        return log_time - self._progress.skew

    @property
    def clock_stepped_at(self) -> int | None:
        """When the broker's clock last stepped back, unless it has been put right since."""
        return self._progress.stepped_at if self._progress.skew else None

    @property
    def offset(self) -> int:
        """That of the last record that it began."""
        return self._progress.offset

    def has_applied(self, offset: int) -> bool:
        """The work that the record led to may still go on."""
        return (self._progress.offset, self._progress.applied) >= (offset, True)

    @property
    def forwards_made(self) -> int:
        """For the record at `offset`."""
        return self._progress.forwards_made

    def last_forward_from(self, topic: str, partition: int) -> tuple[int, int]:
        """Its offset and index at the sender. The offset is -1 if there was none."""
        return self._progress.high_water.get(f"{topic} {partition}", (-1, 0))

    @property
    def controls(self) -> ControlsView:
        row = self._stage.context.controls
        return ControlsView(row.policy, row.pauses, row.levels)

    def controls_after(self, records: Iterable[Record]) -> ControlsView:
        """For a stored summary of the cluster stage: what it will make of these controls."""
        copy = ShardSummary(self._open)
        # Its unfinished work concerns rows that a summary does not have.
        copy._progress.scans, copy._progress.review_queue = 0, []
        for record in records:
            copy._stage.step(record)
        return copy.controls

    def is_holding(self, gate: Gate) -> bool:
        """Whether that gate has been closed, and is not yet open again."""
        if (gates := self._stage.context.gates) is None or gate.number > gates.closed:
            return False
        if gate.control is None:
            return gates.behind_until == gate.number
        return any(control.offset == gate.control_offset for control in gates.early)

    def pause_of(self, job: str | None) -> PauseRule | None:
        """The pause that holds a job's commands or, with no job, a node's probes."""
        return self._stage.context.pause_of(job)

    def settings(self, job: str | None = None) -> Settings:
        """A stored summary does not know a job's own policy."""
        context = self._stage.context
        return context.settings if job is None else context.settings_under(context.controls.policy, job)

    @property
    def holds(self) -> dict[str, bool]:
        """The holds that apply to this kind of shard as a whole, and whether each is in force."""
        context, health = self._stage.context, self.health
        if context.topic == "events":
            own = {"mass_unknown": self._totals.mass_unknown}
        else:
            levels = {rule.level for rule in context.controls.levels}
            own = {
                "shadow": context.settings.shadow or "shadow" in levels,
                "level": bool(levels - {"shadow", "all"}),
                "protect": context.settings.protect,
                "pause": bool(self.controls.pauses_at(self.time)),
                "mass_silence": self._counters.mass_silence,
            }
        return own | {"stale_epoch": health.contested is not None, "catching_up": health.catching_up}

    def has_reset(self, epoch: int) -> bool:
        """Just after such a reset: whether it took effect. The cluster stage keeps no mark of one."""
        context = self._stage.context
        return context.rules.resets and (context.topic == "cluster" or self._totals.reset_epoch == epoch)

    # Only a job stage knows the following.

    @property
    def tasks(self) -> tuple[int, int]:
        """How many are alive, and how many of those are unknown."""
        return self._totals.live, self._totals.unknown

    @property
    def cluster_tasks(self) -> tuple[int, int]:
        """The same for the whole cluster, as of the last sync."""
        return self._totals.cluster_live, self._totals.cluster_unknown

    @property
    def synced_at(self) -> int | None:
        return None if self._totals.synced_at is None else self.broker_time(self._totals.synced_at)

    @property
    def epoch(self) -> int:
        return self._totals.epoch

    # Only the cluster stage knows the following.

    @property
    def nodes(self) -> tuple[int, int]:
        """How many are neither down nor gone, and how many of those are silent."""
        return self._counters.nodes_in_service, self._counters.unknown_nodes

    def paused_at(self, jobs: str) -> int | None:
        return self._time_of(self._counters.pauses.get(jobs))

    def level_set_at(self, jobs: str) -> int | None:
        return self._time_of(self._counters.levels.get(jobs))

    def _time_of(self, order: EventOrder | None) -> int | None:
        return None if order is None else self.broker_time(order.time)
