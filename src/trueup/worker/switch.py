"""Take a shard from the first release's formats and rules to the newest, once its whole group can follow."""

from trueup.errors import TrueupError
from trueup.worker.context import Context
from trueup.worker.group_offsets import GroupOffsets


class Switch:
    """It has two steps, and each owner takes them for itself.

    1. It signs its head. From then on its changelog has a format at which a released worker exits.
    2. Once every shard's head is signed, so that no released worker can own any, it writes an `Upgrade`.
    """

    def __init__(self, context: Context, offsets: GroupOffsets) -> None:
        self.group_rules = 1
        """The newest version that every member of the group allows."""
        self._context = context
        self._offsets = offsets

    async def signature(self) -> str | None:
        """What to sign a head with that is not yet signed; None if the time has not come."""
        # Another shard's counts first: the topics may have moved since, or this changelog may have been lost.
        if signatures := await self._offsets.signatures() - {""}:
            refuse_if_held(self._context)
            return min(signatures)
        return await self._offsets.new_signature() if self.group_rules > 1 else None

    async def all_are_signed(self, signature: str) -> bool:
        return await self._offsets.signatures() == {signature}


def refuse_if_held(context: Context) -> None:
    """For a worker that has found the switch decided."""
    if context.options.rules == 1:
        raise TrueupError(
            f"--rules 1 comes too late: {context.group} has switched to version 2 of the rules, and cannot go "
            "back. Run without it"
        )
