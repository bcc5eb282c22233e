"""One reading of a running system, for `trueup check` and `trueup replay`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from trueup.bridges.sdk import Bridge, Fields, SchedulerView, Translation, to_millis
from trueup.messages import Event, printable

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster


class Listing:
    def __init__(self, system: str, translation: Translation, complain: Callable[[str], None]) -> None:
        self.system, self.translation, self._complain = system, translation, complain
        self.rejected = 0

    def listed(self, record: Fields) -> None:
        for part in self.translation.read(record):
            if isinstance(part, str):
                self.unreadable(part)
            else:
                part.apply()
        if isinstance(self.translation, SchedulerView):
            self.translation.drop_events()

    changed = listed

    def unreadable(self, cause: str) -> None:
        self.rejected += 1
        self.translation.missed_a_record()
        self._complain(printable(f"{self.system}: {cause}"))

    def end_listing(self) -> None:
        pass

    def events(self, now: int) -> list[tuple[Event, int | None]]:
        """Each with its own time, if it has one."""
        undated = None if self.translation.undated_is_old else now
        return [
            (event, min(to_millis(event.time), now) if event.time else undated)
            for event in self.translation.take_events()
        ]


async def list_once(
    bridge: Bridge,
    kafka: "KafkaCluster | None",
    patience: float,
    complain: Callable[[str], None],
    now: int = 0,
) -> Listing:
    """With `now`, the timers that the records set count from then."""
    system = bridge.system(kafka)
    async with system.connect(0, patience) as translation:
        translation.advance(now)
        await system.list_all(listing := Listing(system.name, translation, complain))
    return listing
