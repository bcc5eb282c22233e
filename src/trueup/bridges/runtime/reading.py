"""Reads a system's records from files, in the order in which they happened."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, cast

from pydantic import TypeAdapter

from trueup.bridges.registry import BUILT_IN, bridge_for_files, load_bridge
from trueup.bridges.runtime.documents import Document, read_documents
from trueup.bridges.sdk import Bridge, Fields, Translation, Update
from trueup.bridges.sdk.translation import cause_of
from trueup.errors import TrueupError
from trueup.files.opening import Source, source_name
from trueup.messages import Event, Sync, printable
from trueup.messages.codec import EVENT_TYPES, read_fields
from trueup.messages.fields import Time
from trueup.messages.times import parse_time, to_millis

_TIME: TypeAdapter[Time] = TypeAdapter(Time)
# A file that begins with this many unreadable records is of the wrong kind, and a pipe may never end.
_MOST_HELD = 100


class FileRecord(NamedTuple):
    """Each part is an update, or why it is unreadable."""

    place: str
    parts: list[Update | str]
    event: Event | None = None
    """One of trueup's own, among the system's records."""

    @property
    def updates(self) -> list[Update]:
        return [part for part in self.parts if isinstance(part, Update)]

    @property
    def time(self) -> int | None:
        return max((update.time for update in self.updates if update.time is not None), default=None)

    @property
    def position(self) -> int:
        return max((update.position for update in self.updates), default=0)

    @property
    def listed(self) -> bool:
        return all(update.listed for update in self.updates)


def bridge_and_files(
    system: str, job_pattern: str | None, sources: Iterable[Source]
) -> tuple[Bridge, list[Source]]:
    """The bridge that `--from NAME` stands for, and the files that are left once it has its own arguments."""
    kind, files = load_bridge(system), list(sources)
    if not (names := kind.arguments()):
        return bridge_for_files(system, job_pattern), files
    if len(files) < len(names):
        raise TrueupError(f"--from {system} takes its {' and '.join(names)} first")
    return kind(**dict(zip(names, files, strict=False))), files[len(names) :]


class RecordReader:
    def __init__(self, bridge: Bridge, translation: Translation, complain: Callable[[str], None]) -> None:
        self._translation, self._complain = translation, complain
        self._read_text = bridge.read_text if bridge.reads_text() else None
        self._prompt, self._label = bridge.prompt, bridge.label
        self.rejected = 0
        self.understood = 0

    def records(self, sources: Iterable[Source]) -> Iterator[FileRecord]:
        """Files are merged by their records' positions. Where a system has none, they are read in turn."""
        return heapq.merge(*map(self._read, sources), key=lambda record: record.position)

    def apply(self, record: FileRecord) -> None:
        for part in record.parts:
            if isinstance(part, Update):
                part.apply()
                continue
            self.rejected += 1
            consequence = "; no sync will follow it" if self._translation.missed_a_record() else ""
            self._complain(printable(f"{record.place}: {part}{consequence}"))

    def _read(self, source: Source) -> Iterator[FileRecord]:
        """Complaints wait until something in the file is understood, so that a wrong file gets only one."""
        name, documents = source_name(source), read_documents(source, self._read_text, self._prompt)
        held: list[FileRecord] = []
        sample: Fields | None = None
        for document in documents:
            record = self._parse(name, document)
            if record.updates:
                self.understood += 1
                yield from held if len(held) < _MOST_HELD else ()
                yield record
                yield from (self._parse(name, each) for each in documents)
                return
            if record.parts and len(held) < _MOST_HELD:
                held.append(record)
                sample = sample or document.fields
                if len(held) == _MOST_HELD:
                    yield _wrong_kind(held, sample)
        if 0 < len(held) < _MOST_HELD:
            yield _wrong_kind(held, sample)

    def _parse(self, name: str, document: Document) -> FileRecord:
        place, fields = f"{name}:{document.place}", document.fields
        if fields is None:
            return FileRecord(place, [document.error or Update(listed=True)])
        fields = self._label(name, fields)
        try:
            if isinstance(kind := fields.get("type"), str) and kind in EVENT_TYPES:
                event = cast(Event, read_fields(fields))
                time = to_millis(event.time) if event.time else None
                return FileRecord(place, [Update(partial(self._pass_on, event), time)], event)
            if (given := fields.pop("time", None)) is None:
                return FileRecord(place, list(self._translation.read(fields)))
            time = to_millis(_TIME.validate_python(parse_time(str(given))))
        except ValueError as error:
            return FileRecord(place, [cause_of(error)])
        parts = list(self._translation.read(fields))
        understood = not parts or any(isinstance(part, Update) for part in parts)
        return FileRecord(place, [*parts, Update(time=time)] if understood else parts)

    def _pass_on(self, event: Event) -> None:
        # The unreadable record may have been the one that wants a task.
        if not (isinstance(event, Sync) and self.rejected):
            self._translation.emit(event)


def _wrong_kind(records: list[FileRecord], sample: Fields | None) -> FileRecord:
    first = records[0]
    cause = str(first.parts[0])
    if len(records) > 1 or len(first.parts) > 1:
        cause += ", and nothing after it can be read either"
    if sample and (system := next(filter(partial(_reads, sample), BUILT_IN), None)):
        cause += f"; it looks like the records of {system}"
    return FileRecord(first.place, [cause])


def _reads(record: Fields, system: str) -> bool:
    if load_bridge(system).arguments():
        return False
    return any(isinstance(part, Update) for part in bridge_for_files(system).translation(0, 0).read(record))
