"""A shard's owner: it puts one partition through the real rules, and closes gates as a worker does."""

from collections.abc import Callable

from trueup.core import Effects, MemoryStore, Record, Table, open_stage
from trueup.log.reading import read_record
from trueup.messages import Command, Finding, Pause, Policy, Start, Tick
from trueup.messages.internal import AnyEvent, Upgrade
from trueup.messages.versions import NEWEST_RULES
from trueup.simulator.config import BEHIND_AFTER, CLUSTER_BEHIND_AFTER, PULSE, SECOND
from trueup.simulator.journal import Garbled, Journal, Partition

_LONGEST_BATCH_WAIT = 40
_MOST_RECORDS = 30
_UNLIMITED = 2**62
# A stall begins in the midst of a record, if one with enough work comes this soon.
_STALLS_WITHIN = SECOND


class Owner:
    """`cluster` is the cluster topic's owner, unless this is it."""

    def __init__(
        self,
        journal: Journal,
        partition: Partition,
        cluster: "Owner | None",
        publish: Callable[[Command | Finding], None],
    ) -> None:
        self.partition = partition
        self.outputs: list[Command | Finding] = []
        self.position = 0
        self.is_mid_record = False
        self._journal, self._clock, self._cluster, self._publish = journal, journal.clock, cluster, publish
        self._store = MemoryStore()
        self._stalls = self._stalled_at = 0
        self._awake = False
        self._gate_offset = self._controls_passed = 0
        partition.on_append = self._wake
        self._take_over()
        partition.append(Upgrade(rules=NEWEST_RULES))
        if cluster is None:
            self._clock.every(PULSE, PULSE, self._tick)

    def stall(self) -> None:
        if not self._stalls:
            self._stalled_at = self._clock.now
        self._stalls += 1

    def resume(self) -> None:
        self._stalls -= 1
        self._wake()

    def fail_over(self) -> None:
        """The owner dies with some of a batch's forwards sent and nothing committed. Another starts from the store."""
        self._save()
        forwards = self._process(len(self.partition.records), _UNLIMITED)[0].forwards
        self._journal.pass_on(forwards[: self._journal.random.randint(0, len(forwards))])
        self._take_over()

    def finish_record(self) -> None:
        """For a log, which can end only between two records."""
        if self.is_mid_record:
            effects, self.position, self.is_mid_record = self._process(self.position + 1, _UNLIMITED)
            self._journal.pass_on(effects.forwards)
            self.outputs += [*effects.findings, *effects.commands]

    def _take_over(self) -> None:
        self._open()
        self.partition.append(Start(rules=NEWEST_RULES, partitions=self._journal.layout.partitions))

    def _open(self) -> None:
        self._table = Table(self._store)
        self._stage = open_stage(
            self._table, self._journal.layout, self.partition.topic, self.partition.number
        )

    def _save(self) -> None:
        self._store.write(*self._table.flush())

    def _tick(self) -> None:
        if not self._stalls:
            self.partition.append(Tick())

    def _wake(self) -> None:
        if not self._awake:
            self._awake = True
            self._clock.after(int(self._journal.random.random() * _LONGEST_BATCH_WAIT), self._take_turn)

    def _take_turn(self) -> None:
        self._awake = False
        records = self.partition.records
        if self.position == len(records) or (
            self._stalls and (self.is_mid_record or self._clock.now > self._stalled_at + _STALLS_WITHIN)
        ):
            return
        end = min(len(records), self.position + _MOST_RECORDS)
        behind, controls = self._is_behind(end), self._unseen_controls()
        limit = _UNLIMITED
        if behind or controls or self._stalls:
            # Slices of work are short just when a gate is likely, so that it often falls within a record.
            limit = self._journal.random.choice((1, 3, 10, 100))
        if behind or controls:
            self._save()
        effects, position, is_mid_record = self._process(end, limit)
        if effects.commands and (behind or controls):
            self._open()
            # What the cluster stage has yet to forward must come before the gate. Its forwards wake this owner.
            if behind and self._cluster is not None and self._cluster.lag > BEHIND_AFTER:
                return
            self._close_gates(behind, controls)
        else:
            self.position, self.is_mid_record = position, is_mid_record
            self._commit(effects)
        if self.position < len(records):
            self._wake()

    @property
    def lag(self) -> int:
        """How long the oldest record that it has not finished has waited."""
        records = self.partition.records
        return self._clock.now - records[self.position].appended if self.position < len(records) else 0

    def _is_behind(self, end: int) -> bool:
        """Nothing is sent before a gate's own record, so the view that counts begins there."""
        now, records = self._clock.now, self.partition.records
        start = max(self.position, self._gate_offset)
        if start < end and now - records[start].appended > BEHIND_AFTER:
            return True
        if self._cluster is None:
            return False
        sources = self._cluster.partition.records
        for _, _, _, origin in records[start:end]:
            if origin is not None and origin.topic == "cluster":
                return now - sources[origin.offset].appended > CLUSTER_BEHIND_AFTER
        return self._cluster.lag > CLUSTER_BEHIND_AFTER

    def _unseen_controls(self) -> list[tuple[int, Pause | Policy]]:
        controls = self._journal.controls
        while self._controls_passed < len(controls):
            if controls[self._controls_passed][0] > self._stage.controls_seen:
                break
            self._controls_passed += 1
        return controls[self._controls_passed :]

    def _close_gates(self, behind: bool, controls: list[tuple[int, Pause | Policy]]) -> None:
        gates = [self._stage.close_gate(self.position, control, offset) for offset, control in controls]
        self._controls_passed += len(controls)
        if behind:
            gates.append(self._stage.close_gate(self.position))
        for gate in filter(None, gates):
            self.partition.append(gate)
        if behind:
            self._gate_offset = len(self.partition.records) - 1

    def _process(self, end: int, limit: int) -> tuple[Effects, int, bool]:
        """One batch: what it leads to, the next position, and whether the record there is begun."""
        stage, records = self._stage, self.partition.records
        for offset in range(self.position, end):
            _, time, sent, origin = records[offset]
            event: AnyEvent | None = (
                read_record(sent.value, (), rules=stage.rules)[0] if isinstance(sent, Garbled) else sent
            )
            if event is not None and not stage.step(Record(offset, time, event, origin), limit):
                return stage.take_effects(), offset, True
        return stage.take_effects(), end, False

    def _commit(self, effects: Effects) -> None:
        self._journal.pass_on(effects.forwards)
        if effects.findings or effects.commands:
            outputs: list[Command | Finding] = [*effects.findings, *effects.commands]
            self.outputs += outputs
            for output in outputs:
                self._publish(output)
