from functools import cache
from itertools import combinations
from pathlib import Path
from typing import get_args

import orjson
import pytest
from jsonschema import Draft202012Validator

from tests.core import transcript
from tests.messages.test_fuzz import ODD, SOUND
from trueup.core import Pipeline
from trueup.messages import Command, encode
from trueup.messages.codec import EVENT_TYPES, Unreadable, read_fields
from trueup.messages.fields import Action
from trueup.messages.schemas import schema_files

SCHEMAS = Path(__file__).parents[2] / "schemas"
KILL = {
    "type": "command",
    "id": "c",
    "action": "kill",
    "reason": "zombie",
    "why": "",
    "try": 1,
    "job": "j",
    "task": "t",
    "attempt": 0,
    "cause": {"partition": 0, "offset": 0},
    "time": "2026-01-01T00:00:00Z",
    "expires": "2026-01-01T00:05:00Z",
}


@cache
def validator(name):
    return Draft202012Validator(orjson.loads((SCHEMAS / f"{name}.json").read_bytes()))


def without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


def accepted(fields):
    try:
        return read_fields(fields)
    except Unreadable:
        return None


def test_schemas_are_up_to_date():
    on_disk = {path.name: path.read_bytes() for path in SCHEMAS.glob("*.json")}
    assert on_disk == schema_files(), "run `make schemas`"


def test_all_that_the_rules_read_and_publish_is_valid():
    shapes = {}
    for path in (Path(__file__).parents[1] / "core" / "transcripts").glob("*.txt"):
        for case in transcript.parse(path.read_text()):
            for output in case.play(Pipeline(rules=max(case.versions))):
                fields = orjson.loads(encode(output))
                shapes[isinstance(output, Command) and output.action, fields.get("kind"), *fields] = fields

    assert {action for action, *_ in shapes} == {False, *get_args(Action)}
    for fields in shapes.values():
        validator(fields["type"]).validate(fields)


@pytest.mark.parametrize(
    "wrong",
    [
        without(KILL, "task"),
        without(KILL, "job"),
        KILL | {"task": None},
        KILL | {"action": "finalize"},
        KILL | {"action": "adopt"},
        without(KILL, "job", "task") | {"action": "probe"},
        without(KILL, "job") | {"action": "probe", "node": "n"},
    ],
)
def test_a_command_must_have_what_its_action_needs(wrong):
    validator("command").validate(KILL | {"reason": "from_a_later_release", "later_field": 1})
    assert not validator("command").is_valid(wrong)


WHOLE = [
    *SOUND,
    {"type": "ack", "job": "j", "node": "n", "command": "c", "result": "done"},
    {"type": "group", "group": "g", "selector": [], "deleted": True},
    {"type": "reset", "epoch": 1, "job": "j"},
    {"type": "notice", "job": "j", "kind": "odd"},
]


@pytest.mark.parametrize("whole", WHOLE, ids=lambda fields: fields["type"])
def test_an_event_with_fields_left_out_is_valid_exactly_if_trueup_accepts_it(whole):
    for count in range(3):
        for names in combinations(whole, count):
            fields = without(whole, *names)
            for name in ("event", whole["type"]):
                assert validator(name).is_valid(fields) == bool(accepted(fields)), fields


@pytest.mark.parametrize("whole", WHOLE, ids=lambda fields: fields["type"])
def test_no_accepted_event_is_refused_that_its_models_plain_schema_allows(whole):
    model = EVENT_TYPES[whole["type"]]
    plain, tight = Draft202012Validator(model.model_json_schema()), validator(whole["type"])
    for name in (*model.model_fields, "later_field"):
        for value in (*ODD[:2], None, True, False, "", "n", 1.5, [], ["a=b"], {}):
            if event := accepted(fields := whole | {name: value}):
                assert tight.is_valid(fields) or not plain.is_valid(fields), fields
                tight.validate(orjson.loads(encode(event)))
