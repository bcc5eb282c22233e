"""Both stages in memory, joined as Kafka would join them with no delay."""

from collections import deque
from collections.abc import Callable

from trueup.core.engine.cluster_stage import ClusterStage
from trueup.core.engine.job_stage import JobStage
from trueup.core.engine.records import Forward, Layout, Record
from trueup.core.engine.stage import Stage
from trueup.core.state.store import MemoryStore, Writes
from trueup.core.state.table import Table
from trueup.messages.events import InputTopic
from trueup.messages.internal import AnyEvent, Origin
from trueup.messages.outputs import Command, Finding
from trueup.messages.versions import NEWEST_RULES

Output = Command | Finding

_EVENTS_BETWEEN_FLUSHES = 5000
# Ordered reads scan the pending writes, so one event's work would otherwise cost the square of its size.
_WORK_BETWEEN_FLUSHES = 5000


def open_stage(
    table: Table, layout: Layout, topic: InputTopic, partition: int, rules: int | None = None
) -> Stage:
    """With `rules`, it follows that version whatever its state and its records say."""
    stage = JobStage(table, layout, partition) if topic == "events" else ClusterStage(table, layout)
    if rules is not None:
        stage.use_rules(rules, pinned=True)
    return stage


class MemoryShard:
    """One stage with its store, and the offset that its next record gets."""

    def __init__(self, build: Callable[[Table], Stage], stored: Writes | None = None) -> None:
        self.store = MemoryStore()
        self.store.write(stored or {})
        self.table = Table(self.store)
        self.stage = build(self.table)
        self.offset = 0
        self.time = 0

    def process(self, record: Record) -> None:
        while not self.stage.step(record, _WORK_BETWEEN_FLUSHES):
            self.flush()

    def advance(self, time: int) -> None:
        while not self.stage.advance(self.offset, time, _WORK_BETWEEN_FLUSHES):
            self.flush()

    def flush(self) -> None:
        self.store.write(*self.table.flush())


class Pipeline:
    def __init__(
        self,
        partitions: int = 1,
        partition_of: Callable[[str], int] = lambda _: 0,
        shard: type[MemoryShard] = MemoryShard,
        rules: int = NEWEST_RULES,
    ) -> None:
        self._layout = layout = Layout(partitions, partition_of)

        def open_shard(topic: InputTopic, partition: int) -> MemoryShard:
            opened = shard(lambda table: open_stage(table, layout, topic, partition))
            opened.stage.use_rules(rules)
            return opened

        self.cluster = open_shard("cluster", 0)
        self.journal = [open_shard("events", partition) for partition in range(partitions)]
        self._forwards: deque[Forward] = deque()
        self._outputs: list[Output] = []
        self._fed = 0

    def feed(self, event: AnyEvent, time: int) -> list[Output]:
        """Process an event that the log received at `time`, in Unix milliseconds. Returns what follows from it."""
        shards = [self.cluster, *self.journal]
        for shard in shards:
            shard.time = time
            shard.advance(time)
            self._collect(shard)
            self._deliver()
        self._outputs.sort(key=lambda output: output.time)
        if event.type != "start":
            shards = [
                self.cluster
                if event.topic == "cluster"
                else self.journal[self._layout.partition_of(event.key)]
            ]
        for shard in shards:
            self._append(shard, event, time, None)
        self._deliver()

        self._fed += 1
        if self._fed % _EVENTS_BETWEEN_FLUSHES == 0:
            for shard in (self.cluster, *self.journal):
                shard.flush()
        outputs, self._outputs = self._outputs, []
        return outputs

    def _append(self, shard: MemoryShard, event: AnyEvent, time: int, origin: Origin | None) -> None:
        shard.process(Record(shard.offset, time, event, origin))
        shard.offset += 1
        self._collect(shard)

    def _collect(self, shard: MemoryShard) -> None:
        effects = shard.stage.take_effects()
        self._outputs += effects.findings
        self._outputs += effects.commands
        self._forwards += effects.forwards

    def _deliver(self) -> None:
        while self._forwards:
            forward = self._forwards.popleft()
            shard = self.cluster if forward.topic == "cluster" else self.journal[forward.partition]
            self._append(shard, forward.event, max(forward.origin.time, shard.time), forward.origin)
