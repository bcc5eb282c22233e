"""The state that both stages have, and the means to queue work and give effects."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from typing import Any, Final, TypeVar

from trueup.core.engine.records import Effects, Forward, Layout
from trueup.core.settings import Settings, affected_by, cluster_settings
from trueup.core.state.base import EventOrder, Row, Subject
from trueup.core.state.shard import Controls, Gates, GivenFinding, Progress, Scan
from trueup.core.state.table import Table
from trueup.errors import TrueupError
from trueup.messages.controls import PauseRule, pause_of, with_level, with_pause
from trueup.messages.events import Enforce, InputTopic, Pause, Policy
from trueup.messages.internal import AnyEvent, Origin
from trueup.messages.outputs import Finding
from trueup.messages.reasons import FindingKind
from trueup.messages.settings import JobSettings
from trueup.messages.text import clipped
from trueup.messages.times import from_millis
from trueup.messages.versions import rules_of

R = TypeVar("R", bound=Row)

# Most events call for a review of a row or two. A short queue spares those the index of due work.
_MAX_REVIEW_QUEUE: Final = 8


class ScanKind(StrEnum):
    """What a scan does to each row. The values are stored."""

    REVIEW = "wake"
    RELEASE = "release"
    REFRESH = "refresh"
    RESTART = "restart"
    SYNC = "sync"
    EXPIRE = "expire"
    SUPERSEDE = "supersede"
    EXEMPT = "exempt"
    CLOSE = "close"
    CLEAR = "clear"
    OMIT = "omit"
    OMIT_COPY = "omit_copy"
    LOSE = "lose"
    PLACE = "place"
    RESET_EPOCH = "reset_epoch"
    TRIM = "trim"
    UNCOUNT = "uncount"
    END_SWEEP = "end_sweep"


class Context:
    def __init__(self, table: Table, layout: Layout, topic: InputTopic, partition: int) -> None:
        self.table = table
        self.layout = layout
        self.topic = topic
        self.partition = partition
        self.effects = Effects()
        self.progress = self.only_row(Progress(layout.partitions))
        if self.progress.partitions != layout.partitions:
            raise TrueupError(
                f"the stored state is for a journal of {self.progress.partitions} partitions, but it now has "
                f"{layout.partitions}; jobs would lose their tasks, so use a new prefix instead"
            )
        self.rules = rules_of(self.progress.rules)
        self.controls = self.only_row(Controls())
        self.gates = table.get(Gates, Gates.TAG)
        self.settings = cluster_settings(self.controls.policy)
        # No work is due before this. It only saves reads, so it is not stored.
        self.soonest = 0
        # A dry run listens here for what a rule waits for: the earliest sync, the condition, and the action.
        self.on_await_sync: Callable[[int, str, str | None], None] | None = None

    @property
    def log_time(self) -> int:
        """The latest time that the log has shown. All timers go by it."""
        return self.progress.clock

    @property
    def event_time(self) -> int:
        """When the event in hand first entered Kafka, or the timer in hand fell due."""
        return self.progress.event_time

    @property
    def broker_time(self) -> int:
        """Log time as the broker's clock shows it. Pauses go by that."""
        return self.progress.clock - self.progress.skew

    def only_row(self, default: R) -> R:
        return self.table.get(type(default), default.key()) or self.table.add(default)

    def next_serial(self) -> int:
        self.progress.serial += 1
        return self.progress.serial

    def enqueue_review(self, row: Subject) -> None:
        """Have the rules review a row as soon as the work in hand is done."""
        progress = self.progress
        if progress.scans or len(progress.review_queue) >= _MAX_REVIEW_QUEUE:
            self.review_at(row, progress.clock)
        else:
            self.table.save(row)
            if (key := row.key()) not in progress.review_queue:
                progress.review_queue.append(key)

    def review_at(self, row: Subject, time: int) -> None:
        if row.due is None or time < row.due:
            row.due = time
            self.soonest = min(self.soonest, time)
        self.table.save(row)

    def scan(
        self, visit: ScanKind, bucket: bytes, start: bytes = b"", stop: bytes | None = None, about: str = ""
    ) -> None:
        """Queue a visit to each member of a bucket. The latest scan runs first, and all run before any review."""
        first = self.table.first(bucket, start)
        if first is not None and (stop is None or first < stop):
            self.table.add(Scan(self.progress.scans, visit.value, bucket, first, stop, about))
            self.progress.scans += 1

    def to_datetime(self, log_time: int) -> datetime:
        """What the broker's clock shows at a log time."""
        return from_millis(log_time - self.progress.skew)

    def report(self, kind: FindingKind, why: str, **fields: Any) -> None:
        self.effects.findings.append(
            Finding(kind=kind, time=self.to_datetime(self.log_time), why=why, **fields)
        )

    def is_first(self, about: str) -> bool:
        """True once for each `about`, until `task_retention` has passed."""
        if first := self.table.named(GivenFinding, about) is None:
            self.enqueue_review(self.table.add(GivenFinding(about)))
        return first

    def report_once(self, about: str, kind: FindingKind, why: str, **fields: Any) -> None:
        if self.is_first(about):
            self.report(kind, why, **fields)

    def drops_as_stale(self, what: str, order: EventOrder, known: EventOrder | None, **names: Any) -> bool:
        """Whether an event is older than what is known of its subject. If so, that is counted."""
        if known is None or not order.is_stale(known):
            return False
        self.count_stale(what, order.epoch, known.epoch, **names)
        return True

    def count_stale(self, what: str, epoch: int = 0, known_epoch: int = 0, **names: Any) -> None:
        if self.rules.counted_stale:
            self.progress.stale[what] = self.progress.stale.get(what, 0) + 1
        if epoch < known_epoch and self.rules.guarded_epochs:
            why = (
                f"{what} events of epoch {epoch} are ignored, since epoch {known_epoch} has been seen; if that one "
                f"was a mistake, run `trueup reset --epoch {epoch}` and have the scheduler send everything again"
            )
            self.report_once(f"epoch {epoch} {known_epoch}", "stale_epoch", why, **names)

    def report_ignored(self, settings: JobSettings, job: str | None = None) -> None:
        if ignored := settings.ignored():
            why = f"a policy has {clipped(', '.join(ignored))}, which trueup does not know and ignores"
            self.report_once(f"setting {job!r} {why}", "unknown_setting", why, job=job)

    def forward(self, topic: InputTopic, partition: int, event: AnyEvent, time: int | None = None) -> None:
        progress = self.progress
        time = progress.event_time if time is None else time
        origin = Origin(
            self.topic, self.partition, progress.offset, progress.forwards_made, max(time - progress.skew, 0)
        )
        progress.forwards_made += 1
        self.effects.forwards.append(Forward(topic, partition, event, origin, event.key))

    def broadcast(self, event: AnyEvent, time: int | None = None) -> None:
        for partition in range(self.layout.partitions):
            self.forward("events", partition, event, time)

    def set_policy(self, event: Policy) -> set[str]:
        """Returns what the change bears on."""
        policy = event.written()
        if policy == self.controls.policy:
            return set()
        affected = affected_by(self.controls.policy, policy) if self.rules.narrow_reviews else {"tasks"}
        self.controls.policy = policy
        self.settings = cluster_settings(policy)
        self.table.save(self.controls)
        return affected

    def settings_under(self, policy: dict[str, Any], job: str | None) -> Settings:
        """What would be in force under another policy."""
        return cluster_settings(policy)

    def set_pause(self, event: Pause) -> None:
        self.controls.pauses = with_pause(self.controls.pauses, event, self.event_time - self.progress.skew)
        self.table.save(self.controls)

    def set_level(self, event: Enforce) -> None:
        self.controls.levels = with_level(self.controls.levels, event)
        self.table.save(self.controls)

    def pause_of(self, job: str | None, rules: tuple[PauseRule, ...] | None = None) -> PauseRule | None:
        rules = self.controls.pauses if rules is None else rules
        return (
            pause_of(rules, job, self.broker_time, self.gates.begun if self.gates else 0) if rules else None
        )

    def known_pauses(self) -> tuple[PauseRule, ...]:
        """Those that stand, and those that the owner has seen on their way."""
        if self.gates is None or not self.gates.early:
            return self.controls.pauses
        return self.controls.pauses + tuple(each.pause for each in self.gates.early if each.pause)
