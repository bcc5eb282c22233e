"""All that one transaction publishes, encoded as it is made so that its size is known."""

from collections import defaultdict

from faust.types import TP

from trueup.core import Effects
from trueup.kafka import headers
from trueup.kafka.letters import DeadLetter, wrapped
from trueup.log.reading import signature_headers
from trueup.log.shards import Shard
from trueup.messages import Command, Finding, encode
from trueup.messages.internal import ORIGIN_HEADER, Gate, SettledSync
from trueup.worker.context import Context
from trueup.worker.faust.inbox import Fetched
from trueup.worker.sending import Outgoing

Mail = defaultdict[TP, list[Outgoing]]


class Outbox:
    def __init__(self, context: Context, shard: Shard, signature: str | None) -> None:
        self.outputs: Mail = defaultdict(list)
        """Commands, findings and dead letters."""
        self.to_events: Mail = defaultdict(list)
        self.to_cluster: Mail = defaultdict(list)
        self.own: list[Outgoing] = []
        """For the shard's own input: gates, or what nodes have signed."""
        self.settles_a_sync = False
        self.commands: list[Command] = []
        self.findings: list[Finding] = []
        self.dead_letters = 0
        self.size = 0
        self._context = context
        self._shard = shard
        self._signed = signature_headers(signature)
        self._topics = context.connection.topics
        self._stage_header = [(headers.STAGE, str(shard).encode())]

    @property
    def is_empty(self) -> bool:
        return not (self.outputs or self.to_events or self.to_cluster or self.own)

    def add(self, effects: Effects, controls_seen: int) -> None:
        self.commands += effects.commands
        self.findings += effects.findings
        for command in effects.commands:
            self._publish(self._topics.actions, command, (headers.CONTROLS, b"%d" % controls_seen))
        for finding in effects.findings:
            self._publish(self._topics.findings, finding)
        event, value = None, b""
        for forward in effects.forwards:
            # The copies of a broadcast share their bytes.
            if forward.event is not event:
                event, value = forward.event, encode(forward.event)
                self.settles_a_sync |= isinstance(event, SettledSync)
            self._put(
                self.to_events if forward.topic == "events" else self.to_cluster,
                TP(self._context.source(forward.topic), forward.partition),
                (forward.key.encode(), value, [(ORIGIN_HEADER, forward.origin.to_header()), *self._signed]),
            )

    def add_gate(self, gate: Gate) -> None:
        self.add_own(gate.key.encode(), encode(gate))

    def add_own(self, key: bytes, value: bytes) -> None:
        self.own.append((key, value, self._signed))
        self.size += len(value)

    def add_dead_letter(self, raw: Fetched, fault: str, source: TP | None = None) -> None:
        source = source or TP(self._context.source(self._shard.stage), self._shard.partition)
        letter = DeadLetter(
            source.topic, source.partition, raw.offset, fault, raw.key, raw.value, raw.headers
        )
        record = wrapped(letter, self._context.topics.dead_letter_bytes, self._stage_header)
        self._put(self.outputs, TP(self._topics.dead_letters, 0), record)
        self.dead_letters += 1

    def _publish(self, topic: str, message: Command | Finding, *notes: tuple[str, bytes]) -> None:
        (stage, partition), key = self._shard, message.key
        if stage == "cluster":
            partition = self._context.layout.partition_of(key)
        record = key.encode(), encode(message), [*self._stage_header, *notes]
        self._put(self.outputs, TP(topic, partition), record)

    def _put(self, mail: Mail, to: TP, record: Outgoing) -> None:
        mail[to].append(record)
        self.size += len(record[0] or b"") + len(record[1] or b"")
