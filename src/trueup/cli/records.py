"""Kafka records as lines for a terminal, whether or not they hold what their topic should."""

import base64
from datetime import UTC, datetime
from typing import Any

import orjson
from aiokafka import ConsumerRecord
from pydantic import ValidationError

from trueup.cli.output import clock_time, format_line, json_line
from trueup.kafka.headers import SIGNATURE
from trueup.messages import Command, Finding, Start, Tick, printable
from trueup.messages.codec import Unreadable, decode, describe
from trueup.messages.internal import ORIGIN_HEADER
from trueup.messages.text import clipped


def record_line(topic: str, record: ConsumerRecord, *, as_json: bool, own: bool) -> str | None:
    """None for what trueup wrote to its own inputs, unless `own` is set."""
    if topic == "dead-letters":
        return _raw_line("dead_letter", record, {}, as_json)
    try:
        if topic in ("actions", "findings"):
            model = Command if topic == "actions" else Finding
            return format_line(model.model_validate_json(record.value or b""), as_json)
        names = {name for name, _ in record.headers}
        forwarded, signed = ORIGIN_HEADER in names, SIGNATURE in names
        if (forwarded or signed) and not own:
            return None
        event = decode(record.value, forwarded=forwarded, signed=signed, headers=record.headers)
    except (Unreadable, ValidationError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else str(error)
        return _raw_line("unreadable", record, {"cause": cause}, as_json)
    if isinstance(event, Tick | Start) and not own:
        return None
    return format_line(event.model_copy(update={"time": _time(record)}), as_json)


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
