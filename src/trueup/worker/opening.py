"""Begin a new prefix under the newest rules and the operator's first controls, whatever already lies in its topics."""

import asyncio
from collections.abc import Awaitable, Callable

from trueup.errors import TrueupError
from trueup.messages import Enforce, Policy
from trueup.messages.versions import NEWEST_RULES
from trueup.worker.context import Context
from trueup.worker.group_offsets import GroupOffsets
from trueup.worker.processor import Processed, Processor
from trueup.worker.switch import Switch

_POLL_SECONDS = 0.05


class Opening:
    """It takes the steps of the switch, but before the first record, and ends with a gate in place of an `upgrade`."""

    def __init__(self, context: Context, offsets: GroupOffsets, switch: Switch) -> None:
        self.controls = context.options.opening
        self.is_announced = False
        self._offsets = offsets
        self._switch = switch
        self._announcing = asyncio.Lock()

    async def begin(
        self,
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
        if not (signature := processor.head.signature):
            # No shard reads on until all are signed. So if one has, this prefix began under version 1.
            if await self._offsets.any_has_read():
                return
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
