"""From one record to its events."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import orjson

from trueup.bridges.custom.model import BridgeFile, Source
from trueup.bridges.sdk import Fields, clipped, from_millis, read_event
from trueup.messages import Event, Group, Heartbeat, Intent, Inventory, Job, JobSettings, Node, Status

_TYPES = {
    "scheduler": ("job", "intent", "group", "node", "ack", "notice"),
    "executors": ("status", "heartbeat", "inventory", "node", "ack", "notice"),
}
_PROGRESS = {"pending": 0, "running": 1, "lost": 2}
# Later than any definition that the bridge makes up, and earlier than any record.
_UNDATED = from_millis(946_684_800_000)
SEQ_STEP = 1024
"""A record's events have `seq`s of their own, up to this many."""


class Record(NamedTuple):
    """Each part is JSON text. A tombstone has no value."""

    value: bytes | None
    key: bytes = b"null"
    headers: bytes = b"{}"
    time: int | None = None
    seq: int | None = None


class Made(NamedTuple):
    events: list[Event]
    cause: str | None = None
    """Why the record has failed, wholly or in part."""
    missed: bool = False
    """Whether trueup is left ignorant of something that the record said."""


def next_seq(last: int, time: int) -> int:
    """Rises with the offset within a partition, and follows the records' times across partitions."""
    return max(last + SEQ_STEP, min(max(time, 0), 1 << 42) << 20)


def make_events(source: Source, record: Record) -> Made:
    expression = source.tombstones if record.value is None else source.events
    if expression is None:
        return Made([], "a tombstone, and the source has no `tombstones` expression", True)
    time = b"null" if record.time is None else b"%d" % record.time
    try:
        outputs = expression(record.value or b"null", record.key, record.headers, time)
    except ValueError as error:
        return Made([], str(error), True)
    events, causes, missed = [], [], False
    flat = (each for output in outputs for each in (output if type(output) is list else (output,)))
    for number, fields in enumerate(flat):
        if cause := _objection(source, fields):
            event = None
        else:
            event, cause = read_event(_ordered(fields, record, number))
        if cause:
            causes.append(cause)
            # What is left of an intent exempts its task. Anything else that is left is only a part.
            missed |= not isinstance(event, Intent)
        if event is not None:
            events.append(_unrepeatable(event) if event.seq is None else event)
    return Made(events, causes[0] if causes else None, missed)


def _objection(source: Source, fields: Any) -> str | None:
    if type(fields) is not dict:
        shown = clipped(orjson.dumps(fields).decode(), 60)
        return f"the expression gave {shown}, and not an event; to ignore a record, give `empty`"
    allowed, kind = _TYPES[source.speaks_for], fields.get("type")
    if kind not in allowed:
        return (
            f"a source for the {source.speaks_for} can give only {', '.join(allowed)}, "
            f"and not the type {clipped(orjson.dumps(kind).decode(), 60)}"
        )
    if kind == "node" and not source.is_scheduler and fields.get("state") != "down":
        return "a source for the executors can say only that a node is down"
    return None


def _ordered(fields: Fields, record: Record, number: int) -> Fields:
    """The record's place in its topic makes a second reading stale, unless the expression gives its own order."""
    fields.pop("epoch", None)
    fields.pop("time", None)
    if not fields.get("at"):
        if record.seq is not None and fields.get("seq") is None:
            fields["seq"] = record.seq + min(number, SEQ_STEP - 1)
        if fields["type"] == "job":
            fields["at"] = _UNDATED
    return fields


def _unrepeatable(event: Event) -> Event:
    """An equal `at` would count as a new report, and an equal `seq` does not."""
    if not isinstance(event, Status) or event.at is None:
        return event
    return event.model_copy(
        update={"seq": round(event.at.timestamp() * 1e6) * 4 + _PROGRESS.get(event.state, 3)}
    )


def subject_of(event: Event) -> tuple[Hashable, ...]:
    """A later event with the same subject replaces an earlier one."""
    if isinstance(event, Intent | Status):
        return event.type, event.job, event.task, event.attempt
    if isinstance(event, Job | Group | Node | Heartbeat | Inventory):
        return event.type, event.key
    return event.type, event.model_dump_json(exclude={"seq"})


def is_momentary(event: Event) -> bool:
    """trueup takes these to be true at the moment when they enter its log."""
    return event.type in ("heartbeat", "inventory")


class Jobs:
    """Gives every job the settings that the file calls for. A job's definition is the only place for them."""

    def __init__(self, file: BridgeFile, patience: float) -> None:
        self._firm: Fields = {} if file.is_complete else {"unknown": "report"}
        self._defaults: Fields = {"patience": patience} if patience else {}
        # With no epoch to remove it, a definition from before an edit of the file must be replaced.
        self.needed = bool(file.scheduler) and (bool(patience) or not file.uses_epochs)
        self.declared: set[str] = set()

    def definition(self, job: str, now: int) -> Job:
        """Its `at` is in 1970, so that any definition of the scheduler's outranks it."""
        self.declared.add(job)
        policy = JobSettings(job_retention=0.0, **self._defaults, **self._firm)
        return Job(job=job, policy=policy, at=from_millis(now // 1000))

    def with_settings(self, event: Event) -> Event:
        if not (isinstance(event, Job) and (self._firm or self._defaults)):
            return event
        given = event.policy or JobSettings()
        defaults = {name: value for name, value in self._defaults.items() if getattr(given, name) is None}
        return event.model_copy(update={"policy": given.model_copy(update=defaults | self._firm)})

    def declaring(self, events: list[Event], now: int) -> list[Event]:
        """The events, after a definition of each job that is new."""
        if not self.needed:
            return events
        new = sorted(jobs_of(events) - self.declared)
        return [*(self.definition(job, now) for job in new), *map(self.with_settings, events)]


def jobs_of(events: list[Event]) -> set[str]:
    names = {event.job for event in events if event.type in ("intent", "status") and event.job}
    return names.union(each.job for event in events if event.type == "inventory" for each in event.tasks)
