"""What an owner does once it has its shard: fetch, process, commit, and write its own records in between."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer

from trueup.core.inspect import ControlsView
from trueup.log.shards import CLUSTER, Shard
from trueup.messages import Tick
from trueup.messages.internal import AnyEvent, Upgrade
from trueup.messages.versions import NEWEST_RULES
from trueup.worker.asking import Asker
from trueup.worker.context import Context
from trueup.worker.gatekeeper import Gatekeeper, Withheld
from trueup.worker.group_offsets import GroupOffsets
from trueup.worker.journal import Journal
from trueup.worker.lookout import Lookout
from trueup.worker.opening import Opening
from trueup.worker.processor import Processed, Processor
from trueup.worker.relay import POLL_SECONDS, Relay
from trueup.worker.switch import Switch

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
# Kafka refuses a new transaction while it finishes the last, so starting sooner gains nothing.
_COMMIT_GAP_SECONDS = 0.01
# A commit costs as much as a hundred events. So while records keep coming and call for nothing, it is put off.
_LINGER_SECONDS = 1.0
_LULL_SECONDS = 0.1
# A job stage that has long read nothing but ticks puts it off this much longer.
_IDLE_AFTER_SECONDS = 10.0
_IDLE_LINGER_SECONDS = 3.0
_SWITCH_SECONDS = 0.1

OnReady = Callable[[Callable[[], ControlsView]], None]
"""It is given a way to ask for the latest controls in the log."""


class Services(NamedTuple):
    """What all of one worker's owners share."""

    lookout: Lookout
    offsets: GroupOffsets
    switch: Switch
    asker: Asker[AIOKafkaConsumer]
    opening: Opening


class Loop:
    def __init__(
        self,
        context: Context,
        shard: Shard,
        journal: Journal,
        processor: Processor,
        services: Services,
        append: Callable[[AnyEvent, str | None], Awaitable[int]],
        commit: Callable[[Processed, Callable[[], Awaitable[None]] | None], Awaitable[None]],
        relay: Relay | None,
    ) -> None:
        self._shard = shard
        self._journal = journal
        self._processor = processor
        self._lookout, self._offsets, self._switch, *_ = services
        self._append = append
        self._commit = commit
        self._relay = relay
        self._meter = context.meters.shards[shard]
        self._at_end = self._upgrade_is_written = False
        self._read_to = self._committed_to = 0
        self._fetched_at = self._next_tick = self._next_switch = self._commit_by = self._busy_at = (
            time.monotonic()
        )

    async def run(self, start: int, busy: asyncio.Lock, on_ready: OnReady) -> None:
        """`start` is the offset of this owner's `start` record."""
        processor, switch, shard = self._processor, self._switch, self._shard
        self._own_offset, is_ready = start, False
        await self._fetch(math.inf)
        while True:
            if not processor.head.signature and (signature := await switch.signature()):
                # The next commit signs it, together with the first gates that it may need.
                processor.on_commit(processor.head._replace(signature=signature))
                self._committed_to = -1
            controls_from = processor.controls_seen + 1 if processor.head.signature else None
            with self._lookout.subscribe(shard, controls_from) as found:
                keeper = self._keeper = Gatekeeper(
                    shard, processor, self._lookout, found, self._offsets, self._meter
                )
                await self._lookout.look_since(shard, time.monotonic())
                while processor.head.signature or switch.group_rules == 1:
                    if not is_ready:
                        is_ready = True
                        on_ready(lambda: self._keeper.with_new_controls(processor.controls))
                    await self._turn(keeper, busy)

    @property
    def _is_switching(self) -> bool:
        return self._switch.group_rules > self._processor.rules

    async def _turn(self, keeper: Gatekeeper, busy: asyncio.Lock) -> None:
        wait = min(await self._upgrade_if_due(), await self._tick_if_due(), await self._relay_if_due(busy))
        if not self._has_work:
            await self._fetch(wait)
        if self._has_work:
            await self._commit_batch(keeper, busy)
            self._commit_by = (
                self._next_tick if self._shard == CLUSTER else time.monotonic() + _LINGER_SECONDS
            )
            if not self._processor.waiting:
                await asyncio.sleep(_COMMIT_GAP_SECONDS)

    @property
    def _has_work(self) -> bool:
        """Markers count, since other shards wait for the cluster stage's group offset to reach an end."""
        return bool(self._processor.waiting) or self._read_to > self._committed_to

    async def _commit_batch(self, keeper: Gatekeeper, busy: asyncio.Lock) -> None:
        processor, is_retry = self._processor, False
        while True:
            if is_retry or keeper.must_close:
                await keeper.close_gates()
            try:
                async with busy:
                    # A retry is short, so that a stream of policies cannot undo every batch.
                    is_enough = (lambda _: True) if is_retry else keeper.may_withhold
                    batch = await processor.process(self._linger, is_enough)
                    batch.read_to = processor.waiting[0].offset if processor.waiting else self._read_to
                    await keeper.check(batch, self._fetched_at)
                    await self._commit(batch, partial(self._check_again, keeper, batch))
                break
            except Withheld:
                processor.rewind(batch)
                is_retry = True
        self._committed_to = batch.read_to
        if not processor.has_only_ticks:
            self._busy_at = time.monotonic()
        processor.on_commit(batch.head)
        keeper.on_commit(batch.last_gate)

    async def _check_again(self, keeper: Gatekeeper, batch: Processed) -> None:
        await self._journal.check(self._processor.head)
        await keeper.check_again(batch)

    async def _upgrade_if_due(self) -> float:
        """Returns how soon to come back."""
        signature = self._processor.head.signature
        if signature and self._processor.rules == NEWEST_RULES:
            return math.inf
        if (
            signature
            and self._is_switching
            and not self._upgrade_is_written
            and time.monotonic() >= self._next_switch
        ):
            if await self._switch.all_are_signed(signature):
                log.info("%s: switching to version %d of the rules", self._shard, NEWEST_RULES)
                await self._append(Upgrade(rules=NEWEST_RULES), signature)
                self._upgrade_is_written = True
            self._next_switch = time.monotonic() + _SWITCH_SECONDS
        return _SWITCH_SECONDS if self._is_switching else TICK_SECONDS

    async def _tick_if_due(self) -> float:
        """Only once all else is read, and the last start or tick too. Returns how soon to come back."""
        processor = self._processor
        caught_up = self._at_end and not processor.waiting and processor.head.position > self._own_offset
        if self._shard != CLUSTER or not caught_up:
            return math.inf
        if (wait := self._next_tick - time.monotonic()) > 0:
            return wait
        self._next_tick = time.monotonic() + TICK_SECONDS
        self._own_offset = await self._append(Tick(), None)
        return math.inf

    async def _relay_if_due(self, busy: asyncio.Lock) -> float:
        """Only once the last batch is processed, so that no backlog moves on to this topic. Returns as above."""
        relay, head = self._relay, self._processor.head
        if relay is None or head.position <= self._own_offset:
            return math.inf
        async with busy:
            if (batch := await relay.next_batch(head)) is not None:
                batch.read_to = self._committed_to
                await self._commit(batch, None)
                self._own_offset = batch.last_gate or 0
        return POLL_SECONDS if relay.is_on else math.inf

    @property
    def _is_idle(self) -> bool:
        has_rested = time.monotonic() - self._busy_at > _IDLE_AFTER_SECONDS
        return has_rested and self._shard != CLUSTER and self._processor.has_only_ticks

    async def _linger(self) -> bool:
        if self._relay is not None and self._relay.has_records:
            return False
        left = self._commit_by - time.monotonic()
        if self._is_idle:
            return left + _IDLE_LINGER_SECONDS > 0 and await self._fetch(left + _IDLE_LINGER_SECONDS)
        return left > 0 and await self._fetch(min(left, _LULL_SECONDS))

    async def _fetch(self, timeout: float) -> bool:
        batch = await self._journal.take(None if timeout == math.inf else timeout)
        if batch:
            self._processor.waiting.extend(batch.records)
            self._meter.on_fetch(batch)
            self._fetched_at, self._read_to = time.monotonic(), batch.end
            self._at_end = batch.end >= batch.log_end
        return batch is not None
