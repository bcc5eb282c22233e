"""The lookout rules most records out unparsed, and must never rule out one that the codec reads as a control."""

import base64
import codecs

import orjson
import pytest

from trueup.log.reading import read_control, read_record
from trueup.messages import Pause, Policy

PAUSE = b'{"type": "pause", "paused": true}'
SHADOW = b'{"type": "policy", "shadow": true}'
ESCAPED = rb'{"type": "p\u006flicy", "shadow": true}'
FORMS = {
    "plain": (PAUSE, []),
    "sloppy": (b'{"type": " POLICY ", "shadow": "true"}', []),
    "escaped": (ESCAPED, []),
    "byte order mark": (codecs.BOM_UTF8 + SHADOW, []),
    "schema registry": (b"\0\0\0\0\7" + PAUSE, []),
    "type in a header": (b'{"shadow": true}', [("empty", None), ("CE_TYPE", b"com.example.Policy")]),
    "CloudEvent of text": (orjson.dumps({"specversion": "1.0", "data": ESCAPED.decode()}), []),
    "CloudEvent of base64": (
        orjson.dumps({"specversion": "1.0", "data_base64": base64.b64encode(PAUSE).decode()}),
        [],
    ),
    "forwarded": (PAUSE, [("trueup-origin", b'["events", 0, 1, 0, 0]')]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_control_is_found_in_every_form(form):
    event = read_record(*FORMS[form])[0]
    assert isinstance(event, Pause | Policy)
    assert read_control(*FORMS[form]) == event


@pytest.mark.parametrize("value", [None, b"pause", b'{"type": "heartbeat", "node": "policy"}'])
def test_other_records_are_no_controls(value):
    assert read_control(value, []) is None
