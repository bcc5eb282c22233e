"""An unreadable record, wrapped for the dead-letter topic."""

from collections.abc import Sequence

from faust.types import TP

from trueup.kafka import headers
from trueup.messages.text import clipped
from trueup.worker.faust.inbox import Fetched
from trueup.worker.sending import Outgoing

# For the headers added here, the batch's own, and compression that makes random bytes longer.
_SPARE_BYTES = 64 << 10
_HEADER_FRAME_BYTES = 10
_KEPT_KEY_BYTES = 4096


def size_of(record: Fetched) -> int:
    framed = (len(name.encode()) + len(text or b"") + _HEADER_FRAME_BYTES for name, text in record.headers)
    return len(record.key or b"") + len(record.value or b"") + sum(framed)


def dead_letter(
    source: TP, record: Fetched, cause: str, stage_header: Sequence[tuple[str, bytes]], max_bytes: int
) -> Outgoing:
    key, value, kept = record.key, record.value, list(record.headers)
    notes = {
        headers.TOPIC: source.topic,
        headers.PARTITION: source.partition,
        headers.OFFSET: record.offset,
        headers.CAUSE: clipped(cause, 2000),
    }
    size, room = size_of(record), max_bytes - _SPARE_BYTES
    if size > room:
        # Compression lets in a record of any size, and a refused dead letter would stop its partition.
        key, value, kept = key and key[:_KEPT_KEY_BYTES], value and value[:room], []
        notes[headers.TRUNCATED] = size
    return key, value, [*kept, *stage_header, *((name, str(note).encode()) for name, note in notes.items())]
