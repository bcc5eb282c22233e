"""A changelog's format, and the worker's own rows. Their keys start with 0x00; the core's never do."""

from typing import NamedTuple

import orjson

from trueup.core import FORMAT_VERSION
from trueup.errors import TrueupError
from trueup.kafka import headers
from trueup.messages.text import clipped

_OWN_ROWS_VERSION = 1
FORMAT = f"{_OWN_ROWS_VERSION}.{FORMAT_VERSION}"
CHANGELOG_HEADERS = [(headers.FORMAT, FORMAT.encode())]

HEAD_KEY = b"\0head"
CLAIM_KEY = b"\0claim"


class Head(NamedTuple):
    """The last row of every transaction."""

    changelog_id: str
    """Made by a changelog's first writer. It tells a store that was built from some other changelog."""
    position: int
    """The offset of the next record to process."""

    def encode(self) -> bytes:
        return orjson.dumps(tuple(self))

    @classmethod
    def decode(cls, value: bytes) -> "Head":
        return cls(*orjson.loads(value))


def unknown_format(place: object, found: bytes | None) -> TrueupError:
    version = clipped(found.decode(errors="replace"), 20) if found else "none"
    return TrueupError(
        f"{place} has format version {version} and this trueup reads only {FORMAT}; "
        "it was left as it is: run the trueup that wrote it"
    )
