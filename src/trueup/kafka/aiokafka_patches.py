"""A bug in aiokafka 0.14.0, patched for every consumer in this process."""

from typing import Any

from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord


def _contains_abort_marker(_: object, batch: Any) -> bool:
    """Compaction may leave a marker's batch empty (KAFKA-7467). aiokafka would raise, and never get past it."""
    record = next(batch, None)
    return record is not None and bool(ControlRecord.parse(record.key) == ABORT_MARKER)


def patch_aiokafka() -> None:
    PartitionRecords._contains_abort_marker = _contains_abort_marker
