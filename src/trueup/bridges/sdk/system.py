"""What `trueup check` and a live bridge need of a running system."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from trueup.bridges.sdk.records import Fields
from trueup.bridges.sdk.translation import Translation
from trueup.client import Refused, Unreachable
from trueup.messages import Command


class Gap(Unreachable):
    """The system did not answer, or broke off. Changes may have been missed."""


class ListAgain(Gap):
    """Nothing has failed, but the bridge must list the system afresh."""


class ClusterIdentity(NamedTuple):
    """Tells one cluster from another. Neither field may hold a secret, since both go to Kafka."""

    address: str
    ids: frozenset[str] = frozenset()
    """Any that the system gives. If both sides have some, one in common makes it the same cluster."""

    def same_as(self, other: "ClusterIdentity") -> bool:
        return bool(self.ids & other.ids) if self.ids and other.ids else self.address == other.address


class Plan(NamedTuple):
    """The call that would carry a command out. With no `call`, there is nothing left to do."""

    words: str
    call: Callable[[], Awaitable[object]] | None = None


class Sink(Protocol):
    def listed(self, record: Fields) -> None:
        """It is applied at once."""

    def end_listing(self) -> None: ...

    def unreadable(self, cause: str) -> None:
        """A record could not even be decoded."""

    def changed(self, record: Fields) -> None:
        """It is applied after the listing, even if it comes before."""


class System(ABC):
    """As it stands, it is polled. For a system with a stream of changes, override `follow` and `catch_up`."""

    name: str
    poll_seconds = 10.0
    _next_poll = 0.0

    @abstractmethod
    def connect(self, epoch: int, patience: float) -> AbstractAsyncContextManager[Translation]:
        """Open a connection for the other methods, and give the translation of what will come over it."""

    @abstractmethod
    async def identity(self) -> ClusterIdentity: ...

    @abstractmethod
    async def list_all(self, sink: Sink) -> None:
        """Give every record to `sink.listed`, or raise `Gap`."""

    async def follow(self, sink: Sink) -> None:
        """List everything, end the listing, and then pass on each change. It ends only by raising `Gap`."""
        await self.list_all(sink)
        sink.end_listing()
        await asyncio.Future()

    async def catch_up(self, sink: Sink) -> bool:
        """Whether the system has just answered, and the sink has all that it is known to have sent.

        It is called every two seconds, and a sync follows only True.
        """
        clock = asyncio.get_running_loop().time
        if clock() < self._next_poll:
            return False
        await self.list_all(sink)
        self._next_poll = clock() + self.poll_seconds
        return True

    def takes(self, command: Command) -> bool:
        """With False, the command is left unanswered, for another receiver."""
        return True

    async def plan(self, command: Command) -> Plan:
        """Check a command against the system's present records, changing nothing. Raises `Refused`."""
        raise Refused(f"the bridge makes no calls to {self.name}")
