"""The quick reading of intents and statuses gives what `decode` gives, or nothing."""

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trueup.messages import Intent, Status, encode, limits
from trueup.messages.codec import decode
from trueup.messages.common import in_full, read_common
from trueup.messages.versions import NEWEST_RULES, rules_of

ORDINARY = [
    {"type": "intent", "job": "j", "task": "t", "want": "running"},
    {"type": "intent", "job": "é", "task": "t", "want": "finished", "node": "n", "slot": 3, "attempt": 2,
     "epoch": 7, "seq": 9, "hold": True, "after": "s", "group": "g", "outcome": "failed"},
    {"type": "status", "task": "t", "state": "lost"},
    {"type": "status", "job": "j", "task": "t", "state": "running", "at": "2026-01-02T03:04:05.123456789+01:00"},
]  # fmt: skip
NAMES = sorted({*Intent.model_fields, *Status.model_fields, "witness", "specversion", "other"})
VALUES = [
    None, True, 0, 1, -1, 1.0, 1.5, limits.MAX_INTEGER, limits.MAX_INTEGER + 1, "", " ", "1", "x", "status", "intent",
    "want", "running", " Running", "killed", "é" * limits.MAX_NAME_LENGTH, "é" * (limits.MAX_NAME_LENGTH + 1),
    "😀" * limits.MAX_NAME_LENGTH, "2026-01-02T03:04:05Z", "2026-01-02T03:04:05", "0001-01-01T00:00:00Z", [], {},
    {"seen_as": "x"},
]  # fmt: skip


def check(value):
    if (quick := read_common(value)) is not None:
        quick = in_full(quick)
        for version in range(1, NEWEST_RULES + 1):
            full = decode(value, rules=rules_of(version))
            assert (type(quick), vars(quick), encode(quick)) == (type(full), vars(full), encode(full))
    return quick


@pytest.mark.parametrize("fields", ORDINARY)
def test_an_ordinary_record_is_read_and_so_is_no_other_than_decode_reads_it(fields):
    assert check(orjson.dumps(fields)) is not None
    for name in NAMES:
        check(orjson.dumps({each: value for each, value in fields.items() if each != name}))
        for value in VALUES:
            check(orjson.dumps(fields | {name: value}))
            check(orjson.dumps({name: value})[:-1] + b"," + orjson.dumps(fields)[1:])


@settings(max_examples=500, deadline=None, database=None, derandomize=True)
@given(
    st.sampled_from(ORDINARY),
    st.integers(0, 200),
    st.integers(0, 2),
    st.binary(max_size=3) | st.just(rb"\ud800"),
)
def test_damaged_bytes_are_no_exception(fields, place, cut, damage):
    value = orjson.dumps(fields)
    place %= len(value)
    check(value[:place] + damage + value[place + cut :])
