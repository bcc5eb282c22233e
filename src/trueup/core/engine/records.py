"""What goes into a stage, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from trueup.messages.events import InputTopic
from trueup.messages.internal import AnyEvent, Origin
from trueup.messages.outputs import Command, Finding


class Layout(NamedTuple):
    """How jobs are spread over the journal's partitions."""

    partitions: int
    partition_of: Callable[[str], int]


class Record(NamedTuple):
    """One record of a partition. `time` is when the broker appended it, in Unix milliseconds."""

    offset: int
    time: int
    event: AnyEvent
    origin: Origin | None = None


class Forward(NamedTuple):
    topic: InputTopic
    partition: int
    event: AnyEvent
    origin: Origin
    key: str


@dataclass(slots=True)
class Effects:
    commands: list[Command] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    forwards: list[Forward] = field(default_factory=list)


class Health(NamedTuple):
    """What an operator should know of a shard besides its tasks."""

    rules: int
    stale: dict[str, int]
    """How many records of each type were dropped as stale."""
    set_aside: int
    """How many jobs the rules have failed on."""
    contested: str | None
    """Why it is not clear which epoch is the scheduler's."""
    catching_up: bool
    skew: int
    """How far log time is ahead of the broker's clock, in milliseconds."""
