"""JSON Schemas of the contract. `python -m trueup.messages.schemas DIRECTORY` writes them."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

import orjson
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from trueup.messages.codec import EVENT_TYPES
from trueup.messages.fields import Action
from trueup.messages.outputs import Command, Finding
from trueup.messages.witness import WITNESS_TYPES

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_ATTEMPT = ["job", "task", "attempt"]
# What a command always has, where that is not just its attempt. A probe of a whole node is a form of its own.
_COMMAND_FIELDS = {
    "place": ["job"],
    "reap": ["job"],
    "adopt": [*_ATTEMPT, "slot"],
    "finalize": [*_ATTEMPT, "outcome"],
}


def _given(name: str, **schema: Any) -> JsonSchemaValue:
    """The field is there, and is not null."""
    return {"type": "object", "properties": {name: schema}, "required": [name]}


# What the models' own validators demand across fields. Generators of types make a muddle of `anyOf` here.
_ACROSS_FIELDS = {
    "ack": {"if": _given("job", type="string"), "else": _given("node", type="string")},
    "group": {"if": _given("deleted", const=True), "else": _given("selector", type="array")},
    "reset": {
        "if": _given("epoch", type="integer"),
        "then": {"not": _given("job", type="string")},
        "else": _given("job", type="string"),
    },
}


class _ForEvents(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        """A generator of types makes a named type of everything that has a title."""
        return False

    def any_schema(self, schema: core_schema.AnySchema) -> JsonSchemaValue:
        """With no type, some generators take it for an object."""
        return {"type": ["object", "array", "string", "number", "boolean", "null"]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {name: value for name, value in found.items() if (name, value) != ("default", None)}


class _ForOutputs(_ForEvents):
    """trueup writes every field that has a value, and never a null."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_is_required(self, field: Any, total: bool) -> bool:
        return super().field_is_required(field, total) or field["schema"].get("default") is not None


def _event(name: str, model: type[BaseModel], *marks: str) -> JsonSchemaValue:
    schema = model.model_json_schema(schema_generator=_ForEvents)
    return schema | {"required": ["type", *marks, *schema.get("required", [])]} | _ACROSS_FIELDS.get(name, {})


def _any_event(events: Iterable[JsonSchemaValue]) -> JsonSchemaValue:
    """It holds every event itself, so that what several share becomes one type."""
    definitions: JsonSchemaValue = {}
    forms = defaultdict[str, list[JsonSchemaValue]](list)
    for schema in events:
        definitions[schema["title"]] = {key: value for key, value in schema.items() if key != "$defs"}
        definitions |= schema.get("$defs", {})
        forms[schema["properties"]["type"]["const"]].append({"$ref": f"#/$defs/{schema['title']}"})
    return {
        "title": "Event",
        "type": "object",
        "discriminator": {"propertyName": "type"},
        "oneOf": [
            some[0] if len(some) == 1 else _given("type", const=name) | {"anyOf": some}
            for name, some in forms.items()
        ],
        "$defs": definitions,
    }


def _command() -> JsonSchemaValue:
    schema = Command.model_json_schema(schema_generator=_ForOutputs)

    def form(title: str, action: str, required: list[str], **more: Any) -> JsonSchemaValue:
        fields = {"action": {"const": action}, **{name: schema["properties"][name] for name in required}}
        return {"title": title, "type": "object", "properties": fields | more, "required": [*fields]}

    forms = [
        form(f"{action.title()}Command", action, _COMMAND_FIELDS.get(action, _ATTEMPT))
        for action in get_args(Action)
    ]
    return schema | {"oneOf": [*forms, form("NodeProbeCommand", "probe", ["node"], task=False)]}


def schema_files() -> dict[str, bytes]:
    events = {name: _event(name, model) for name, model in EVENT_TYPES.items()}
    events |= {f"witness-{name}": _event(name, model, "witness") for name, model in WITNESS_TYPES.items()}
    documents = events | {
        "event": _any_event(events.values()),
        "command": _command(),
        "finding": Finding.model_json_schema(schema_generator=_ForOutputs),
    }
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    return {
        f"{name}.json": orjson.dumps({"$schema": _DIALECT, **schema}, option=options)
        for name, schema in documents.items()
    }


if __name__ == "__main__":
    for file_name, content in schema_files().items():
        Path(sys.argv[1], file_name).write_bytes(content)
