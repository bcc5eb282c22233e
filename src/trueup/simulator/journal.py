"""Kafka's input topics."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from trueup.core import Forward, Layout
from trueup.kafka.partitioning import job_partitioner
from trueup.messages import Pause, Policy
from trueup.messages.events import InputTopic
from trueup.messages.internal import AnyEvent, Origin
from trueup.simulator.clock import Clock

Witness = Callable[[AnyEvent, InputTopic | None], None]
"""Is told of each event that a sender adds and, if it went to a wrong partition, of that one's topic."""


class Garbled(NamedTuple):
    """A record that its sender got wrong."""

    topic: InputTopic
    key: str
    value: bytes


class Journal:
    def __init__(self, clock: Clock, random: Random, partitions: int, witness: Witness):
        self.clock, self.random = clock, random
        self.clock_error = 0
        """How far the broker's clock is ahead of the true time."""
        self.controls: list[tuple[int, Pause | Policy]] = []
        """Each with its offset in the cluster topic."""
        self.layout = Layout(partitions, job_partitioner(partitions))
        self.cluster = Partition(self, "cluster", 0)
        self.events = [Partition(self, "events", number) for number in range(partitions)]
        self.partitions = [self.cluster, *self.events]
        self._witness = witness

    def send(self, event: AnyEvent | Garbled, partition: "Partition | None" = None) -> None:
        """To the partition that it belongs in, unless another is named."""
        home = self.cluster if event.topic == "cluster" else self.events[self.layout.partition_of(event.key)]
        partition = partition or home
        if type(event) is Pause or type(event) is Policy:
            self.controls.append((len(partition.records), event))
        partition.append(event)
        if not isinstance(event, Garbled):
            self._witness(event, None if partition is home else partition.topic)

    def pass_on(self, forwards: list[Forward]) -> None:
        for forward in forwards:
            partition = self.cluster if forward.topic == "cluster" else self.events[forward.partition]
            partition.append(forward.event, forward.origin)


class Entry(NamedTuple):
    """A record, and the true time at which it came."""

    appended: int
    time: int
    event: AnyEvent | Garbled
    origin: Origin | None


class Partition:
    def __init__(self, journal: Journal, topic: InputTopic, number: int) -> None:
        self.topic, self.number = topic, number
        self.records: list[Entry] = []
        self.on_append: Callable[[], None] = lambda: None
        self._journal = journal

    def append(self, event: AnyEvent | Garbled, origin: Origin | None = None) -> None:
        now = self._journal.clock.now
        self.records.append(Entry(now, now + self._journal.clock_error, event, origin))
        self.on_append()
