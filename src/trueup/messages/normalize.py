"""Rewrites the harmless oddities of real senders into the contract's form. Nothing ambiguous is guessed."""

import re
from datetime import UTC
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from trueup.messages import limits
from trueup.messages.events import Event
from trueup.messages.fields import Name
from trueup.messages.times import parse_time


def _types(annotation: Any) -> list[Any]:
    """The annotation, and each type that it allows."""
    inner = get_args(annotation) if get_origin(annotation) in (Annotated, Union, UnionType) else ()
    return [annotation, *(each for argument in inner for each in _types(argument))]


_FIELDS = [
    (name, each, field)
    for model in get_args(Event)
    for name, field in model.model_fields.items()
    for each in _types(field.rebuild_annotation())
]
_WORDS = {name for name, kind, _ in _FIELDS if get_origin(kind) is Literal}
_WORD_LISTS = {
    name for name, kind, _ in _FIELDS if get_origin(kind) is list and get_origin(*get_args(kind)) is Literal
}
_INTEGERS = {name for name, kind, _ in _FIELDS if kind is int}
# An empty name counts as absent, so not one with a default: a pause of `jobs: ""` would pause every job.
_NAMES = {name for name, kind, field in _FIELDS if kind == Name and not isinstance(field.default, str)}
_WHOLE_NUMBER = re.compile(r"\s*[+-]?\d{1,20}\s*")
# Above this a float no longer tells one integer from the next.
_EXACT_FLOAT = 2**53
# What Go writes for a time that was never set.
_GO_ZERO_TIME = "0001-01-01T00:00:00Z"


def normalize(fields: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError, naming the field, for a time that cannot be read."""
    normalized = _normalize_flat(fields)
    if isinstance(tasks := normalized.get("tasks"), list) and len(tasks) <= limits.MAX_INVENTORY_ENTRIES:
        normalized["tasks"] = [_normalize_nested(entry) for entry in tasks]
    if isinstance(jobs := normalized.get("jobs"), dict):
        normalized["jobs"] = {
            _name(glob): _normalize_nested(each) for glob, each in jobs.items() if each is not None
        }
    if "policy" in normalized:
        normalized["policy"] = _normalize_nested(normalized["policy"])
    if isinstance(labels := normalized.get("labels"), dict):
        normalized["labels"] = {name: _label(value) for name, value in labels.items() if value is not None}
    for name in ("time", "at"):
        if isinstance(normalized.get(name), str | int | float) and not isinstance(normalized[name], bool):
            normalized[name] = _time(name, normalized[name])
    return normalized


def _normalize_nested(value: Any) -> Any:
    return _normalize_flat(value) if isinstance(value, dict) else value


def _normalize_flat(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: _normalize_value(name, value) for name, value in fields.items() if not _absent(name, value)}


def _absent(name: str, value: Any) -> bool:
    if name in ("time", "at"):
        return value in (None, "", _GO_ZERO_TIME)
    return value is None or (value == "" and (name in _NAMES or name == "outcome"))


def _normalize_value(name: str, value: Any) -> Any:
    if name in _WORDS and isinstance(value, str):
        return value.strip().lower()
    if name in _NAMES:
        return _name(value)
    if name in _INTEGERS and isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value):
        return int(value)
    if name in _INTEGERS and _is_whole_float(value):
        return int(value)
    if name in _WORD_LISTS and isinstance(value, list):
        return [reason.strip().lower() if isinstance(reason, str) else reason for reason in value]
    return value


def _is_whole_float(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_FLOAT


def _name(value: Any) -> Any:
    return str(int(value)) if type(value) is int or _is_whole_float(value) else value


def _label(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int) else value


def _time(name: str, value: str | float) -> Any:
    try:
        parsed = parse_time(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if parsed.tzinfo is None and name == "time":
        raise ValueError(f"time: {value!r} has no offset from UTC; add Z or one such as +01:00")
    # `at` is only compared with the same sender's, so its zone does not matter.
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
