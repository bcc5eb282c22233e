"""Turns a changelog's records into a shard's rows, for those that read it and do not own it."""

from collections.abc import Iterable
from typing import Any

from trueup.core.inspect import SUMMARY_KEYS, ShardSummary
from trueup.errors import TrueupError
from trueup.log.changelog import CLAIM_KEY, FORMATS, HEAD_KEY, Head, check_format, format_headers
from trueup.log.shards import Shard

Rows = dict[bytes, bytes | None]

# Rows wait for the head that ends their transaction. Compaction leaves long stretches with none.
_MOST_WAITING = 20_000
_USUAL_HEADERS = [format_headers(version) for version in reversed(FORMATS)]


class ChangelogReader:
    """It does no I/O. Give it the records in order, from any offset."""

    def __init__(self, shard: Shard, topic: str) -> None:
        self.head: Head | None = None
        self.claimant: str | None = None
        self.summary = ShardSummary.stored(shard.stage, {})
        """As of the last whole transaction, as is the head."""
        self._summary_rows: Rows = {}
        self._shard, self._topic = shard, topic
        self._waiting: Rows = {}

    def read(self, records: Iterable[Any]) -> Rows:
        """The core's rows from the transactions that these records complete. None is a deletion."""
        rows: Rows = {}
        waiting = self._waiting
        for record in records:
            if record.headers not in _USUAL_HEADERS:
                check_format(record.headers, self._topic, self._shard.partition, record.offset)
            waiting[record.key] = record.value
            if record.key in (HEAD_KEY, CLAIM_KEY) or len(waiting) > _MOST_WAITING:
                rows |= waiting
                waiting.clear()
        if claimant := rows.pop(CLAIM_KEY, None):
            self.claimant = claimant.decode(errors="replace")
        if stored := rows.pop(HEAD_KEY, None):
            head = Head.decode(stored)
            if self.head is not None and self.head.changelog_id != head.changelog_id:
                raise TrueupError(f"the changelog of {self._shard} was replaced while it was being read")
            self.head = head
        if changed := {key: rows[key] for key in SUMMARY_KEYS if key in rows}:
            self._summary_rows |= changed
            self.summary = ShardSummary.stored(self._shard.stage, self._summary_rows)
        return rows
