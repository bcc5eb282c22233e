"""For a bridge whose users write trueup's events themselves."""

from typing import cast

from trueup.bridges.sdk.records import Fields
from trueup.messages import Event, Intent, encode
from trueup.messages.codec import EVENT_TYPES, Unreadable, read_fields
from trueup.messages.internal import AnyEvent, DamagedIntent
from trueup.messages.limits import MAX_INTEGER, MAX_RECORD_BYTES


def read_event(fields: Fields) -> tuple[Event | None, str | None]:
    """The event, read as the worker reads it. If it is unreadable: what must still be sent of it, and the cause."""
    try:
        event = read_fields(fields)
    except Unreadable as error:
        return _salvaged(error.salvage, fields), str(error)
    return (
        (None, f"it has over {MAX_RECORD_BYTES} bytes")
        if _is_too_large(event)
        else (cast(Event, event), None)
    )


def _is_too_large(event: AnyEvent) -> bool:
    """The limits on every other event's fields keep it small enough."""
    return event.type == "inventory" and len(encode(event)) > MAX_RECORD_BYTES


def _salvaged(left: AnyEvent | None, fields: Fields) -> Event | None:
    if isinstance(left, DamagedIntent) and left.attempt is not None:
        # A word that the rules do not know makes them leave the attempt alone.
        seq = fields["seq"] if type(fields.get("seq")) is int and abs(fields["seq"]) <= MAX_INTEGER else None
        return Intent(job=left.job, task=left.task, attempt=left.attempt, want="unreadable", seq=seq)
    return cast(Event, left) if left and left.type in EVENT_TYPES and not _is_too_large(left) else None
