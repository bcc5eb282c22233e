"""What every translation is: a pure fold from a system's records to events. Times are Unix milliseconds."""

import heapq
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

from pydantic import ValidationError

from trueup.bridges.sdk.records import Fields
from trueup.bridges.sdk.reports import Advice, Summary
from trueup.messages import Command, Event, Scope, Sync
from trueup.messages.codec import describe


class Update(NamedTuple):
    """A record that has been understood, and not yet applied."""

    apply: Callable[[], object] = lambda: None
    time: int | None = None
    """The latest moment that the record tells of."""
    position: int = 0
    """Puts the records of several files in order."""
    listed: bool = False
    """It is part of a listing, so it may have been true long before it was seen."""


class Translation(ABC):
    undated_is_old = False
    """Whether `check` takes an event with no time to have been so for long, rather than to have just happened."""

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.now = 0
        self.complete = False
        """Whether every record of the scheduler's has been seen, so that a sync would be true."""
        self._events: list[Event] = []
        self._timers: list[tuple[int, int, Callable[[], object]]] = []
        self._serials = itertools.count()

    # What a bridge defines.

    @abstractmethod
    def parse(self, part: Fields) -> Update:
        """Changes nothing. Raises ValueError with the cause."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def split(self, record: Fields) -> Iterable[Any]:
        """The parts of a record that can be read, or be unreadable, one by one."""
        return [record]

    def missed_a_record(self) -> bool:
        """Note that a record was unreadable. Returns whether that has just stopped the syncs."""
        return False

    def advise(self, command: Command) -> Advice | None:
        """For `trueup check`. With None, it prints the rules' own reason."""
        return None

    def answer_probe(self, probe: Command) -> bool:
        """Emit the answer. With False, the probe goes to the system like any other command."""
        return False

    def opening_events(self, earlier: Self | None, earlier_nodes: Iterable[str]) -> list[Event]:
        """What a live bridge sends once it has listed. `earlier` is the translation from before a gap."""
        return self.take_events()

    @property
    def nodes(self) -> list[str]:
        """A live bridge keeps these names over a restart, and gives them back as `earlier_nodes`."""
        return []

    def scope(self) -> Scope | None:
        """The work of which these records are whole, for the rules on what witnesses see."""
        return None

    # What a bridge calls.

    def emit(self, *events: Event) -> None:
        self._events += events

    def call_at(self, time: int, action: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (time, next(self._serials), action))

    # What trueup calls.

    def read(self, record: Fields) -> Iterator[Update | str]:
        """Each part's update, or why it is unreadable."""
        try:
            parts = list(self.split(record))
        except ValueError as error:
            yield cause_of(error)
            return
        for part in parts:
            try:
                yield self.parse(part) if isinstance(part, dict) else "an item is not a JSON object"
            except ValueError as error:
                yield cause_of(error)

    def advance(self, now: int) -> None:
        self.now = max(self.now, now)
        while self._timers and self._timers[0][0] <= self.now:
            heapq.heappop(self._timers)[2]()

    def sync(self) -> Sync:
        return Sync(epoch=self.epoch, scope=self.scope())

    def take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events


def cause_of(error: ValueError) -> str:
    return describe(error) if isinstance(error, ValidationError) else str(error)
