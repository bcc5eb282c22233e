"""Records for the nodes topic, made as docs/guides/node-keys.md describes them and not by the client."""

import itertools
import time
from typing import NamedTuple

import orjson

_serial = itertools.count()


class Signed(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list


def signed(key, topic, *events, sent=None, session=None, value=None):
    sent = round(time.time() * 1000) if sent is None else sent
    report = {"topic": topic, "session": session or f"s{next(_serial)}", "sent": sent, "events": events}
    value = orjson.dumps(report) if value is None else value
    signature = key.secret.sign(value).hex().encode()
    return Signed(
        key.node.encode(),
        value,
        [("trueup-key", key.public[:8].encode()), ("trueup-node-signature", signature)],
    )
