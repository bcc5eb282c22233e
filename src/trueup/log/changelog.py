"""A changelog's format, and the worker's own rows. Their keys start with 0x00; the core's never do."""

from typing import NamedTuple

import orjson

from trueup.errors import TrueupError
from trueup.kafka import headers
from trueup.messages.envelopes import Headers
from trueup.messages.text import clipped

FIRST_FORMAT, NEWEST_FORMAT = FORMATS = (b"1.1", b"1.2")
"""The version of the worker's rows and that of the core's. A shard writes the first until its head is signed."""

HEAD_KEY = b"\0head"
CLAIM_KEY = b"\0claim"


class Head(NamedTuple):
    """The last row of every transaction. The first format has only two fields."""

    changelog_id: str
    """Made by a changelog's first writer. It tells a store that was built from some other changelog."""
    position: int
    """The offset of the next record to process."""
    signature: str | None = None
    """What this deployment signs its own records with. It is set when the changelog leaves the first format."""
    last_time: int | None = None
    """The timestamp of the record before `position`. It tells an input topic that was made anew."""

    @property
    def format(self) -> bytes:
        return NEWEST_FORMAT if self.signature else FIRST_FORMAT

    def encode(self) -> bytes:
        return orjson.dumps(tuple(self) if self.signature else self[:2])

    @classmethod
    def decode(cls, value: bytes) -> "Head":
        return cls(*orjson.loads(value))


def format_headers(version: bytes) -> list[tuple[str, bytes]]:
    return [(headers.FORMAT, version)]


def check_format(found: Headers, topic: str, partition: int, offset: int) -> None:
    """Refuse a changelog record that this release cannot read."""
    if (version := dict(found).get(headers.FORMAT)) not in FORMATS:
        raise unknown_format(f"partition {partition} of {topic}, at offset {offset},", version)


def unknown_format(place: object, found: bytes | None) -> TrueupError:
    version = clipped(found.decode(errors="replace"), 20) if found else "none"
    return TrueupError(
        f"{place} has format version {version} and this trueup reads only {b' and '.join(FORMATS).decode()}; "
        "it was left as it is: run the trueup that wrote it"
    )
