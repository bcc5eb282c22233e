"""Reads an ordinary intent or status several times as fast as `decode`, with the same fields. Most events are those."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from pydantic import BaseModel, TypeAdapter

from trueup.messages import limits
from trueup.messages.events import Intent, Status
from trueup.messages.fields import Outcome, TaskState, Time, Want
from trueup.messages.internal import AnyEvent

_Name = Annotated[str, Meta(min_length=1, max_length=limits.MAX_NAME_LENGTH)]
_Natural = Annotated[int, Meta(ge=0, le=limits.MAX_INTEGER)]


class _Common(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    """A record with any other value or field than these is left to `decode`."""

    time: None = None
    seq: _Natural | None = None
    at: Any = None
    """Text at first, since msgspec would not read a time just as pydantic does."""
    task: _Name
    attempt: _Natural = 0
    node: _Name | None = None


class CommonIntent(_Common, kw_only=True):
    type: Literal["intent"]
    job: _Name
    epoch: _Natural = 0
    want: Want
    hold: bool = False
    slot: _Natural | None = None
    after: _Name | None = None
    group: _Name | None = None
    outcome: Outcome | None = None
    footprint: None = None


class CommonStatus(_Common, kw_only=True):
    type: Literal["status"]
    job: _Name | None = None
    state: TaskState
    message: None = None
    signed_with: None = None


Common = CommonIntent | CommonStatus
AnyIntent = Intent | CommonIntent
AnyStatus = Status | CommonStatus

_read_intent = msgspec.json.Decoder(CommonIntent).decode
_read_status = msgspec.json.Decoder(CommonStatus).decode
_read_time = TypeAdapter[Any](Time).validate_python
_set_fields = BaseModel.__dict__["__dict__"].__set__
_set_given = BaseModel.__dict__["__pydantic_fields_set__"].__set__
_set_extra = BaseModel.__dict__["__pydantic_extra__"].__set__
_set_private = BaseModel.__dict__["__pydantic_private__"].__set__
_ALL_GIVEN = {*Intent.model_fields, *Status.model_fields}
_IN_ORDER = {model: dict.fromkeys(model.model_fields) for model in (Intent, Status)}


def read_common(value: bytes) -> Common | None:
    """None for any other record."""
    event: Common
    try:
        if b'"want"' in value:
            event = _read_intent(value)
        elif b'"status"' in value:
            event = _read_status(value)
        else:
            return None
        if event.at is not None:
            if type(event.at) is not str:
                return None
            event.at = _read_time(event.at)
    except ValueError:
        return None
    return event


def in_full(event: AnyEvent | Common) -> AnyEvent:
    """What `decode` gives, except that the event does not know which of its fields were given."""
    if not isinstance(event, _Common):
        return event
    model: Any = Intent if type(event) is CommonIntent else Status
    # pydantic's own `model_construct` takes longer than validating does.
    full: AnyEvent = object.__new__(model)
    _set_fields(full, _IN_ORDER[model] | msgspec.structs.asdict(event))
    _set_given(full, _ALL_GIVEN)
    _set_extra(full, None)
    _set_private(full, None)
    return full
