"""An unreadable record, wrapped for the dead-letter topic."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trueup.kafka import headers as names
from trueup.messages.text import clipped

# For the headers added here, the batch's own, and compression that makes random bytes longer.
_SPARE_BYTES = 64 << 10
_HEADER_FRAME_BYTES = 10
_KEPT_KEY_BYTES = 4096


class DeadLetter(NamedTuple):
    """Where a record was, what was wrong with it, and the record."""

    topic: str
    partition: int
    offset: int
    cause: str
    key: bytes | None = None
    value: bytes | None = None
    headers: Sequence[tuple[str, Any]] = ()


def size_of(record: Any) -> int:
    """Of anything that has a Kafka record's key, value and headers."""
    framed = (len(name.encode()) + len(text or b"") + _HEADER_FRAME_BYTES for name, text in record.headers)
    return len(record.key or b"") + len(record.value or b"") + sum(framed)


def wrapped(
    letter: DeadLetter, max_bytes: int, more: Sequence[tuple[str, bytes]] = ()
) -> tuple[bytes | None, bytes | None, list[tuple[str, bytes]]]:
    """The key, value and headers to write."""
    key, value, kept = letter.key, letter.value, list(letter.headers)
    notes = {
        names.TOPIC: letter.topic,
        names.PARTITION: letter.partition,
        names.OFFSET: letter.offset,
        names.CAUSE: clipped(letter.cause, 2000),
    }
    size, room = size_of(letter), max_bytes - _SPARE_BYTES
    if size > room:
        # Compression lets in a record of any size, and a refused dead letter would stop its partition.
        key, value, kept = key and key[:_KEPT_KEY_BYTES], value and value[:room], []
        notes[names.TRUNCATED] = size
    return key, value, [*kept, *more, *((name, str(note).encode()) for name, note in notes.items())]
