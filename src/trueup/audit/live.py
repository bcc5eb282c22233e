"""Evidence from Kafka: a cut that is consistent while workers run, and a place to begin for each shard."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from functools import partial

import msgspec
from aiokafka import TopicPartition

from trueup.audit.evidence import OUTPUT_TOPICS, Input, Manifest, Output, Raw, read_gate
from trueup.audit.reader import UNCOMMITTED, Offsets, PartitionReader, open_reader
from trueup.client.service import hide_kafka_logs
from trueup.core import FORMAT_VERSION
from trueup.core.inspect import PROGRESS_KEY
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.log.changelog import HEAD_KEY
from trueup.log.changelog_reader import ChangelogReader
from trueup.log.checkpoints import (
    CHECKPOINT_HEADERS,
    MANIFEST_KEY,
    CheckpointManifest,
    checkpoint_partition,
    decode_rows,
)
from trueup.log.shards import Shard
from trueup.messages.versions import NEWEST_RULES

# Commands are dated by the broker's clock and stamped by the worker's, so a replay runs on past `until`.
_MARGIN_MS = 5 * 60_000
# For an auditor who may not read a topic's settings: what trueup gives the topics that it creates.
_USUAL_RETENTION_MS = 14 * 86_400_000


@contextmanager
def open_topics(
    connection: Connection,
    since: int | None = None,
    until: int | None = None,
    notify: Callable[[str], None] = lambda _: None,
) -> Iterator["Topics"]:
    with open_reader(connection, notify) as reader:
        yield Topics(reader, since, until)


@contextmanager
def _reopened(connection: Connection, topics: "Topics") -> Iterator["Topics"]:
    hide_kafka_logs()
    with open_reader(connection) as topics._reader:
        yield topics


class Topics:
    def __init__(self, reader: PartitionReader, since: int | None, until: int | None) -> None:
        self._reader = reader
        self._names = reader.connection.topics
        self._checkpoints: dict[str, tuple[TopicPartition, CheckpointManifest]] = {}
        partitions = self._count_partitions()
        inputs = [
            Input("cluster", 0, 0, 0, 0, 0),
            *(Input("events", n, 0, 0, 0, 0) for n in range(partitions)),
        ]
        outputs = [Output(topic, number, 0, 0) for topic in OUTPUT_TOPICS for number in range(partitions)]
        self.manifest = Manifest(reader.connection.prefix, partitions, inputs, outputs, since, until)
        self._stretches: dict[str, Input | Output] = {each.name: each for each in inputs}
        self._stretches |= {each.name: each for each in outputs}
        self._gates: dict[str, tuple[Input, int]] = {}
        self._cut()
        self._trim_outputs()

    def read(self, section: str) -> Iterator[Raw]:
        if stretch := self._stretches.get(section):
            return self._reader.read(self._partition(stretch), stretch.start, stretch.end)
        if section in self._gates:
            return self._find_gates(*self._gates[section])
        return self._rows(*self._checkpoints[section]) if section in self._checkpoints else iter(())

    def reopener(self) -> Callable[[], AbstractContextManager["Topics"]]:
        """Gives another process the same cut."""
        detached = copy(self)
        del detached._reader
        return partial(_reopened, self._reader.connection, detached)

    def _count_partitions(self) -> int:
        counts, names = self._reader.partition_counts(), self._names
        partitions = counts.get(names.events, 0)
        needed = dict.fromkeys(
            (names.events, names.actions, names.findings, names.events_changelog), partitions
        )
        needed |= {names.cluster: 1, names.cluster_changelog: 1, names.checkpoints: partitions + 1}
        for topic, count in needed.items():
            if topic not in counts:
                raise TrueupError(
                    f"no topic {topic} at {self._reader.connection.brokers}, or no right to read it: "
                    "`trueup run` creates it"
                )
            if counts[topic] != count:
                raise TrueupError(f"the topic {topic} has {counts[topic]} partitions and must have {count}")
        return partitions

    def _cut(self) -> None:
        """The order matters. What was committed before the outputs' ends were taken is below those ends, and
        what is below them was committed by the time the positions are read again."""
        reader, manifest = self._reader, self.manifest
        changelogs = [
            TopicPartition(getattr(self._names, f"{each.stage}_changelog"), each.partition)
            for each in manifest.inputs
        ]
        sources = [self._partition(each) for each in manifest.inputs]
        starts = reader.starts(changelogs + sources)

        def committed(ends: Offsets) -> list[ChangelogReader]:
            places = zip(manifest.inputs, changelogs, strict=True)
            return [self._last_commit(shard, each, starts[each], ends[each]) for shard, each in places]

        changelog_ends = reader.committed_ends(changelogs)
        output_ends = reader.ends([self._partition(each) for each in manifest.outputs])
        after, before = committed(reader.ends(changelogs)), committed(changelog_ends)
        # A gate is committed with the rows that it concerns, so all that matter are below these.
        log_ends = reader.ends(sources, patient=False)
        forward_ends, ends = reader.committed_ends(sources), reader.committed_ends(sources)
        beyond = {} if manifest.until is None else reader.offsets_at(sources, manifest.until + _MARGIN_MS)

        manifest.rules = max(each.summary.health.rules for each in after)
        manifest.signature = next(
            (each.head.signature for each in after if each.head and each.head.signature), None
        )
        manifest.state_format = FORMAT_VERSION if manifest.signature else 1
        for output in manifest.outputs:
            output.end = output_ends[self._partition(output)]
        for each, source, earlier, later in zip(manifest.inputs, sources, before, after, strict=True):
            each.start, each.forwards_end, each.end = starts[source], forward_ends[source], ends[source]
            each.settled = earlier.head.position if earlier.head else 0
            if later.head:
                # A transaction may have ended in the middle of that record's work.
                each.processed = later.head.position + (later.summary.offset == later.head.position)
            if source in beyond and beyond[source] + 1 < each.end:
                each.end, each.cut_short = beyond[source] + 1, True
            if each.processed > ends[source]:
                each.unusable = (
                    f"{source.topic} has fewer records than were processed: it was replaced or cut"
                )
            elif ends[source] < log_ends[source]:
                self._look_past_transaction(each, ends[source], log_ends[source])
            if not each.unusable and (each.start or manifest.since is not None):
                self._begin_at_checkpoint(each, later.head.changelog_id if later.head else None)
            if each.unusable:
                each.start = each.end
            elif manifest.signature:
                self._gates[each.gates] = each, ends[source]

    def _last_commit(self, shard: Input, changelog: TopicPartition, start: int, end: int) -> ChangelogReader:
        """The head and the progress of the last transaction below `end`."""
        found = ChangelogReader(Shard(shard.stage, shard.partition), changelog.topic)
        if head := self._reader.last(changelog, start, end, lambda raw: raw.key == HEAD_KEY):
            progress = self._reader.last(changelog, start, head.offset, lambda raw: raw.key == PROGRESS_KEY)
            found.read(filter(None, (progress, head)))
        return found

    def _look_past_transaction(self, each: Input, start: int, end: int) -> None:
        """A gate behind an open transaction may have been committed or aborted, so the replay must stop before it."""
        each.cut_short = True
        for raw in self._reader.read(self._partition(each), start, end, UNCOMMITTED):
            each.hidden_since = each.hidden_since or raw.time
            gate = read_gate(raw, self.manifest.signature)
            if gate is not None and gate.offset < min(each.processed, each.end):
                each.end = max(each.start, gate.offset)
                each.stops_early = (
                    f"from offset {each.end} on, its replay needs a record that another producer's open transaction "
                    f"hides (at offset {start}): run it again once that has ended"
                )

    def _find_gates(self, each: Input, end: int) -> Iterator[Raw]:
        for raw in self._reader.read(self._partition(each), each.start, end):
            if gate := read_gate(raw, self.manifest.signature):
                if gate.offset >= each.end:
                    break
                yield raw

    def _begin_at_checkpoint(self, each: Input, changelog_id: str | None) -> None:
        """The last one before `since`; or else, if the start is gone, the first that the journal goes on from."""
        reader, since = self._reader, self.manifest.since
        number = checkpoint_partition(each.stage, each.partition, self.manifest.partitions)
        source = TopicPartition(self._names.checkpoints, number)
        start, end = reader.starts([source])[source], reader.committed_ends([source])[source]

        def usable(raw: Raw | None, before: int | None = None) -> CheckpointManifest | None:
            checkpoint = _read_checkpoint(raw)
            if (
                checkpoint is None
                or checkpoint.changelog_id != changelog_id
                or checkpoint.rules > NEWEST_RULES
            ):
                return None
            whole = not checkpoint.rows or checkpoint.first >= start
            in_time = before is None or checkpoint.time < before
            return (
                checkpoint
                if whole and in_time and each.start <= checkpoint.position <= min(each.settled, each.end)
                else None
            )

        checkpoint = None
        if since is not None:
            top = reader.offsets_at([source], since + _MARGIN_MS).get(source, end)
            checkpoint = usable(reader.last(source, start, top, lambda raw: bool(usable(raw, since))))
        if checkpoint is None and each.start:
            checkpoint = next(filter(None, map(usable, reader.read(source, start, end))), None)
            if checkpoint is None:
                each.unusable = (
                    f"its records before offset {each.start} are gone, and it has no later checkpoint"
                )
        if checkpoint is not None:
            each.start, each.checkpoint_time, each.checkpoint_rows = (
                checkpoint.position,
                checkpoint.time,
                checkpoint.rows,
            )
            each.outputs_from = checkpoint.outputs
            self._checkpoints[each.checkpoint] = source, checkpoint

    def _trim_outputs(self) -> None:
        reader, manifest = self._reader, self.manifest
        starts = reader.starts([self._partition(each) for each in manifest.outputs])
        retentions: dict[str, int] = {}
        for output in manifest.outputs:
            source = self._partition(output)
            writers = manifest.inputs[0], manifest.inputs[1 + output.partition]
            needed = min(each.outputs_from.get(output.name, 0) for each in writers)
            output.start, output.trimmed = max(needed, starts[source]), starts[source] > needed
            if output.trimmed:
                if source.topic not in retentions:
                    retentions[source.topic] = reader.retention(source.topic) or _USUAL_RETENTION_MS
                if retentions[source.topic] > 0:
                    output.expired_before = int(time.time() * 1000) - retentions[source.topic]
                    first = next(reader.read(source, output.start, output.end), None)
                    output.expired_before = min(output.expired_before, first.time + 1 if first else 2**62)

    def _rows(self, source: TopicPartition, checkpoint: CheckpointManifest) -> Iterator[Raw]:
        count, key = 0, checkpoint.id.encode()
        try:
            for raw in self._reader.read(source, checkpoint.first, checkpoint.last + 1):
                for name, row in decode_rows(raw.value or b"") if raw.key == key else ():
                    count += 1
                    yield Raw(raw.offset, checkpoint.time, name, row)
        except msgspec.MsgspecError:
            count = -1
        if count != checkpoint.rows:
            place = f"offset {checkpoint.first} of partition {source.partition} of {source.topic}"
            raise TrueupError(f"the checkpoint at {place} is damaged: give a later --since")

    def _partition(self, stretch: Input | Output) -> TopicPartition:
        topic = stretch.stage if isinstance(stretch, Input) else stretch.topic
        return TopicPartition(getattr(self._names, topic), stretch.partition)


def _read_checkpoint(raw: Raw | None) -> CheckpointManifest | None:
    if raw is None or raw.key != MANIFEST_KEY or list(raw.headers) not in CHECKPOINT_HEADERS.values():
        return None
    try:
        return msgspec.json.decode(raw.value or b"", type=CheckpointManifest)
    except msgspec.MsgspecError:
        return None
