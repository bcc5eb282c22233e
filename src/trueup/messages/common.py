"""Reads an ordinary intent or status several times as fast as `decode`, with the same result. Most events are those."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from pydantic import BaseModel, TypeAdapter

from trueup.messages import limits
from trueup.messages.events import Intent, Status
from trueup.messages.fields import Outcome, TaskState, Time, Want

_Name = Annotated[str, Meta(min_length=1, max_length=limits.MAX_NAME_LENGTH)]
_Natural = Annotated[int, Meta(ge=0, le=limits.MAX_INTEGER)]
# What each field is in an ordinary record. With any other value or field, the record is left to `decode`.
_ORDINARY: dict[str, Any] = {
    **dict.fromkeys(("job", "task", "node", "after", "group"), _Name),
    **dict.fromkeys(("attempt", "epoch", "seq", "slot"), _Natural),
    "want": Want,
    "state": TaskState,
    "outcome": Outcome,
    "hold": bool,
    "at": str,
}
_read_time = TypeAdapter[Any](Time).validate_python
_fields_of = msgspec.structs.asdict
_set_fields = BaseModel.__dict__["__dict__"].__set__
_set_given = BaseModel.__dict__["__pydantic_fields_set__"].__set__
_set_extra = BaseModel.__dict__["__pydantic_extra__"].__set__
_set_private = BaseModel.__dict__["__pydantic_private__"].__set__
_ALL_GIVEN = set(_ORDINARY)


def _decoder(model: type[Intent | Status]) -> Callable[[bytes], msgspec.Struct]:
    fields: list[Any] = []
    for name, field in model.model_fields.items():
        if name == "type":
            fields.append((name, Literal[field.default]))
        else:
            fields.append((name, _ORDINARY.get(name), *(() if field.is_required() else (field.default,))))
    form = msgspec.defstruct(model.__name__, fields, kw_only=True, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(form).decode


_read_intent, _read_status = _decoder(Intent), _decoder(Status)


def read_common(value: bytes) -> Intent | Status | None:
    """None for any other record. The event does not know which of its fields were given."""
    event: Intent | Status
    try:
        if b'"want"' in value:
            fields, event = _fields_of(_read_intent(value)), object.__new__(Intent)
        elif b'"status"' in value:
            fields, event = _fields_of(_read_status(value)), object.__new__(Status)
        else:
            return None
        if fields["at"] is not None:
            fields["at"] = _read_time(fields["at"])
    except ValueError:
        return None
    # pydantic's own `model_construct` takes longer than validating does.
    _set_fields(event, fields)
    _set_given(event, _ALL_GIVEN)
    _set_extra(event, None)
    _set_private(event, None)
    return event
