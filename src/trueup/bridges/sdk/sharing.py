"""For a system whose records must not be lost or sent twice, and of whose bridge several copies may run."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Protocol

from trueup.bridges.sdk.system import System
from trueup.kafka.letters import DeadLetter
from trueup.messages import Event


class Journal(Protocol):
    """Each call returns once Kafka has acknowledged everything, so an offset may be committed after it."""

    async def publish(self, events: Sequence[Event]) -> None: ...

    async def dead_letters(self, letters: Sequence[DeadLetter]) -> None: ...


class SharedSystem(System):
    """Every copy runs `share`. One, the leader, also does all that a lone bridge does: lists, syncs and acts."""

    journal: Journal | None = None
    """A live bridge sets it before it calls anything but `identity`."""

    @abstractmethod
    async def share(self, patience: float) -> None:
        """Do this copy's part of the work, for ever. After a `Gap` it is called again."""
