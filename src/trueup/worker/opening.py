"""Begin a new prefix under the newest rules and the operator's first controls, whatever already lies in its topics."""

import asyncio
from collections.abc import Awaitable, Callable

from aiokafka import TopicPartition

from trueup.errors import TrueupError
from trueup.log.reading import read_record
from trueup.log.shards import Shard
from trueup.messages import Enforce, Policy, Start
from trueup.messages.internal import Gate
from trueup.messages.versions import NEWEST, NEWEST_RULES
from trueup.worker.context import Context
from trueup.worker.group_offsets import GroupOffsets
from trueup.worker.processor import Processed, Processor
from trueup.worker.switch import Switch

_POLL_SECONDS = 0.05
_WAIT_MS = 100


class Opening:
    """It takes the steps of the switch, but before the first record, and ends with a gate in place of an `upgrade`."""

    def __init__(self, context: Context, offsets: GroupOffsets, switch: Switch) -> None:
        self.controls = context.options.opening
        self.is_announced = False
        self._context = context
        self._offsets = offsets
        self._switch = switch
        self._announcing = asyncio.Lock()

    async def begin(
        self,
        shard: Shard,
        processor: Processor,
        commit: Callable[[Processed], Awaitable[None]],
        announce: Callable[[Policy | Enforce], Awaitable[object]],
    ) -> None:
        """Does nothing for a shard that has read a record."""

        async def commit_without_records() -> None:
            batch = processor.take_batch()
            await commit(batch)
            processor.on_commit(batch.head)

        if not processor.is_new:
            return
        signature = processor.head.signature
        # No shard of a new prefix reads until all are signed. So if one has read, this prefix is not new.
        if processor.head.position or (not signature and await self._offsets.any_has_read()):
            if signature := signature or await self._switch.signature():
                await self._begin_again(shard, processor, signature)
                if not processor.is_new:
                    await commit_without_records()
            return
        if not signature:
            if not (signature := await self._switch.signature()):
                self._refuse_controls()
                return
            # First, so that no crash can leave a prefix that is no longer new and was never told.
            await self._announce(announce)
            processor.on_commit(processor.head._replace(signature=signature))
            await commit_without_records()
        while not await self._switch.all_are_signed(signature):
            await asyncio.sleep(_POLL_SECONDS)
        await self._announce(announce)
        processor.begin_with(NEWEST_RULES, self.controls)
        await commit_without_records()

    async def _begin_again(self, shard: Shard, processor: Processor, signature: str) -> None:
        """A shard that has lost its state must not fall back to version 1, which would drop the levels."""
        if processor.head.position:
            # The start of its input is gone too, and the operator has accepted that.
            processor.on_commit(processor.head._replace(signature=signature))
            processor.begin_with(NEWEST_RULES, ())
        elif gate := await self._first_gate(shard, signature):
            processor.on_commit(processor.head._replace(signature=signature))
            processor.begin_as_before(gate)

    async def _first_gate(self, shard: Shard, signature: str) -> Gate | None:
        """The gate with which the shard once began, if it did. That comes before any owner's `start`."""
        source = TopicPartition(self._context.source(shard.stage), shard.partition)
        async with self._context.connection.consumer() as consumer:
            if (await consumer.beginning_offsets([source]))[source] > 0:
                return None
            end = (await consumer.end_offsets([source]))[source]
            consumer.assign([source])
            consumer.seek(source, 0)
            while await consumer.position(source) < end:
                for record in (await consumer.getmany(timeout_ms=_WAIT_MS)).get(source, ()):
                    event = read_record(record.value, record.headers, signature, NEWEST)[0]
                    if isinstance(event, Gate) and event.rules:
                        return event
                    if isinstance(event, Start) and event.partitions:
                        return None
        return None

    async def _announce(self, announce: Callable[[Policy | Enforce], Awaitable[object]]) -> None:
        """As ordinary events too: they outrank what was sent before, and reach the shards of other workers."""
        async with self._announcing:
            if not self.is_announced:
                for control in self.controls:
                    await announce(control)
                self.is_announced = True

    def _refuse_controls(self) -> None:
        if self.controls:
            raise TrueupError(
                "--shadow and --policy need version 2 of the rules, but a worker of this group has only version 1: "
                "upgrade it, or run it without --rules"
            )
