"""Keeps a view up to date from the changelogs."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from trueup.log.changelog import CLAIM_KEY, HEAD_KEY
from trueup.operate.link import Batches, Link, Tail, check_format
from trueup.operate.view import View

# Rows wait for the head that ends their transaction. Compaction leaves long stretches with none.
_MOST_WAITING = 20_000

OnProgress = Callable[[float], None]


@asynccontextmanager
async def open_mirror(link: Link, on_progress: OnProgress, wait_ms: int = 20) -> AsyncIterator["Mirror"]:
    """The view is up to date when the block begins. Until then `on_progress` is told the share that is read."""
    async with link.tail(await link.starts(map(link.changelog, link.shards)), wait_ms) as tail:
        mirror = Mirror(link, tail)
        await mirror.catch_up(on_progress)
        # What was committed during a long read would otherwise look like the workers' lag.
        await mirror.catch_up()
        yield mirror


async def read_view(link: Link, on_progress: OnProgress) -> View:
    async with open_mirror(link, on_progress) as mirror:
        return mirror.view


class Mirror:
    def __init__(self, link: Link, tail: Tail) -> None:
        self.view = View(link.shards)
        self._link, self._tail = link, tail
        self._shards = {link.changelog(shard): shard for shard in link.shards}
        self._waiting: dict[object, dict[bytes, bytes | None]] = {each: {} for each in self._shards}

    async def catch_up(self, on_progress: OnProgress = lambda _: None) -> None:
        ends = await self._link.ends(self._shards)
        total = await self._tail.left(ends)
        async for batches in self._tail.until(ends):
            self._apply(batches)
            on_progress(1 - await self._tail.left(ends) / total)

    def _apply(self, batches: Batches) -> None:
        for partition, records in batches.items():
            whole: dict[bytes, bytes | None] = {}
            waiting = self._waiting[partition]
            for record in records:
                check_format(record)
                waiting[record.key] = record.value
                if record.key in (HEAD_KEY, CLAIM_KEY) or len(waiting) > _MOST_WAITING:
                    whole |= waiting
                    waiting.clear()
            self.view.apply(self._shards[partition], whole)
