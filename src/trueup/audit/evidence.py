"""What an audit works from, whether it comes from Kafka or from an export."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, Protocol

from msgspec import Meta, Struct, field

from trueup.core import FORMAT_VERSION, Layout
from trueup.kafka.headers import SIGNATURE
from trueup.kafka.partitioning import job_partitioner
from trueup.log.reading import is_signed, read_record
from trueup.messages.events import InputTopic
from trueup.messages.internal import Gate
from trueup.messages.versions import NEWEST, NEWEST_RULES

OutputTopic = Literal["actions", "findings"]
OUTPUT_TOPICS: tuple[OutputTopic, ...] = ("actions", "findings")


class Raw(NamedTuple):
    """A record as Kafka holds it. `time` is in Unix milliseconds, as all times here are."""

    offset: int
    time: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


class Input(Struct, omit_defaults=True):
    """One shard's stretch of its topic.

    A running worker gives no single instant at which to cut. So what the records below `settled` led to must be
    among the outputs, and what those below `processed` led to may be.
    """

    stage: InputTopic
    partition: int
    start: int
    settled: int
    processed: int = field(name="folded")
    end: int
    forwards_end: int | None = None
    """A forward from here on may come from a record beyond its sender's `end`."""
    cut_short: bool = False
    """The topic went on beyond `end`."""
    checkpoint_time: int | None = None
    """The time of the checkpoint at `start`, if the stretch begins with one."""
    checkpoint_rows: int = 0
    outputs_from: dict[str, int] = {}
    """For each output partition, the offset below which this shard's records come from before `start`."""
    unusable: str | None = None
    """Why the shard cannot be replayed."""
    hidden_since: int | None = None
    """The time of the record at which an open transaction hides the rest of the topic."""
    stops_early: str | None = None
    """Why the shard cannot be replayed beyond `end`, although its workers went on."""

    @property
    def name(self) -> str:
        return f"{self.stage}-{self.partition}"

    def size(self) -> int:
        """About how many records its replay reads."""
        return self.checkpoint_rows + self.end - self.start

    @property
    def checkpoint(self) -> str:
        """The name under which the checkpoint's rows are read."""
        return f"{self.name} checkpoint"

    @property
    def gates(self) -> str:
        """The name under which the gates that were closed before `end` are read. Their records may lie beyond it."""
        return f"{self.name} gates"


class Output(Struct, omit_defaults=True):
    """One partition's stretch of commands or findings."""

    topic: OutputTopic
    partition: int
    start: int
    end: int
    trimmed: bool = False
    """Records that the audit needs may have been removed from before `start`."""
    expired_before: int = 0
    """If so, retention accounts for those older than this."""

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.partition}"


class Manifest(Struct):
    prefix: str
    partitions: Annotated[int, Meta(ge=1)]
    inputs: list[Input]
    """The cluster stage's first, and then the journal's partitions in order."""
    outputs: list[Output]
    since: int | None = None
    until: int | None = None
    rules: int = 1
    """The newest version that any shard had reached."""
    state_format: int = 1
    signature: str | None = None
    """What the workers sign their own records with, once they have left the first format."""

    def layout(self) -> Layout:
        return Layout(self.partitions, job_partitioner(self.partitions))

    def sections(self) -> list[str]:
        inputs = [name for each in self.inputs for name in (each.checkpoint, each.name)]
        gates = [each.gates for each in self.inputs if self.signature]
        return inputs + gates + [each.name for each in self.outputs]

    def input_size(self) -> int:
        return sum(each.size() for each in self.inputs)

    def size(self) -> int:
        return self.input_size() + sum(each.end - each.start for each in self.outputs)


class Evidence(Protocol):
    manifest: Manifest

    def read(self, section: str) -> Iterator[Raw]:
        """The records of one of the manifest's sections. Read one section at a time."""
        ...


class Recorded:
    """A whole run that is held in memory. `logs` has records under names such as `events-0` and `actions-0`.

    `positions` has, for a shard that did not reach the end of its log, the offset of its next record.
    """

    def __init__(
        self, partitions: int, logs: Mapping[str, Sequence[Raw]], positions: Mapping[str, int] | None = None
    ) -> None:
        def end(name: str) -> int:
            return logs[name][-1].offset + 1 if logs.get(name) else 0

        def stretch(stage: InputTopic, partition: int) -> Input:
            name = f"{stage}-{partition}"
            position = (positions or {}).get(name, end(name))
            return Input(stage, partition, 0, position, position, end(name))

        self._logs = logs
        numbers = range(partitions)
        self.manifest = Manifest(
            "trueup",
            partitions,
            [stretch("cluster", 0), *(stretch("events", number) for number in numbers)],
            [Output(topic, n, 0, end(f"{topic}-{n}")) for topic in OUTPUT_TOPICS for n in numbers],
        )
        signatures = (dict(raw.headers).get(SIGNATURE) for log in logs.values() for raw in log)
        if signature := next(filter(None, signatures), None):
            self.manifest.signature = signature.decode()
            self.manifest.rules, self.manifest.state_format = NEWEST_RULES, FORMAT_VERSION

    def read(self, section: str) -> Iterator[Raw]:
        records = self._logs.get(name := section.removesuffix(" gates"), ())
        return (raw for raw in records if name == section or read_gate(raw, self.manifest.signature))


def read_gate(raw: Raw, signature: str | None) -> Gate | None:
    """It decodes few of the other records, since a whole journal is searched."""
    if b'"gate"' not in (raw.value or b"") or not is_signed(raw.headers, signature):
        return None
    event = read_record(raw.value, raw.headers, signature, NEWEST)[0]
    return event if type(event) is Gate else None
