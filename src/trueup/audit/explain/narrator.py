"""Turns what happens to a target's rows into the steps of its story."""

from collections import deque
from typing import Any, NamedTuple

from trueup.audit.explain import wording
from trueup.audit.explain.story import Ruling, Step, Target, Try
from trueup.audit.scope import stamp
from trueup.core import Effects, Record
from trueup.core.engine.context import Context
from trueup.core.engine.job_context import JobContext
from trueup.core.settings import Settings
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import Condition, Row, Subject
from trueup.core.state.jobs import Job, Placement, Slot
from trueup.core.state.keys import name
from trueup.core.state.nodes import WatchedNode
from trueup.messages import Ack, Command, Finding
from trueup.messages.internal import AnyEvent, SettledSync
from trueup.messages.times import format_duration, to_millis

DOUBT_PHASES = ("doubted", "overdue", "confirmed")


class _Seen(NamedTuple):
    known: str
    doubts: dict[str, Condition]
    needs: list[str]


_NOTHING_SEEN = _Seen("", {}, [])


def matters(target: Target, row: Row) -> bool:
    if target.job is None:
        return isinstance(row, WatchedNode) and row.node == target.node
    if isinstance(row, Attempt):
        return row.job == target.job and target.task in (None, row.task)
    return target.task is None and isinstance(row, Job | Slot | Placement) and row.job == target.job


def settings_for(state: Context, job: str | None) -> Settings:
    if job is None or not isinstance(state, JobContext):
        return state.settings
    return state.settings_of(state.table.get(Job, Job.TAG + name(job)) or Job(job))


class Narrator:
    """A task's story has all that changed what was known. A job's leaves out the tasks that give no trouble."""

    def __init__(self, target: Target, state: Context, most: int) -> None:
        self.steps: deque[Step] = deque(maxlen=most)
        self.left_out = 0
        self.rulings: dict[str, Ruling] = {}
        self._target = target
        self._state = state
        self._most = most
        self._shard = f"{state.topic}-{state.partition}"
        self._seen: dict[bytes, _Seen] = {}
        self._last_told: dict[object, str] = {}
        self._record: Record | None = None
        self._cause_told = False
        self._controls = state.controls.policy, state.controls.pauses
        self._node: str | None = None
        self._silent = False
        self._remark = ""

    def remember(self, row: Subject) -> None:
        """A row as a checkpoint has it."""
        if self._follows(row):
            self._seen[row.key()] = seen = _seen_of(row)
            if seen.known:
                self._add("known", f"At the checkpoint, {seen.known}", offset=None)

    def time_passes(self) -> None:
        self._record, self._cause_told = None, False

    def record_arrives(self, record: Record) -> None:
        self._record, self._cause_told, self._remark = record, False, ""
        event, state = record.event, self._state
        if (
            isinstance(event, SettledSync)
            and isinstance(state, JobContext)
            and (event.epoch or 0) > state.totals.epoch
        ):
            self._remark = (
                f". It has sent everything afresh as epoch {event.epoch}, so what it left out is dropped"
            )

    def record_done(self) -> None:
        assert self._record is not None
        event, controls = self._record.event, (self._state.controls.policy, self._state.controls.pauses)
        if isinstance(event, Ack) and (ruling := self.rulings.get(event.command)):
            ruling.tries[-1].answers.append(f"{wording.answer(event)} at {stamp(self._state.log_time)}")
            self._tell_cause()
        elif controls != self._controls:
            self._tell_cause()
        elif (subject := self._subject_of(event)) is not None:
            text = wording.tell(event, self._target.job, self._target.task)
            if self._last_told.get(subject) != text:
                idle = event.type in ("intent", "status")
                self._tell_cause(", which changes nothing" if idle else "")
            self._last_told[subject] = text
        self._controls = controls

    def see(self, rows: list[tuple[Any, bool]], effects: Effects) -> None:
        closings = [self._see_row(row, exists) for row, exists in rows]
        for finding in effects.findings:
            if self._is_about_target(finding) and finding.kind != "unknown_task":
                held = f"{finding.action or 'It'} is held by {finding.by}".capitalize()
                lead = held if finding.by else f"Finding {finding.kind}"
                self._tell("finding", f"{lead}{self._for(finding)}: {finding.why}")
        for command in effects.commands:
            if self._is_about_target(command):
                self._see_command(command)
        for command_id in (each for closed in closings for each in closed):
            if ruling := self.rulings.get(command_id):
                ruling.closed_at = self._state.log_time
                self._tell(
                    "command", f"The {ruling.command.action} {command_id} is closed, and is not sent again"
                )
                # The story of one command ends with that command.
                self._silent |= command_id == self._target.command

    def _see_row(self, row: Subject, exists: bool) -> list[str]:
        """Returns the ids of the commands that have closed."""
        key, who = row.key(), wording.name_of(row)
        before, after = self._seen.pop(key, _NOTHING_SEEN), _seen_of(row) if exists else _NOTHING_SEEN
        follows = exists and self._follows(row)
        if follows:
            self._seen[key] = after
        elif before is _NOTHING_SEEN:
            return []
        if isinstance(row, Attempt) and self._target.task:
            self._node = row.node
        if after.known != before.known:
            self._tell("known", f"Known: {after.known}" if exists else f"{who} is forgotten, being long over")
        self._see_doubts(who, before.doubts, after.doubts)
        return [each for each in before.needs if each not in after.needs]

    def _follows(self, row: Subject) -> bool:
        """Most doubts end as soon as the scheduler's record arrives, and would drown a job's story."""
        if (
            self._target.task
            or row.commands
            or any(m.phase in ("overdue", "confirmed") for m in row.conditions.values())
        ):
            return True
        if not isinstance(row, Attempt):
            return False
        failed = row.found == "lost" or row.outcome in ("failed", "killed")
        return (row.wanted and failed) or (row.found == "alive" and row.want is None)

    def _see_doubts(self, who: str, before: dict[str, Condition], after: dict[str, Condition]) -> None:
        grace = self._state.settings.grace
        for doubt, mark in after.items():
            if doubt not in before and mark.since == self._state.log_time:
                wait = f"Only a sync from {stamp(mark.since + grace)} on (grace is {format_duration(grace)})"
                self._tell(
                    "doubt", f"A doubt begins about {who}: {wording.doubt_of(doubt)}. {wait} confirms it"
                )
            if mark.phase == "confirmed" and before.get(doubt) != mark:
                began = f"that began at {stamp(mark.since)}: {wording.doubt_of(doubt)}"
                self._tell("doubt", f"This sync confirms the doubt about {who} {began}")
        for doubt, mark in before.items():
            if doubt not in after and mark.phase != "confirmed":
                self._tell("doubt", f"The doubt about {who} ends before any sync confirmed it")

    def _see_command(self, command: Command) -> None:
        ruling = self.rulings.get(command.id)
        if ruling is None:
            settings = wording.settings_behind(command, settings_for(self._state, command.job))
            ruling = self.rulings[command.id] = Ruling(command, wording.rule_of(command.reason), settings)
            if len(self.rulings) > self._most:
                del self.rulings[next(each for each in self.rulings if each != self._target.command)]
        ruling.tries.append(Try(command.try_, to_millis(command.time), bool(command.force)))
        which = f"{command.action}{self._for(command)} [{command.id}]"
        if len(ruling.tries) == 1:
            self._tell("command", f"trueup sends {which}: {command.why}")
        else:
            self._tell(
                "command",
                f"trueup sends {which} again: try {command.try_}" + ", by force" * bool(command.force),
            )

    def _subject_of(self, event: AnyEvent) -> object:
        """What an event speaks of, if the story tells it whether or not it changes anything."""
        target = self._target
        if event.type == "node_report":
            return (event.type, event.node) if event.node == self._node and event.tasks is None else None
        if event.type == "job":
            return event.type if event.job == target.job else None
        if event.type == "group":
            return (event.type, event.group) if event.job == target.job and not target.task else None
        named = getattr(event, "job", None), getattr(event, "task", None)
        return event.type if target.task and named == (target.job, target.task) else None

    def _is_about_target(self, output: Command | Finding) -> bool:
        target = self._target
        if target.job is None:
            return output.node == target.node
        return output.job == target.job and target.task in (None, output.task)

    def _for(self, output: Command | Finding) -> str:
        if output.task is not None:
            return "" if self._target.task else f" for {wording.task_name(output.task, output.attempt)}"
        return (
            f" for slot {output.slot}"
            if output.slot is not None
            else f" for {output.node}" * bool(output.node)
        )

    def _tell(self, kind: Any, text: str) -> None:
        self._tell_cause()
        self._add(kind, text, self._record and self._record.offset)

    def _tell_cause(self, remark: str = "") -> None:
        record = self._record
        if record is None:
            if (
                not self.steps
                or self.steps[-1].time != self._state.log_time
                or self.steps[-1].offset is not None
            ):
                self._add("timer", "A wait runs out", None)
        elif not self._cause_told:
            self._cause_told = True
            text = wording.tell(record.event, self._target.job, self._target.task) + self._remark + remark
            if record.origin is not None and record.time - record.origin.time >= 1000:
                text += f" (it entered Kafka at {stamp(record.origin.time)})"
            self._add("event", text, record.offset)

    def _add(self, kind: Any, text: str, offset: int | None) -> None:
        if not self._silent:
            self.left_out += len(self.steps) == self._most
            self.steps.append(Step(self._state.log_time, self._shard, offset, kind, text))


def _seen_of(row: Subject) -> _Seen:
    return _Seen(
        wording.known_of(row) if isinstance(row, Attempt) else "",
        {doubt: mark for doubt, mark in row.conditions.items() if mark.phase in DOUBT_PHASES},
        [need.id for need in row.commands],
    )
