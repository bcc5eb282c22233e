"""Two ways in which aiokafka 0.14.0 never gets past a record, patched for every consumer in this process."""

from collections.abc import Iterator
from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords, _MemoryRecordsPy

_unpack_strictly = PartitionRecords._unpack_records


def patch_aiokafka() -> None:
    PartitionRecords._contains_abort_marker = _contains_abort_marker
    PartitionRecords._unpack_records = _unpack_records
    fetcher.MemoryRecords = _Fetch


def _as_parsed(key: bytes | None) -> bytes | None:
    return key


AS_PARSED = {"key_deserializer": _as_parsed}
"""A consumer with these options gives the parser's own records, which name no partition and list their headers.

Copying each record, as aiokafka otherwise does, costs several times as much as parsing it.
"""

ASKS_SOON = {"retry_backoff_ms": 5}
"""aiokafka waits this long before it lists the offsets of each topic that it is not yet reading."""


def _contains_abort_marker(_: object, batch: Any) -> bool:
    """Compaction may leave a marker's batch empty (KAFKA-7467), on which aiokafka would raise."""
    record = next(batch, None)
    return record is not None and bool(ControlRecord.parse(record.key) == ABORT_MARKER)


def _unpack_records(self: PartitionRecords) -> Iterator[Any]:
    """Kafka takes any bytes for a header's name, and aiokafka's compiled parser only UTF-8.

    After such a name, its parser in Python reads the rest of that one fetch.
    """
    if self._key_deserializer is _as_parsed:
        self._consumer_record = lambda _, record: record
    try:
        yield from _unpack_strictly(self)
    except UnicodeDecodeError:
        self._records = _LenientFetch(self._records.data, self.next_fetch_offset)
        yield from _unpack_strictly(self)


class _Fetch:
    """The compiled parser, and the bytes that it does not give back."""

    def __init__(self, data: bytes) -> None:
        self.data, parser = data, MemoryRecords(data)
        self.has_next, self.next_batch = parser.has_next, parser.next_batch
        self.size_in_bytes = parser.size_in_bytes


class _LenientFetch:
    """The batches of a fetch, from the one that holds `offset`."""

    def __init__(self, data: bytes, offset: int) -> None:
        parser, batches = _MemoryRecordsPy(data), []
        while parser.has_next():
            batches.append(_LenientBatch(parser._next_slice))
            parser._cache_next()
        self._batches = [batch for batch in reversed(batches) if batch.next_offset > offset]

    def has_next(self) -> bool:
        return bool(self._batches)

    def next_batch(self) -> "_LenientBatch":
        return self._batches.pop()


class _LenientBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    _buffer: bytearray

    def _maybe_uncompress(self) -> None:
        super()._maybe_uncompress()
        self._buffer = _LenientBytes(self._buffer)


class _LenientBytes(bytearray):
    """Its slices decode to text that any encoder takes, with a stray byte spelt as `\\xe9`."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _LenientBytes(found) if isinstance(index, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "backslashreplace") -> str:
        return super().decode(encoding, errors)
