"""JSON Schemas of the contract. `python -m trueup.messages.schemas DIRECTORY` writes them."""

import sys
from pathlib import Path

import orjson
from pydantic import BaseModel

from trueup.messages.codec import EVENT_TYPES
from trueup.messages.outputs import Command, Finding
from trueup.messages.witness import WITNESS_TYPES

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def schema_files() -> dict[str, bytes]:
    of_witness = {f"witness-{name}": model for name, model in WITNESS_TYPES.items()}
    models: dict[str, type[BaseModel]] = {**EVENT_TYPES, **of_witness, "command": Command, "finding": Finding}
    documents = {}
    for name, model in models.items():
        schema = model.model_json_schema()
        schema["required"] = ["type", *["witness"] * (name in of_witness), *schema.get("required", [])]
        documents[name] = schema
    documents["event"] = {
        "title": "Event",
        "anyOf": [{"$ref": f"{name}.json"} for name in EVENT_TYPES | of_witness],
    }
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    return {
        f"{name}.json": orjson.dumps({"$schema": _DIALECT, **schema}, option=options)
        for name, schema in documents.items()
    }


if __name__ == "__main__":
    for file_name, content in schema_files().items():
        Path(sys.argv[1], file_name).write_bytes(content)
