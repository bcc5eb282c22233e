"""How messages travel: late, twice, out of order, to the wrong partition, or not at all."""

from collections.abc import Callable
from datetime import datetime
from random import Random
from typing import Any

from trueup.messages import Command, Event
from trueup.messages.times import from_millis, to_millis
from trueup.simulator.clock import Clock
from trueup.simulator.config import MAX_DELAY
from trueup.simulator.journal import Garbled, Journal

_USUAL_DELAY = 60

Landed = Callable[[], object]
Message = Event | Garbled


class Network:
    """Faults can overlap, so each kind is counted."""

    def __init__(self, clock: Clock, random: Random) -> None:
        self.clock, self.random = clock, random
        self.slow = 0
        self.repeating = 0
        self.losing_commands = 0

    def carry(self, arrive: Callable[..., object], *arguments: Any) -> None:
        """Each message takes its own time, so any may overtake another."""
        longest = MAX_DELAY if self.slow and self.random.random() < 0.5 else _USUAL_DELAY
        self.clock.after(1 + int(self.random.random() * (longest - 1)), arrive, *arguments)

    def carry_again(self, arrive: Callable[..., object], *arguments: Any) -> None:
        if self.repeating and self.random.random() < 0.4:
            self.clock.after(self.random.randrange(MAX_DELAY), arrive, *arguments)

    def carry_command(self, receive: Callable[[Command], None], command: Command) -> None:
        if not (self.losing_commands and self.random.random() < 0.7):
            self.carry(receive, command)
            self.carry_again(receive, command)


class Link:
    """One sender's producer, and its wall clock."""

    def __init__(self, network: Network, journal: Journal, stray_share: float) -> None:
        self.skew = 0
        self._network, self._journal, self._stray_share = network, journal, stray_share
        self._connected = True
        self._buffer: list[tuple[Message, Landed | None]] = []
        self._in_flight = 0
        self._claim: Callable[[], Event] | None = None

    def wall_time(self) -> datetime:
        return from_millis(self._network.clock.now + self.skew)

    def has_expired(self, command: Command) -> bool:
        return to_millis(command.expires) < self._network.clock.now + self.skew

    def send(self, event: Message, landed: Landed | None = None) -> None:
        """It waits in the buffer while the link is down."""
        if self._connected:
            self._in_flight += 1
            self._network.carry(self._acknowledge, event, landed)
            self._network.carry_again(self._append, event)
        else:
            self._buffer.append((event, landed))

    def send_or_drop(self, event: Event, landed: Landed | None = None) -> None:
        if self._connected:
            self._network.carry(self._append, event, landed)

    def send_once_acknowledged(self, claim: Callable[[], Event]) -> None:
        """For a sync or an inventory, which is made only when all before it is in the log."""
        self._claim = claim
        self._send_claim()

    def set_connected(self, connected: bool) -> None:
        self._connected = connected
        buffered, self._buffer = self._buffer, []
        for event, landed in buffered:
            self.send(event, landed)
        self._send_claim()

    def lose_buffer(self) -> None:
        self._buffer, self._claim = [], None

    def _send_claim(self) -> None:
        if self._claim is not None and self._connected and not self._in_flight:
            claim, self._claim = self._claim, None
            self.send(claim())

    def _acknowledge(self, event: Message, landed: Landed | None) -> None:
        self._in_flight -= 1
        self._append(event, landed)
        self._send_claim()

    def _append(self, event: Message, landed: Landed | None = None) -> None:
        journal, random = self._journal, self._network.random
        strays = event.topic == "events" and random.random() < self._stray_share
        journal.send(event, random.choice(journal.partitions) if strays else None)
        if landed is not None:
            landed()
