"""Which commands a change of the controls would let out, if it were made now."""

from collections.abc import Callable, Sequence

from trueup.core.inspect import Released, preview
from trueup.messages.controls import Control
from trueup.operate.controls import read_rows
from trueup.operate.link import Link


async def preview_change(
    link: Link, pending: Sequence[Control], change: Sequence[Control], on_shard: Callable[[], object]
) -> list[Released]:
    """One shard is in memory at a time."""
    released: list[Released] = []
    for shard in link.shards:
        _, rows = await read_rows(link, shard, lambda _: True)
        released += preview(rows, link.layout, *shard, pending, change)
        on_shard()
    return released
