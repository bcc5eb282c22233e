"""Kafka's input topics, and the worker that folds them through the real rules."""

from collections.abc import Callable
from random import Random

from trueup.core import (
    RULES_VERSION,
    ClusterStage,
    Forward,
    JobStage,
    Layout,
    MemoryStore,
    Record,
    Stage,
    Table,
)
from trueup.kafka.partitioning import job_partitioner
from trueup.messages import Command, Finding, Start, Tick
from trueup.messages.internal import AnyEvent, Origin
from trueup.simulator.clock import Clock
from trueup.simulator.config import PULSE

_LONGEST_BATCH_WAIT = 40


class Journal:
    def __init__(
        self, clock: Clock, random: Random, partitions: int, publish: Callable[[Command | Finding], None]
    ):
        self.clock, self.random, self.publish = clock, random, publish
        self.layout = Layout(partitions, job_partitioner(partitions))
        self.cluster = Partition(self, None)
        self.events = [Partition(self, number) for number in range(partitions)]
        self.partitions = [self.cluster, *self.events]
        clock.every(PULSE, PULSE, self._tick)

    def home_of(self, event: AnyEvent) -> "Partition":
        return self.cluster if event.topic == "cluster" else self.events[self.layout.partition_of(event.key)]

    def pass_on(self, forwards: list[Forward]) -> None:
        for forward in forwards:
            partition = self.cluster if forward.topic == "cluster" else self.events[forward.partition]
            partition.append(forward.event, forward.origin)

    def _tick(self) -> None:
        if not self.cluster.stalls:
            self.cluster.append(Tick())


class Partition:
    """One partition's records, and the stage that reads them. The cluster topic's has no number."""

    def __init__(self, journal: Journal, number: int | None) -> None:
        self.number = number
        self.records: list[Record] = []
        self.outputs: list[Command | Finding] = []
        self.position = 0
        self.stalls = 0
        self._journal = journal
        self._store = MemoryStore()
        self._awake = False
        self._take_over()

    def append(self, event: AnyEvent, origin: Origin | None = None) -> None:
        self.records.append(Record(len(self.records), self._journal.clock.now, event, origin))
        self._wake()

    def stall(self) -> None:
        self.stalls += 1

    def resume(self) -> None:
        self.stalls -= 1
        self._wake()

    def fail_over(self) -> None:
        """The owner dies with some of a batch's forwards sent and nothing committed. Another starts from the store."""
        self._store.write(*self._table.flush())
        for record in self.records[self.position :]:
            self._stage.step(record)
        forwards = self._stage.take_effects().forwards
        self._journal.pass_on(forwards[: self._journal.random.randint(0, len(forwards))])
        self._take_over()

    def _take_over(self) -> None:
        layout = self._journal.layout
        self._table = table = Table(self._store)
        self._stage: Stage = (
            ClusterStage(table, layout) if self.number is None else JobStage(table, layout, self.number)
        )
        self.append(Start(rules=RULES_VERSION, partitions=layout.partitions))

    def _wake(self) -> None:
        if not self._awake:
            self._awake = True
            self._journal.clock.after(int(self._journal.random.random() * _LONGEST_BATCH_WAIT), self._fold)

    def _fold(self) -> None:
        self._awake = False
        if self.stalls:
            return
        for record in self.records[self.position :]:
            self.position += 1
            self._stage.step(record)
        effects = self._stage.take_effects()
        self._journal.pass_on(effects.forwards)
        outputs: list[Command | Finding] = [*effects.findings, *effects.commands]
        self.outputs += outputs
        for output in outputs:
            self._journal.publish(output)
