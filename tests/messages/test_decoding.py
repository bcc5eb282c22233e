"""What a Kafka record's value may look like."""

import base64
import codecs
from datetime import UTC, datetime

import orjson
import pytest

from trueup.messages import Heartbeat, Intent, Inventory, InventoryEntry, Job, Node, Policy, Status, encode
from trueup.messages.codec import Unreadable, decode, read_fields
from trueup.messages.internal import DamagedIntent

FIELDS = {"job": "web", "task": "7", "attempt": 2, "want": "running", "slot": 1}
CLEAN = {"type": "intent", **FIELDS}
INTENT = Intent(**FIELDS)
JSON = orjson.dumps(CLEAN)
CLOUD_EVENT = {"specversion": "1.0", "id": "1", "source": "/s", "type": "com.example.intent"}
REGISTRY = b"\0\0\0\0\x2a"


def refusal(value, **options):
    with pytest.raises(Unreadable) as caught:
        decode(orjson.dumps(value) if isinstance(value, dict) else value, **options)
    return caught.value


@pytest.mark.parametrize(
    "odd",
    [
        {"type": " INTENT ", "want": "Running"},
        {"task": 7},
        {"task": 7.0},
        {"attempt": "2", "slot": 1.0},
        {"node": None, "hold": None, "epoch": None, "outcome": None},
        {"node": "", "after": "", "outcome": "", "at": "0001-01-01T00:00:00Z"},
        {"hold": "false"},
        {"time": "the broker's replaces it"},
        {"owner": {"team": ["a"]}},
    ],
    ids=str,
)
def test_a_harmless_oddity_gives_the_clean_event(odd):
    assert decode(orjson.dumps(CLEAN | odd)) == INTENT


@pytest.mark.parametrize(
    ("value", "headers"),
    [
        (codecs.BOM_UTF8 + JSON + b"\r\n", []),
        (REGISTRY + JSON, []),
        (orjson.dumps(CLOUD_EVENT | {"data": FIELDS}), []),
        (orjson.dumps(CLOUD_EVENT | {"type": "any.thing", "data": CLEAN}), []),
        (orjson.dumps(CLOUD_EVENT | {"data": JSON.decode()}), []),
        (orjson.dumps(CLOUD_EVENT | {"data_base64": base64.b64encode(JSON).decode()}), []),
        (orjson.dumps(FIELDS), [("ce_specversion", b"1.0"), ("ce_type", b"com.example.intent")]),
    ],
)
def test_an_envelope_is_opened(value, headers):
    assert decode(value, headers=headers) == INTENT


@pytest.mark.parametrize(
    ("value", "headers", "cause"),
    [
        (None, [], "tombstone"),
        (b" ", [], "empty"),
        (b"[]", [], "not an array"),
        (b'{"a": NaN}', [], "at character 7 ('NaN}')"),
        (b'{"job": "caf\xe9"}', [], "not UTF-8"),
        (REGISTRY + b'{"a": }', [], "at character 7"),
        (REGISTRY + b"\x06web", [], "Avro or Protobuf (Schema Registry id 42)"),
        (b"Obj\x01\x04", [], "this is Avro,"),
        (b"\x06web", [("content-type", b"application/avro")], "this is Avro,"),
        (b"\x0a\x03web", [("Content-Type", b"application/x-protobuf")], "this is Protobuf"),
        (b"\x0a\x06intent\x12\x03web", [], "Avro or Protobuf"),
        (CLOUD_EVENT | {"data": 5}, [], "data of this CloudEvent"),
        ({"job": "web"}, [], "type is missing"),
        ({"type": "heartbaet"}, [], "the nearest is heartbeat"),
        ({"type": "settled_sync", "live": 0, "unknown": 0}, [], "no event type"),
        ({"type": "job", "job": "web", "count": True}, [], "count"),
        ({"type": "job", "job": "web", "count": 1.5}, [], "count"),
        ({"type": "job", "job": 2.0**60}, [], "job: should be a valid string"),
        ({"type": "job", "job": "web", "policy": {"protcet": True}}, [], "the nearest is protect"),
        ({"type": "job", "job": "web", "policy": {"grace": 1}}, [], "only for the cluster"),
        ({"type": "policy", "shadwo": True}, [], "the nearest is shadow"),
        ({"type": "policy", "retry": 0}, [], "retry"),
        ({"type": "group", "group": "g", "job": "web"}, [], "selector is missing"),
        ({"type": "inventory", "node": "n", "tasks": None}, [], "tasks is missing"),
    ],
)
def test_a_refusal_names_its_cause(value, headers, cause):
    assert cause in str(refusal(value, headers=headers))


@pytest.mark.parametrize(
    ("damaged", "saved"),
    [
        ({"type": "heartbeat", "node": "n", "labels": {"load": 0.5}}, Heartbeat(node="n")),
        ({"type": "heartbeat", "node": "n", "at": "noon"}, Heartbeat(node="n")),
        (
            {"type": "node", "node": "n", "state": "up", "seq": 4, "labels": ["a"]},
            Node(node="n", state="up", seq=4),
        ),
        (
            {"type": "status", "job": "j", "task": "t", "state": "complete", "message": {"code": 0}},
            Status(job="j", task="t", state="complete"),
        ),
        (
            {"type": "inventory", "node": "n", "tasks": [{"job": "j"}, {"job": "j", "task": 1}]},
            Inventory(node="n", tasks=[InventoryEntry(job="j", task="1")], partial=True),
        ),
        ({"type": "status", "job": "j", "task": "t", "state": "failed", "attempt": "last"}, None),
    ],
)
def test_what_can_safely_be_used_of_a_damaged_event_is_saved(damaged, saved):
    assert refusal(damaged).salvage == saved


@pytest.mark.parametrize(("damage", "attempt"), [({"slot": "first"}, 2), ({"attempt": -1}, None)])
def test_a_damaged_intent_still_names_what_it_protects(damage, attempt):
    saved = refusal(CLEAN | damage).salvage
    assert (type(saved), saved.job, saved.task, saved.attempt) == (DamagedIntent, "web", "7", attempt)


@pytest.mark.parametrize(
    "time",
    [
        "2026-01-01T00:00:01.5Z",
        "2026-01-01t00:00:01.5z",
        "2026-01-01T01:00:01.5+01:00",
        "2026-01-01T00:00:01.500000000Z",
        "2026-01-01 00:00:01.5+00",
        "2025-12-31 19:00:01.5-05",
        "2026-01-01 05:30:01.5+05:30",
        "2026-01-01 00:00:01.5 UTC",
        1767225601.5,
        "1767225601.5",
        1767225601500,
        1767225601500000,
        1767225601500000000,
    ],
)
def test_each_form_of_a_time_is_the_same_moment(time):
    assert read_fields({"type": "tick", "time": time}).time == datetime(2026, 1, 1, 0, 0, 1, 500000, UTC)


@pytest.mark.parametrize(
    ("time", "cause"),
    [("2026-01-01 00:00:00", "no offset"), ("01/02/2026", "neither"), (-5, "time"), (True, "time")],
)
def test_an_ambiguous_time_is_refused(time, cause):
    with pytest.raises(Unreadable, match=cause):
        read_fields({"type": "tick", "time": time})


@pytest.mark.parametrize("written", [5400, 5400.0, "5400", "90m", "1h30m", "1H 30M", "1.5h", "5400000ms"])
def test_each_form_of_a_duration_is_the_same_length(written):
    assert read_fields({"type": "policy", "grace": written}) == Policy(grace=5400)


def test_a_spec_comes_through_unchanged():
    job = Job(job="j", spec={"env": {"A": None}, "args": [None, 1.5, "é"], "type": "UPPER", "count": "1"})
    assert decode(encode(job)) == job
    assert decode(orjson.dumps({"type": "JOB", "job": "j", "spec": job.spec})) == job


def test_a_pause_of_an_empty_glob_does_not_become_a_pause_of_every_job():
    assert "jobs" in str(refusal({"type": "pause", "paused": True, "jobs": ""}))
