"""What `enforce`, `policy` and `resume` share: showing which commands a change would let out."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trueup.cli.operating import note, say, say_rows, with_link
from trueup.cli.options import Settings
from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.core.inspect import Released
    from trueup.messages.controls import Control
    from trueup.operate.link import Link

_MOST_LISTED = 50


def look_ahead(settings: Settings, change: Sequence["Control"], *, needed: bool) -> list["Released"] | None:
    """None if the state cannot be read and the change may go ahead without."""
    from aiokafka.errors import KafkaError

    from trueup.cli.output import progress_bar
    from trueup.operate.controls import fetch_controls
    from trueup.operate.previews import preview_change

    async def look(link: "Link") -> list["Released"] | None:
        try:
            with progress_bar("the preview", len(link.shards)) as bar:
                return await preview_change(link, (await fetch_controls(link)).pending, change, bar.update)
        except (KafkaError, TimeoutError, TrueupError) as error:
            if needed:
                raise
            note(f"Warning: which commands this lets out cannot be shown: {str(error) or 'no answer'}")
            return None

    return with_link(settings, look)


def as_fields(released: list["Released"] | None) -> list[dict[str, Any]] | None:
    return None if released is None else [each._asdict() for each in released]


def say_preview(released: list["Released"] | None) -> None:
    if not released:
        if released is not None:
            note("As things stand, this lets out no command.")
        return
    say(f"This lets out {len(released):,} command{'s' * (len(released) > 1)}:", "warning")
    listed = sorted(released, key=lambda each: (each.action != "kill", each.job or "", each.task or ""))
    say_rows([subject_columns(each) | {"when": each.when} for each in listed[:_MOST_LISTED]])
    if len(released) > _MOST_LISTED:
        say(f"and {len(released) - _MOST_LISTED:,} more; --json lists them all. In sum:")
        counts = Counter((each.action, each.reason) for each in released)
        say_rows([{"action": a, "reason": r, "commands": count} for (a, r), count in counts.most_common()])


def subject_columns(command: Any) -> dict[str, Any]:
    """For anything with a command's `action`, `reason` and names."""
    task = command.task and command.task + (f" (attempt {command.attempt})" if command.attempt else "")
    slot = None if command.slot is None else f"slot {command.slot}"
    names = {"job": command.job, "task": task or slot, "node": command.node}
    return {"action": command.action, "reason": command.reason} | names
