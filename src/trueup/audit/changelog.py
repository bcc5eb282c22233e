"""What a shard's changelog says: how far the shard has come, and its rows."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import msgspec
from aiokafka import TopicPartition

from trueup.audit.evidence import Raw
from trueup.audit.reader import Reader
from trueup.audit.scratch import ScratchStore
from trueup.core.state.codec import is_row_key
from trueup.core.state.shard import Progress
from trueup.log.changelog import HEAD_KEY, Head, check_format
from trueup.messages.events import InputTopic

_BATCH = 5000


class Position(NamedTuple):
    changelog_id: str
    settled: int
    """The records below this are wholly folded."""
    folded: int
    """One more, if a transaction ended in the middle of that record's work."""


def changelog_of(reader: Reader, stage: InputTopic, partition: int) -> TopicPartition:
    names = reader.connection.topics
    return TopicPartition(names.events_changelog if stage == "events" else names.cluster_changelog, partition)


def committed_position(reader: Reader, changelog: TopicPartition, start: int, end: int) -> Position | None:
    """As of offset `end` of the changelog. None if no worker has committed."""
    raw = reader.last(changelog, start, end, lambda raw: raw.key == HEAD_KEY)
    if raw is None:
        return None
    head = Head.decode(_checked(changelog, raw).value or b"")
    row = reader.last(changelog, start, raw.offset, lambda raw: raw.key == Progress.TAG)
    begun = row and row.value and msgspec.json.decode(row.value, type=Progress).offset == head.position
    return Position(head.changelog_id, head.position, head.position + bool(begun))


def load_current_rows(reader: Reader, stage: InputTopic, partition: int, store: ScratchStore) -> int | None:
    """Fill an empty store with a shard's committed rows and their indexes, as a standby would.

    Returns the offset of the next record that the shard will fold, or None if it has committed nothing.
    """
    changelog, position = changelog_of(reader, stage, partition), None
    start, end = reader.starts([changelog])[changelog], reader.committed_ends([changelog])[changelog]
    records: Iterator[Raw] = (_checked(changelog, raw) for raw in reader.read(changelog, start, end))
    while batch := {raw.key: raw.value for raw in islice(records, _BATCH)}:
        store.load({key: value for key, value in batch.items() if key and is_row_key(key)})
        if head := batch.get(HEAD_KEY):
            position = Head.decode(head).position
    return position


def _checked(changelog: TopicPartition, raw: Raw) -> Raw:
    check_format(raw.headers, changelog.topic, changelog.partition, raw.offset)
    return raw
