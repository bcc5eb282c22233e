"""A checkpoint is a shard's rows at one position: some records of rows, and then a manifest that makes them count."""

import msgspec

from trueup.log.changelog import FORMATS, format_headers
from trueup.messages.events import InputTopic

CHECKPOINT_HEADERS = {rows: format_headers(b"1." + rows) for rows in FORMATS}
"""For each format of the rows."""
MANIFEST_KEY = b"seal"

RowList = list[tuple[bytes, bytes]]

encode_rows = msgspec.msgpack.Encoder().encode
decode_rows = msgspec.msgpack.Decoder(RowList).decode


class CheckpointManifest(msgspec.Struct):
    id: str
    """The key of its records of rows."""
    first: int
    last: int
    """The offsets of the first and last of those."""
    rows: int
    rules: int
    changelog_id: str = msgspec.field(name="lineage")
    position: int
    time: int
    """When it was taken, in Unix milliseconds; or the shard's log time, if that is later."""
    outputs: dict[str, int]
    """Under names such as `actions-3`: the shard's earlier outputs are below this offset, and its later ones not."""


def checkpoint_partition(stage: InputTopic, partition: int, partitions: int) -> int:
    """The topic has one partition more than the journal, for the cluster stage."""
    return partition if stage == "events" else partitions
