"""Kafka records as lines for a terminal, whether or not they hold what their topic should."""

import base64
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import orjson
from aiokafka import ConsumerRecord
from pydantic import BaseModel, ValidationError

from trueup.cli.output import clock_time, format_line, json_line
from trueup.cli.tones import Tone, toned
from trueup.kafka.headers import SIGNATURE
from trueup.messages import Command, Finding, Start, Tick, printable
from trueup.messages.codec import Unreadable, decode, describe
from trueup.messages.internal import ORIGIN_HEADER
from trueup.messages.text import clipped


class Wanted(NamedTuple):
    since: int | None
    job: str | None
    node: str | None
    probes: bool
    own: bool
    """What trueup wrote to its own inputs."""

    def has(self, message: BaseModel) -> bool:
        if not self.probes and getattr(message, "action", None) == "probe":
            return False
        jobs = [getattr(each, "job", None) for each in (message, *(getattr(message, "tasks", None) or ()))]
        covered = getattr(message, "jobs", None)
        # A pause names its jobs by a glob of its own.
        pauses_it = isinstance(covered, str) and _matches(covered, [self.job])
        return (pauses_it or _matches(self.job, jobs)) and _matches(
            self.node, [getattr(message, "node", None)]
        )

    def may_have(self, record: ConsumerRecord) -> bool:
        """Nothing says which part of an unreadable record is a name, so any part may match."""
        text = b" ".join((record.key or b"", record.value or b"")).decode(errors="replace")
        return all(
            glob is None or glob in text or fnmatchcase(text, f"*{glob}*") for glob in (self.job, self.node)
        )


def _matches(glob: str | None, names: list[str | None]) -> bool:
    return glob is None or any(
        name is not None and (name == glob or fnmatchcase(name, glob)) for name in names
    )


def record_line(topic: str, record: ConsumerRecord, wanted: Wanted, *, as_json: bool) -> str | None:
    if wanted.since is not None and record.timestamp < wanted.since:
        return None
    if topic == "dead-letters":
        return _raw_line("dead_letter", record, {}, as_json) if wanted.may_have(record) else None
    try:
        message = _read(topic, record, wanted.own)
    except (Unreadable, ValidationError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else str(error)
        return _raw_line("unreadable", record, {"cause": cause}, as_json) if wanted.may_have(record) else None
    if message is None or not wanted.has(message):
        return None
    return toned(format_line(message, as_json), None if as_json else _tone(message))


def _read(topic: str, record: ConsumerRecord, own: bool) -> BaseModel | None:
    if topic in ("actions", "findings"):
        return (Command if topic == "actions" else Finding).model_validate_json(record.value or b"")
    names = {name for name, _ in record.headers}
    forwarded, signed = ORIGIN_HEADER in names, SIGNATURE in names
    if (forwarded or signed) and not own:
        return None
    event = decode(record.value, forwarded=forwarded, signed=signed, headers=record.headers)
    if isinstance(event, Tick | Start) and not own:
        return None
    return event.model_copy(update={"time": _time(record)})


def _tone(message: BaseModel) -> Tone | None:
    if isinstance(message, Command):
        return "bad" if message.action == "kill" else None
    return "warning" if isinstance(message, Finding) else None


def _raw_line(kind: str, record: ConsumerRecord, notes: dict[str, str], as_json: bool) -> str:
    headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
    if as_json:
        fields = {"type": kind, "time": _time(record), **notes, "headers": headers}
        fields |= _lossless("key", record.key) | _lossless("value", record.value)
        return json_line(orjson.dumps(fields, option=orjson.OPT_UTC_Z))
    shown = " ".join([kind, *(f"{name}={clipped(value)}" for name, value in (notes | headers).items())])
    value = clipped((record.value or b"").decode(errors="backslashreplace"))
    return printable(f"{clock_time(_time(record))}  {shown}: {value}")


def _lossless(name: str, data: bytes | None) -> dict[str, Any]:
    try:
        return {name: None if data is None else data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(data or b"").decode()}


def _time(record: ConsumerRecord) -> datetime:
    return datetime.fromtimestamp(record.timestamp / 1000, UTC)
