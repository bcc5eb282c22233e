"""The latest commands, each once, at its latest try."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from aiokafka import ConsumerRecord

from trueup.audit.scope import exact_stamp
from trueup.client.receiver import read_command
from trueup.dashboard.asking import words_of
from trueup.messages.times import to_millis

KEPT = 2000

_SHOWN = {"id", "action", "reason", "job", "task", "attempt", "node", "slot", "force", "try_", "why"}


class ListedCommand(NamedTuple):
    time: int
    words: str
    """What a search looks in."""
    fields: dict[str, Any]


class RecentCommands:
    def __init__(self) -> None:
        # Apart, since routine probes would soon push out the commands that matter.
        self._probes: dict[str, ListedCommand] = {}
        self._others: dict[str, ListedCommand] = {}

    def add(self, records: Iterable[ConsumerRecord]) -> None:
        for command in filter(None, (read_command(record.value) for record in records)):
            kept, time = self._probes if command.action == "probe" else self._others, to_millis(command.time)
            fields = command.model_dump(include=_SHOWN, exclude_none=True) | {"time": exact_stamp(time)}
            if earlier := kept.get(command.id):
                fields["first"] = earlier.fields["first"]
            else:
                fields["first"] = time if command.try_ == 1 else None
            words = words_of(
                command.job, command.task, command.node, command.id, command.action, command.reason
            )
            kept[command.id] = ListedCommand(time, words, fields)
        for kept in (self._probes, self._others):
            if len(kept) > 2 * KEPT:
                for old in sorted(kept, key=lambda each: kept[each].time)[:-KEPT]:
                    del kept[old]

    def listed(self, *, probes: bool) -> list[ListedCommand]:
        """The newest first."""
        listed = [*self._others.values(), *(self._probes.values() if probes else ())]
        return sorted(listed, key=lambda each: each.time)[::-1]
