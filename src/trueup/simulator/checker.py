"""Judges trueup's commands by the ground truth. It shares no code with the rules, and no `reason` acquits a command.

A command that ends a task, or its record, needs a ground that really held. trueup acts on what has reached
it, so the ground may have ceased just before: `_NEWS_TIME` says how long before.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from trueup.messages import Command, Intent, Job, Pause, Policy, Reset, Sync
from trueup.messages.events import InputTopic
from trueup.messages.internal import AnyEvent
from trueup.simulator import config
from trueup.simulator.clock import Clock
from trueup.simulator.limits import Limits
from trueup.simulator.stops import Stops
from trueup.simulator.truth import AttemptId, Process, Truth
from trueup.simulator.withdrawals import Withdrawals

_HARMFUL = ("kill", "requeue", "cancel", "finalize")
# A change takes one flight to reach the log, and the sync that puts it into effect another.
_NEWS_TIME = 2 * config.MAX_DELAY + config.PULSE
_FOR_EVER = 2**62
_NEEDS_A_FRESH_VIEW = ("kill", "requeue", "cancel", "reap", "place")
# A shard that has not read a record after this long is behind.
_READING_TIME = config.CLUSTER_BEHIND_AFTER + config.SECOND

Ground = tuple[object, ...]


class Violation(NamedTuple):
    time: int
    promise: str
    what: str
    job: str | None = None


class Checker:
    def __init__(self, truth: Truth, clock: Clock) -> None:
        self.violations: list[Violation] = []
        self.within_limits: Counter[str] = Counter()
        """For each stated limit, how many commands it alone has excused."""
        self._truth, self._clock = truth, clock
        self._stops, self._withdrawals, self._limits = Stops(), Withdrawals(), Limits(truth, clock)
        self._published: dict[tuple[str, int], int] = {}
        self._excused: set[str] = set()
        self._grounds: set[Ground] = set()
        self._ground_until: dict[Ground, int] = {}
        self._end_logged: dict[AttemptId, int] = {}
        self._heard = dict.fromkeys(truth.machines, clock.now)
        self._silent_until: dict[str, int] = {}
        self._blackouts: list[tuple[int, int]] = []
        self._holdups: list[list[int]] = []

    def published(self, command: Command) -> None:
        now = self._published[command.id, command.try_] = self._clock.now
        sent = f"{command.action} ({command.reason}) of {command.task or command.job or command.node} is sent"
        if stop := self._stops.covering(command):
            self._fail("not_stopped", f"{sent} after {stop} [{command.id}]", command.job)
        if command.action in _NEEDS_A_FRESH_VIEW and (
            word := self._withdrawals.withdrawing(command, now - _READING_TIME)
        ):
            self._fail("stale_view", f"{sent}, though {word} has withdrawn it [{command.id}]", command.job)
        self.judge(command)

    def published_at(self, command: Command) -> int:
        return self._published[command.id, command.try_]

    def judge(self, command: Command) -> None:
        """Called when a command is published, and again when it is carried out."""
        job = self._truth.database.jobs.get(command.job or "")
        if command.action == "reap" and job is not None and job.on_role:
            self._fail("wrong_reap", f"{job.name} is reaped, though a group names it", job.name)
        process = self._truth.processes.get(
            AttemptId(command.job or "", command.task or "", command.attempt or 0)
        )
        if command.action not in _HARMFUL or process is None:
            return
        if process.id in self._truth.written_off or self._hangs(process):
            return
        ground_until = max(self._ground_until.get(ground, 0) for ground in _grounds_against(process))
        if job is not None and not job.at_most_one:
            ground_until = max(ground_until, self._last_taken_for_dead(process.node))
        time = self.published_at(command)
        if self._is_news(ground_until, time):
            return
        limits = self._limits.applying(command, process)
        limit = next((name for name, until in limits.items() if self._is_news(until, time)), None)
        if limit is None:
            what = f"{command.action} ({command.reason}) of {process.id}, which is wanted and well on {process.node}"
            self._fail("wrong_kill", f"{what} [{command.id}]", command.job)
        elif command.id not in self._excused:
            self._excused.add(command.id)
            self.within_limits[limit] += 1

    def logged(self, event: AnyEvent, strayed_to: InputTopic | None) -> None:
        """Kafka has acknowledged an event."""
        if type(event) is Intent or type(event) is Job or type(event) is Sync or type(event) is Reset:
            self._withdrawals.note(event, self._clock.now, astray=strayed_to == "events")
        if type(event) is Intent:
            self._limits.intent_logged(event, at_home=strayed_to is None)
        elif type(event) is Sync:
            # Only the real scheduler numbers its events.
            self._limits.sync_logged(is_own=event.seq is not None)
        elif type(event) is Reset:
            self._limits.reset_logged()
        elif type(event) is Pause or type(event) is Policy:
            self._stops.note(event)

    def retried(self, attempt: AttemptId) -> None:
        self._limits.retried(attempt)

    def clock_jumps(self, ahead: int) -> None:
        """trueup must see through a leap that leaves a gap of more than `grace` in the log."""
        if ahead <= config.GRACE:
            self._limits.clock_jumps(ahead, self._heard)

    def process_begins(self, process: Process) -> None:
        now, job = self._clock.now, self._truth.database.jobs.get(process.id.job)
        if self._hangs(process):
            self._ground_until["hung", process.id] = now
        if job is None or not job.at_most_one:
            return
        for other in self._truth.processes.values():
            if (
                other is not process
                and other.running
                and (other.id.job, other.slot) == (job.name, process.slot)
            ):
                what = (
                    f"slot {process.slot} runs {other.id} on {other.node} and {process.id} on {process.node}"
                )
                self._fail("ran_twice", what, job.name)

    def changed(self) -> None:
        """The scheduler's records have changed, or a process has come or completed."""
        before, self._grounds = self._grounds, set(self._find_grounds())
        self._ground_until |= dict.fromkeys(before - self._grounds, self._clock.now)
        self._ground_until |= dict.fromkeys(self._grounds - before, _FOR_EVER)

    def status_logged(self, attempt: AttemptId, state: str) -> None:
        if state in ("failed", "killed"):
            self._end_logged.setdefault(attempt, self._clock.now)

    def heartbeat_logged(self, node: str) -> None:
        self._silent_until[node] = self._last_taken_for_dead(node)
        self._heard[node] = self._clock.now
        self._limits.heartbeat_logged(node)

    def all_cut_off(self, start: int, end: int) -> None:
        self._blackouts.append((start, end))

    @contextmanager
    def news_held_up(self) -> Iterator[None]:
        holdup = [self._clock.now, _FOR_EVER]
        self._holdups.append(holdup)
        yield
        holdup[1] = self._clock.now

    def _find_grounds(self) -> Iterator[Ground]:
        truth, database, now = self._truth, self._truth.database, self._clock.now
        for attempt in truth.processes:
            record = database.record_of(attempt)
            if record is None or not record.wanted or record.want == "queued":
                yield "unwanted", attempt
        # A wanted record counts against its job until trueup must know that its task has failed.
        # The end that was logged may be that of a copy which a move or a retry left behind.
        wanted = Counter(
            record.id.job
            for record in database.tasks.values()
            if record.wanted
            and (record.id in truth.processes or self._is_news(self._end_logged.get(record.id, now), now))
        )
        for name, job in database.jobs.items():
            if job.stopped or (job.count is not None and wanted[name] > job.count):
                yield "too_many", name
            if job.count is not None:
                yield from (
                    ("done", name, slot) for slot in range(job.count) if (name, slot) in truth.completed
                )
                yield from (("misplaced", name, m.name) for m in truth.machines.values() if m.draining)
            elif job.on_role:
                yield from (
                    ("misplaced", name, m.name) for m in truth.machines.values() if m.role != job.on_role
                )

    def _hangs(self, process: Process) -> bool:
        return (
            not process.running
            and self._clock.now - process.created >= config.START_TIMEOUT - config.MAX_DELAY
        )

    def _last_taken_for_dead(self, node: str) -> int:
        """The last time at which the node had been silent for longer than the policy allows."""
        due = self._heard[node] + config.HEARTBEAT_TIMEOUT + config.LOST_AFTER
        for start, end in self._blackouts:
            if start + config.MAX_DELAY + config.HEARTBEAT_TIMEOUT < due <= end:
                due = end + config.LOST_AFTER
        return self._clock.now if due <= self._clock.now else self._silent_until.get(node, 0)

    def _is_news(self, happened: int, time: int) -> bool:
        """Whether trueup might not know at `time`. News starts on its way again after each hold-up."""
        for start, end in self._holdups:
            if start <= happened + _NEWS_TIME:
                happened = max(happened, end)
        return time <= happened + _NEWS_TIME

    def _fail(self, promise: str, what: str, job: str | None) -> None:
        self.violations.append(Violation(self._clock.now, promise, what, job))


def _grounds_against(process: Process) -> list[Ground]:
    job = process.id.job
    return [
        ("unwanted", process.id),
        ("hung", process.id),
        ("too_many", job),
        ("done", job, process.slot),
        ("misplaced", job, process.node),
    ]
