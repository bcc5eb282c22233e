"""Evidence from Kafka: a cut that is consistent while workers run, and a place to begin for each shard."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from aiokafka import TopicPartition

from trueup.audit.changelog import Position, changelog_of, committed_position
from trueup.audit.evidence import OUTPUT_TOPICS, Input, Manifest, Output, Raw
from trueup.audit.reader import Offsets, Reader, open_reader
from trueup.core import RULES_VERSION
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.log.checkpoints import (
    CHECKPOINT_HEADERS,
    MANIFEST_KEY,
    CheckpointManifest,
    checkpoint_partition,
    decode_rows,
)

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


class Topics:
    def __init__(self, reader: Reader, since: int | None, until: int | None) -> None:
        self._reader = reader
        self._names = reader.connection.topics
        self._seals: dict[str, tuple[TopicPartition, CheckpointManifest]] = {}
        partitions = self._count_partitions()
        inputs = [
            Input("cluster", 0, 0, 0, 0, 0),
            *(Input("events", n, 0, 0, 0, 0) for n in range(partitions)),
        ]
        outputs = [Output(topic, number, 0, 0) for topic in OUTPUT_TOPICS for number in range(partitions)]
        self.manifest = Manifest(reader.connection.prefix, partitions, inputs, outputs, since, until)
        self._stretches: dict[str, Input | Output] = {each.name: each for each in inputs}
        self._stretches |= {each.name: each for each in outputs}
        self._cut()
        self._trim_outputs()

    def read(self, section: str) -> Iterator[Raw]:
        if stretch := self._stretches.get(section):
            return self._reader.read(self._partition(stretch), stretch.start, stretch.end)
        return self._rows(*self._seals[section]) if section in self._seals else iter(())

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
        changelogs = [changelog_of(reader, each.stage, each.partition) for each in manifest.inputs]
        sources = [self._partition(each) for each in manifest.inputs]
        starts = reader.starts(changelogs + sources)

        def positions(ends: Offsets) -> list[Position | None]:
            return [committed_position(reader, each, starts[each], ends[each]) for each in changelogs]

        changelog_ends = reader.committed_ends(changelogs)
        output_ends = reader.ends([self._partition(each) for each in manifest.outputs])
        after, before = positions(reader.ends(changelogs)), positions(changelog_ends)
        forward_ends, ends = reader.committed_ends(sources), reader.committed_ends(sources)
        beyond = {} if manifest.until is None else reader.offsets_at(sources, manifest.until + _MARGIN_MS)

        for output in manifest.outputs:
            output.end = output_ends[self._partition(output)]
        for each, source, earlier, later in zip(manifest.inputs, sources, before, after, strict=True):
            each.start, each.forwards_end, each.end = starts[source], forward_ends[source], ends[source]
            each.settled, each.folded = earlier.settled if earlier else 0, later.folded if later else 0
            if source in beyond and beyond[source] + 1 < each.end:
                each.end, each.cut_short = beyond[source] + 1, True
            if each.folded > ends[source]:
                each.unusable = f"{source.topic} has fewer records than were folded: it was replaced or cut"
            elif each.start or manifest.since is not None:
                self._begin_at_checkpoint(each, later.changelog_id if later else None)
            if each.unusable:
                each.start = each.end

    def _begin_at_checkpoint(self, each: Input, changelog_id: str | None) -> None:
        """The last one before `since`; or else, if the start is gone, the first that the journal goes on from."""
        reader, since = self._reader, self.manifest.since
        number = checkpoint_partition(each.stage, each.partition, self.manifest.partitions)
        source = TopicPartition(self._names.checkpoints, number)
        start, end = reader.starts([source])[source], reader.committed_ends([source])[source]

        def usable(raw: Raw | None, before: int | None = None) -> CheckpointManifest | None:
            seal = _read_seal(raw)
            if seal is None or (seal.changelog_id, seal.rules) != (changelog_id, RULES_VERSION):
                return None
            whole = not seal.rows or seal.first >= start
            in_time = before is None or seal.time < before
            return (
                seal
                if whole and in_time and each.start <= seal.position <= min(each.settled, each.end)
                else None
            )

        seal = None
        if since is not None:
            top = reader.offsets_at([source], since + _MARGIN_MS).get(source, end)
            seal = usable(reader.last(source, start, top, lambda raw: bool(usable(raw, since))))
        if seal is None and each.start:
            seal = next(filter(None, map(usable, reader.read(source, start, end))), None)
            if seal is None:
                each.unusable = (
                    f"its records before offset {each.start} are gone, and it has no later checkpoint"
                )
        if seal is not None:
            each.start, each.checkpoint_time, each.checkpoint_rows = seal.position, seal.time, seal.rows
            each.outputs_from = seal.outputs
            self._seals[each.checkpoint] = source, seal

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

    def _rows(self, source: TopicPartition, seal: CheckpointManifest) -> Iterator[Raw]:
        count, key = 0, seal.id.encode()
        try:
            for raw in self._reader.read(source, seal.first, seal.last + 1):
                for name, row in decode_rows(raw.value or b"") if raw.key == key else ():
                    count += 1
                    yield Raw(raw.offset, seal.time, name, row)
        except msgspec.MsgspecError:
            count = -1
        if count != seal.rows:
            place = f"offset {seal.first} of partition {source.partition} of {source.topic}"
            raise TrueupError(f"the checkpoint at {place} is damaged: give a later --since")

    def _partition(self, stretch: Input | Output) -> TopicPartition:
        topic = stretch.stage if isinstance(stretch, Input) else stretch.topic
        return TopicPartition(getattr(self._names, topic), stretch.partition)


def _read_seal(raw: Raw | None) -> CheckpointManifest | None:
    if raw is None or raw.key != MANIFEST_KEY or list(raw.headers) not in CHECKPOINT_HEADERS.values():
        return None
    try:
        return msgspec.json.decode(raw.value or b"", type=CheckpointManifest)
    except msgspec.MsgspecError:
        return None
