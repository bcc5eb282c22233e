"""The dead letters, as JSON objects that can be corrected and sent again."""

import base64
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from aiokafka import ConsumerRecord, TopicPartition

from trueup.audit.scope import exact_stamp
from trueup.kafka import headers
from trueup.operate.link import Link


class Letter(NamedTuple):
    record: ConsumerRecord
    """In the dead-letter topic. Its offset is the letter's number."""
    source: TopicPartition | None
    """None, as is the offset, if no worker wrote this letter."""
    source_offset: int | None
    cause: str
    truncated: bool

    def as_json(self) -> dict[str, Any]:
        record, source = self.record, self.source
        return {
            "type": "dead_letter",
            "letter": record.offset,
            "time": exact_stamp(record.timestamp),
            "topic": source and source.topic,
            "partition": source and source.partition,
            "offset": self.source_offset,
            "cause": self.cause,
            "truncated": self.truncated,
            **_lossless("key", record.key),
            **_lossless("value", record.value),
        }


async def read_letters(link: Link, start: int = 0, since: int | None = None) -> AsyncIterator[Letter]:
    partition = TopicPartition(link.topics.dead_letters, 0)
    async for records in link.read(partition, start):
        for record in records:
            if since is None or record.timestamp >= since:
                yield _letter(record)


def _letter(record: ConsumerRecord) -> Letter:
    # The worker's headers come last, and so outrank any of the same name that the record came with.
    notes = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
    try:
        place = (
            TopicPartition(notes[headers.TOPIC], int(notes[headers.PARTITION])),
            int(notes[headers.OFFSET]),
        )
    except (KeyError, ValueError):
        return Letter(record, None, None, "no worker wrote this record", False)
    return Letter(record, *place, notes.get(headers.CAUSE, ""), headers.TRUNCATED in notes)


def _lossless(name: str, data: bytes | None) -> dict[str, str | None]:
    try:
        return {name: None if data is None else data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(data or b"").decode()}
