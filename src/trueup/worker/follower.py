"""Bring a store up to date from its changelog: for a rebuild, a takeover and a standby alike."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing

from faust.types import TP

from trueup.core import index_afresh, reindex
from trueup.log.changelog import CLAIM_KEY, HEAD_KEY, Head, check_format
from trueup.log.shards import Shard
from trueup.store.shard_store import RestorePoint, ShardStore
from trueup.worker.context import Context
from trueup.worker.faust.inbox import Batch, Inboxes, OutOfRange
from trueup.worker.switch import refuse_if_held

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 2.0
# Leaves a margin for the difference between this clock and the broker's.
_TRUSTED_SHARE_OF_RETENTION = 0.9
_INDEX_SLICE_BYTES = 256 << 10
_INDEX_SLICE_KEYS = 100_000
_FOREIGN = "it was built from another changelog"


class _Untrusted(Exception):
    """Reading on would not make the store right. The text says why."""


class Follower:
    def __init__(self, context: Context, shard: Shard, store: ShardStore, inboxes: Inboxes) -> None:
        self._context = context
        self._shard = shard
        self._store = store
        self._inboxes = inboxes
        self._meter = context.meters.shards[shard]
        self._changelog = TP(context.changelog(shard.stage), shard.partition)
        self._trusted_seconds = context.topics.tombstone_seconds * _TRUSTED_SHARE_OF_RETENTION

    async def catch_up(self, through: int = -1) -> None:
        """Apply the changelog to its end, and at least through that offset."""
        await self._follow(through)

    async def stand_by(self, on_warm: Callable[[], None]) -> None:
        """Apply the changelog until cancelled. `on_warm` is called once the end has first been reached."""
        await self.catch_up()
        on_warm()
        await self._follow(None)

    async def _follow(self, through: int | None) -> None:
        while True:
            try:
                return await self._read(through)
            except _Untrusted as reason:
                log.warning("%s: discarding the store, since %s", self._shard, reason)
            except OutOfRange:
                log.warning("%s: discarding the store, since %s", self._shard, _FOREIGN)
            self._store.wipe()

    async def _read(self, through: int | None) -> None:
        head, point = self._store.head, self._store.restore_point
        if point is not None and point.head_offset is not None:
            # Compaction always keeps the latest head. So reading from this store's last one must
            # meet a head, and that proves whose changelog this is.
            start = point.head_offset
        elif point is not None:
            raise _Untrusted("its rebuild was interrupted")
        else:
            start, point = (
                await self._inboxes.first_offset(self._changelog),
                RestorePoint(None, time.time(), indexed=False),
            )
        progress = _Progress(self._shard, start, rebuilding=head is None)
        proved = head is None
        with self._inboxes.reading(self._changelog, start) as inbox:
            while batch := await inbox.take():
                if time.time() - point.current_at > self._trusted_seconds:
                    raise _Untrusted(
                        "it was offline beyond delete.retention.ms and may have missed deletions"
                    )
                if batch.records:
                    point, met_head = self._apply(batch, head, point)
                    proved |= met_head
                if not point.indexed and batch.end >= batch.log_end:
                    point = await self._index(point)
                progress.report(batch)
                self._meter.on_restore(batch)
                if batch.end >= batch.log_end and (through is None or batch.end > through):
                    if not proved:
                        raise _Untrusted(_FOREIGN)
                    if through is not None:
                        return

    def _apply(self, batch: Batch, known: Head | None, point: RestorePoint) -> tuple[RestorePoint, bool]:
        checked = None
        for record in batch.records:
            if record.headers != checked:
                check_format(checked := record.headers, *self._changelog, record.offset)
        rows = {record.key: record.value for record in batch.records}
        rows.pop(CLAIM_KEY, None)
        head = rows.pop(HEAD_KEY, None)
        if head and Head.decode(head).signature:
            refuse_if_held(self._context)
        if head and known and Head.decode(head).changelog_id != known.changelog_id:
            raise _Untrusted(_FOREIGN)
        if head:
            last = next(record for record in reversed(batch.records) if record.key == HEAD_KEY)
            point = point._replace(head_offset=last.offset)
        if batch.end >= batch.log_end:
            point = point._replace(current_at=time.time())
        if rows or head:
            index = reindex(self._store, rows) if point.indexed else {}
            if head:
                rows[HEAD_KEY] = head
            self._store.write(rows, index, point)
        return point, head is not None

    async def _index(self, point: RestorePoint) -> RestorePoint:
        """One pass at the end of a rebuild decodes each row once, and not each of its versions twice."""
        if self._store.restore_point is None:
            return point._replace(indexed=True)
        # An interrupted pass has left entries for rows that may have changed since.
        while stale := self._store.keys(b"a", b"{", _INDEX_SLICE_KEYS):
            self._store.write({}, dict.fromkeys(stale), point)
        with closing(self._store.snapshot()) as snapshot:
            while rows := snapshot.take(_INDEX_SLICE_BYTES):
                self._store.write({}, index_afresh(rows), point)
                self._meter.moved_at = time.monotonic()
                await asyncio.sleep(0)
        self._store.write({}, {}, point := point._replace(indexed=True))
        return point


class _Progress:
    """Tells of every rebuild, and of a catch-up that takes a while."""

    def __init__(self, shard: Shard, start: int, *, rebuilding: bool) -> None:
        self._shard = shard
        self._start = start
        self._rebuilding = rebuilding
        self._began = time.monotonic()
        self._next_report = self._began + (0 if rebuilding else _PROGRESS_SECONDS)
        self._records = 0
        self._shown = self._finished = False

    def report(self, batch: Batch) -> None:
        if self._finished:
            return
        if self._records or any(record.key != CLAIM_KEY for record in batch.records):
            self._records += len(batch.records)
        now = time.monotonic()
        if self._records and now >= self._next_report:
            share = 100 * (batch.end - self._start) // max(batch.log_end - self._start, 1)
            doing = "rebuilding from" if self._rebuilding else "catching up with"
            log.info("%s: %s the changelog, %d%%", self._shard, doing, share)
            self._next_report, self._shown = now + _PROGRESS_SECONDS, True
        self._finished = batch.end >= batch.log_end
        if self._finished and self._shown:
            log.info("%s: restored %d records in %.1f s", self._shard, self._records, now - self._began)
