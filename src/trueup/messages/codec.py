"""Messages to bytes and back."""

from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from trueup.messages import limits
from trueup.messages.envelopes import Headers, open_cloud_event, unwrap
from trueup.messages.events import PAUSE_TIMING, Event, Inventory, InventoryEntry, Pause
from trueup.messages.internal import (
    AnyEvent,
    DamagedGroup,
    DamagedIntent,
    DamagedJob,
    InternalEvent,
    OwnerEvent,
)
from trueup.messages.limits import MAX_RECORD_BYTES
from trueup.messages.normalize import normalize
from trueup.messages.settings import SETTINGS, nearest_name
from trueup.messages.sightings import SightingEvent
from trueup.messages.text import clipped, printable
from trueup.messages.versions import NEWEST, Rules, rules_of
from trueup.messages.witness import WITNESS_TYPES, WitnessInventory

__all__ = ["EVENT_TYPES", "MAX_RECORD_BYTES", "Unreadable", "decode", "describe", "encode", "read_fields"]


def _by_type(union: Any) -> dict[str, type[AnyEvent]]:
    return {model.model_fields["type"].default: model for model in get_args(union)}


_LONGEST_CAUSE = 300

EVENT_TYPES = _by_type(Event)
_FORWARDED_TYPES = EVENT_TYPES | _by_type(InternalEvent)
_SIGNED_TYPES = _FORWARDED_TYPES | _by_type(OwnerEvent)
# The gate that each later type of event needs.
_GATES = {
    "notice": "notices",
    "reset": "resets",
    "enforce": "levels",
    "approval": "approvals",
    "damaged_job": "unreadable_definitions",
    "damaged_group": "unreadable_definitions",
    "node_note": "node_findings",
    "node_key": "node_keys",
    "relayed": "node_keys",
    **dict.fromkeys(_by_type(SightingEvent), "witnesses"),
}
_FOR_WITNESSES = ("witness", "footprint", "scope")


class Unreadable(ValueError):
    """A record that is not an event. `salvage` is the part of it that the rules must still hear of."""

    def __init__(self, cause: str, salvage: AnyEvent | None = None) -> None:
        super().__init__(printable(cause))
        self.salvage = salvage


def encode(message: BaseModel) -> bytes:
    """One line of JSON, without the fields that are absent."""
    return message.__pydantic_serializer__.to_json(message, by_alias=True, exclude_none=True)


def decode(
    value: bytes | None,
    *,
    forwarded: bool = False,
    signed: bool = False,
    headers: Headers = (),
    rules: Rules = NEWEST,
) -> AnyEvent:
    """Read a Kafka record's value. Its own `time` is dropped, since the broker's replaces it."""
    try:
        fields = unwrap(value, headers, limits.MAX_FORWARD_BYTES if forwarded or signed else MAX_RECORD_BYTES)
        if "specversion" in fields:
            fields = open_cloud_event(fields)
    except ValueError as error:
        raise Unreadable(str(error)) from None
    fields.pop("time", None)
    return read_fields(fields, forwarded=forwarded, signed=signed, rules=rules)


def read_fields(
    fields: dict[str, Any], *, forwarded: bool = False, signed: bool = False, rules: Rules = NEWEST
) -> AnyEvent:
    """Read a parsed JSON object, as that version of the rules does."""
    types = _known_to(rules.version, signed, forwarded)
    if not rules.witnesses:
        if not fields.keys().isdisjoint(_FOR_WITNESSES):
            fields = _without_witnesses(fields)
    elif fields.get("witness"):
        types = types | WITNESS_TYPES
    try:
        event: AnyEvent = types[fields["type"]].__pydantic_validator__.validate_python(fields, context=rules)
    except (KeyError, TypeError, ValidationError):
        return _read_normalized(fields, types, rules)
    return event


def _without_witnesses(fields: dict[str, Any]) -> dict[str, Any]:
    if str(fields.get("type")).strip().lower() == "policy":
        # It counts the names that it does not know.
        return fields
    return {name: value for name, value in fields.items() if name not in _FOR_WITNESSES}


@cache
def _known_to(version: int, signed: bool, forwarded: bool) -> dict[str, type[AnyEvent]]:
    types = _SIGNED_TYPES if signed else _FORWARDED_TYPES if forwarded else EVENT_TYPES
    return {
        name: model
        for name, model in types.items()
        if name not in _GATES or getattr(rules_of(version), _GATES[name])
    }


def describe(error: ValidationError) -> str:
    """A validation error as one line."""
    causes = []
    for fault in error.errors(include_url=False)[:3]:
        place = clipped(".".join(str(part) for part in fault["loc"]), 80)
        text = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if fault["type"] == "missing":
            causes.append(f"{place} is missing")
        elif isinstance(fault["input"], str | int | float) and fault["type"] != "value_error":
            causes.append(f"{place}: {text}, not {clipped(repr(fault['input']), 40)}")
        else:
            causes.append(f"{place}: {text}" if place else text)
    return clipped("; ".join(causes), _LONGEST_CAUSE)


def _read_normalized(fields: dict[str, Any], types: dict[str, type[AnyEvent]], rules: Rules) -> AnyEvent:
    name = fields.get("type")
    if not isinstance(name, str):
        raise Unreadable("type is missing" if name is None else "type is not text")
    name = name.strip().lower()
    if name not in types:
        public = _known_to(rules.version, False, False)
        nearest = nearest_name(name, public, cutoff=0.6)
        hint = f"the nearest is {nearest}" if nearest else f"the types are {', '.join(public)}"
        raise Unreadable(f"there is no event type {clipped(name, 40)!r}; {hint}")
    try:
        return types[name].model_validate(normalize(fields), context=rules)
    except ValueError as error:
        cause = f"{name}: {describe(error) if isinstance(error, ValidationError) else error}"
    if name in ("job", "group") and rules.unreadable_definitions:
        raise Unreadable(cause, _damaged_definition(name, fields, clipped(cause)))
    if types[name] is WITNESS_TYPES.get(name):
        raise Unreadable(cause, _damaged_look(fields, cause))
    if name == "pause" and rules.timed_pauses:
        raise Unreadable(cause, _untimed_pause(fields))
    raise Unreadable(cause, _salvage(name, fields, cause))


def _untimed_pause(fields: dict[str, Any]) -> Pause | None:
    """A pause whose times cannot be read holds from now on, until somebody lifts it."""
    with suppress(ValueError):
        pause = Pause.model_validate(normalize(fields | dict.fromkeys(PAUSE_TIMING)))
        return pause if pause.paused else None
    return None


def _damaged_look(fields: dict[str, Any], cause: str) -> AnyEvent | None:
    """What trueup holds of that node is no longer whole."""
    with suppress(ValueError):
        readable = normalize({field: fields.get(field) for field in ("node", "time")})
        return WitnessInventory(**readable, tasks=[], partial=True, error=f"it sent an unreadable {cause}")
    return None


def _damaged_definition(name: str, fields: dict[str, Any], cause: str) -> AnyEvent | None:
    """Dropping it would leave the last definition in force, to condemn the tasks that this one asks for."""
    policy = fields.get("policy") or {}
    harmless = isinstance(policy, dict) and all(
        key in SETTINGS and not SETTINGS[key].restrains for key in policy
    )
    model = DamagedJob if name == "job" else DamagedGroup
    for kept, order in product((("job", "time"), ("job",), ("time",), ()), (("epoch", "seq", "at"), ())):
        with suppress(ValueError):
            readable = normalize({field: fields.get(field) for field in (name, *kept, *order)})
            if order:
                readable.setdefault("epoch", 0)
            return model.model_validate(readable | {"cause": cause, "may_restrain": not harmless})
    return None


def _salvage(name: str, fields: dict[str, Any], cause: str) -> AnyEvent | None:
    if name == "intent":
        # Dropping it would make a task that the scheduler does want look unknown, and get it killed.
        for kept in (("attempt", "time"), ("attempt",), ("time",), ()):
            with suppress(ValueError):
                readable = normalize({field: fields.get(field) for field in ("job", "task", *kept)})
                if "attempt" in kept:
                    readable.setdefault("attempt", 0)
                return DamagedIntent.model_validate(readable | {"cause": clipped(cause)})
    if name in ("heartbeat", "node", "status"):
        # A node must not look dead for the sake of a label, nor a finished task lost for the sake of a message.
        for dropped in (("labels", "message"), ("labels", "message", "at", "seq")):
            with suppress(ValueError):
                return EVENT_TYPES[name].model_validate(normalize(fields | dict.fromkeys(dropped)))
    entries = fields.get("tasks")
    if name == "inventory" and isinstance(entries, list) and len(entries) <= limits.MAX_INVENTORY_ENTRIES:
        with suppress(ValueError):
            normalized = normalize(fields)
            return Inventory.model_validate(
                normalized | {"tasks": _readable(normalized["tasks"]), "partial": True}
            )
    return None


def _readable(entries: list[Any]) -> list[InventoryEntry]:
    readable = []
    for entry in entries:
        with suppress(ValidationError):
            readable.append(InventoryEntry.model_validate(entry))
    return readable
