"""Turns what happens to a target's rows into the steps of its story."""

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from trueup.audit.explain import witnessing, wording
from trueup.audit.explain.story import CommandStory, Step, Target, Try
from trueup.audit.scope import stamp
from trueup.core import Effects, Record, Stage
from trueup.core.inspect import (
    Doubt,
    NodeView,
    ShardSummary,
    SightingView,
    TaskView,
    View,
    WitnessView,
    settings_of_hold,
    settings_of_try,
)
from trueup.messages import Ack, Approval, Command, Finding, Intent, Status
from trueup.messages.internal import AnyEvent, Gate, NodeReport, SettledSync
from trueup.messages.times import format_duration, to_millis


class _Seen(NamedTuple):
    known: str
    doubts: dict[str, Doubt]
    commands: dict[str, str | None]
    """Each one's id, and what holds it."""


_NOTHING_SEEN = _Seen("", {}, {})


class Narrator:
    """A task's story has all that changed what was known. A job's leaves out the tasks that are in order."""

    def __init__(
        self, target: Target, name: str, stage: Stage, most: int, gates: Iterable[Gate] = ()
    ) -> None:
        self.steps: deque[Step] = deque(maxlen=most)
        self.left_out = 0
        self.commands: dict[str, CommandStory] = {}
        self._target = target
        shard = ShardSummary.following(stage)
        self._stage, self._shard, self._shard_name = stage, shard, name
        self._gates = {gate.number: gate for gate in gates}
        self.most = most
        self._seen: dict[bytes, _Seen] = {}
        self._last_told: dict[object, str] = {}
        self._record: Record | None = None
        self._cause_told = False
        self._controls, self._health = shard.controls, shard.health
        self._node: str | None = None
        self._silent = False
        self._remark = ""
        self._fell_silent: set[str] = set()
        self._held_under: dict[str, dict[str, str]] = {}
        """For a command's id, the settings behind the holds that it has met."""

    def remember(self, key: bytes, row: View) -> None:
        """A row as a checkpoint has it."""
        if self._follows(row):
            self._seen[key] = seen = _seen_of(row)
            if seen.known:
                self._add("known", f"At the checkpoint, {seen.known}", offset=None)

    def time_passes(self) -> None:
        self._record, self._cause_told = None, False

    def record_arrives(self, record: Record) -> None:
        self._record, self._cause_told, self._remark = record, False, ""
        event = record.event
        if isinstance(event, NodeReport) and event.state != "down":
            (self._fell_silent.add if event.state == "unknown" else self._fell_silent.discard)(event.node)
        if isinstance(event, SettledSync) and (event.epoch or 0) > self._shard.epoch:
            self._remark = (
                f". It has sent everything afresh as epoch {event.epoch}, so what it left out is dropped"
            )

    def is_of_another_job(self, record: Record) -> bool:
        event = record.event
        is_of_a_task = type(event) is Intent or type(event) is Status
        return (
            is_of_a_task
            and self._target.job is not None
            and event.key not in (self._target.job, self._target.task)
        )

    def record_done(self) -> None:
        assert self._record is not None
        event, controls, health = self._record.event, self._shard.controls, self._shard.health
        if isinstance(event, Ack) and (told := self.commands.get(event.command)):
            told.tries[-1].answers.append(f"{wording.answer(event)} at {stamp(self._shard.time)}")
            self._tell_cause()
        elif (
            controls != self._controls
            or health.contested != self._health.contested
            or (health.rules != self._health.rules and self.steps)
        ):
            self._tell_cause()
        elif (subject := self._subject_of(event)) is not None:
            text = wording.tell(event, self._target.job, self._target.task)
            if self._last_told.get(subject) != text:
                idle = event.type in ("intent", "status")
                self._tell_cause(", which changes nothing" if idle else "")
            self._last_told[subject] = text
        self._controls, self._health = controls, health

    def see(self, rows: list[tuple[bytes, View, bool]], effects: Effects) -> None:
        closings = [self._see_row(*each) for each in rows]
        for finding in effects.findings:
            if finding.kind == "stuck" and (told := self.commands.get(finding.command or "")):
                told.settings |= self._values(["max_tries"], finding.job)
            about_all = self.steps and not (finding.job or finding.node or finding.by)
            if (about_all or self._is_about_target(finding)) and finding.kind != "unknown_task":
                held = f"{finding.action or 'It'} is held by {finding.by}".capitalize()
                lead = held if finding.by else f"Finding {finding.kind}"
                self._tell(
                    "finding", f"{lead}{self._for(finding)}: {finding.why}{wording.advice_on(finding)}"
                )
        for command in effects.commands:
            if self._is_about_target(command):
                self._see_command(command)
        for command_id in (each for closed in closings for each in closed):
            self._held_under.pop(command_id, None)
            if told := self.commands.get(command_id):
                told.closed_at = self._shard.time
                self._tell(
                    "command", f"The {told.command.action} {command_id} is closed, and is not sent again"
                )
                # The story of one command ends with that command.
                self._silent |= command_id == self._target.command

    def _see_row(self, key: bytes, row: View, exists: bool) -> list[str]:
        """Returns the ids of the commands that have closed."""
        who = wording.name_of(row)
        before, after = self._seen.pop(key, _NOTHING_SEEN), _seen_of(row) if exists else _NOTHING_SEEN
        follows = exists and self._follows(row)
        if follows:
            self._seen[key] = after
        elif before is _NOTHING_SEEN:
            return []
        if isinstance(row, TaskView | SightingView) and self._target.task:
            self._node = row.node
        if after.known != before.known:
            gone = "no longer seen" if isinstance(row, SightingView) else "forgotten, being long over"
            self._tell("known", f"Known: {after.known}" if exists else f"{who} is {gone}")
        self._see_doubts(who, before.doubts, after.doubts)
        self._see_holds(row, before)
        return [each for each in before.commands if each not in after.commands]

    def _follows(self, row: View) -> bool:
        """Most doubts end as soon as the scheduler's record arrives, and would drown a job's story."""
        if (
            self._target.task
            or self._target.job is None
            or row.commands
            or row.holds
            or any(doubt.confirmed for doubt in row.doubts)
        ):
            return True
        if not isinstance(row, TaskView):
            return False
        return row.verdict == "unknown" or (row.verdict == "missing" and row.state != "complete")

    def _see_doubts(self, who: str, before: dict[str, Doubt], after: dict[str, Doubt]) -> None:
        for name, doubt in after.items():
            since, what = self._shard.broker_time(doubt.since), wording.doubt_of(name)
            if name not in before and since == self._shard.time:
                grace = self._shard.settings().grace
                wait = f"Only a sync from {stamp(since + grace)} on (grace is {format_duration(grace)})"
                self._tell("doubt", f"A doubt begins about {who}: {what}. {wait} confirms it")
            if doubt.confirmed and before.get(name) != doubt:
                self._tell(
                    "doubt", f"This sync confirms the doubt about {who} that began at {stamp(since)}: {what}"
                )
        for name, doubt in before.items():
            if name not in after and not doubt.confirmed:
                self._tell("doubt", f"The doubt about {who} ends before any sync confirmed it")

    def _see_holds(self, row: View, before: _Seen) -> None:
        """A gate is told only once it may hold something of the target's. Its own finding names no task."""
        event = self._record and self._record.event
        # It may let nothing go yet, as during a pause.
        if isinstance(event, Approval) and any(each.id in event.commands for each in row.commands):
            self._tell_cause()
        for command in row.commands:
            if command.held_by in (None, before.commands.get(command.id)):
                continue
            names = settings_of_hold(command.held_by or "", self._shard.settings(row.job))
            self._held_under.setdefault(command.id, {}).update(self._values(names, row.job))
            is_behind = command.held_by == "catching_up"
            for gate in [each for each in self._gates.values() if self._shard.is_holding(each)]:
                if (gate.control is None) == is_behind:
                    self._tell("finding", wording.closing_of(self._gates.pop(gate.number)))
            if is_behind:
                self._tell(
                    "finding", f"The {command.action} for {wording.name_of(row)} is held by catching_up"
                )

    def _see_command(self, command: Command) -> None:
        told = self.commands.get(command.id)
        if told is None:
            told = self.commands[command.id] = CommandStory(
                command, wording.about(command.reason).wording, {}
            )
            if len(self.commands) > self.most:
                del self.commands[next(each for each in self.commands if each != self._target.command)]
        names = settings_of_try(self._stage, command, self._shard.settings(command.job), self._fell_silent)
        told.settings |= self._values(names, command.job) | self._held_under.pop(command.id, {})
        told.tries.append(Try(command.try_, to_millis(command.time), bool(command.force)))
        which = f"{command.action}{self._for(command)} [{command.id}]"
        if len(told.tries) == 1:
            self._tell("command", f"trueup sends {which}: {command.why}")
        else:
            self._tell(
                "command",
                f"trueup sends {which} again: try {command.try_}" + ", by force" * bool(command.force),
            )

    def _values(self, names: list[str], job: str | None) -> dict[str, str]:
        return wording.settings_named(names, self._shard.settings(job))

    def _subject_of(self, event: AnyEvent) -> object:
        """What an event speaks of, if the story tells it whether or not it changes anything."""
        target = self._target
        if target.job is None:
            return "node" if event.type == "node" and event.node == target.node else None
        if event.type == "node_report":
            return (event.type, event.node) if event.node == self._node and event.tasks is None else None
        if event.type == "witness_report":
            return (event.type, event.node) if event.node == self._node and not event.looked else None
        if event.type in ("job", "damaged_job", "reset"):
            return "job" if event.job == target.job else None
        if event.type in ("group", "damaged_group"):
            return ("group", event.group) if event.job == target.job and not target.task else None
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
            if not self.steps or self.steps[-1].time != self._shard.time or self.steps[-1].offset is not None:
                self._add("timer", "A wait runs out", None)
        elif not self._cause_told:
            self._cause_told = True
            text = wording.tell(record.event, self._target.job, self._target.task) + self._remark + remark
            if record.origin is not None and record.time - record.origin.time >= 1000:
                text += f" (it entered Kafka at {stamp(record.origin.time)})"
            self._add("event", text, record.offset)

    def _add(self, kind: Any, text: str, offset: int | None) -> None:
        if not self._silent:
            self.left_out += len(self.steps) == self.most
            self.steps.append(Step(self._shard.time, self._shard_name, offset, kind, text))


def _seen_of(row: View) -> _Seen:
    known = wording.known_of(row) if isinstance(row, TaskView) else ""
    if isinstance(row, NodeView) and row.state:
        known = f"{row.node} is {wording.node_state(row.state)}"
    elif isinstance(row, WitnessView):
        known = witnessing.known_of_witness(row)
    elif isinstance(row, SightingView):
        known = witnessing.known_of_sighting(row)
    return _Seen(
        known, {each.name: each for each in row.doubts}, {each.id: each.held_by for each in row.commands}
    )
