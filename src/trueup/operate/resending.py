"""Sends corrected dead letters again.

What is sent now counts as new. So a letter is refused if it would speak for the present, or undo a later event.
"""

import asyncio
import base64
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import orjson
from aiokafka import ConsumerRecord, TopicPartition

from trueup.audit.scope import stamp
from trueup.client.client import TIMEOUT
from trueup.client.sender import checked_encoding
from trueup.errors import TrueupError
from trueup.files.json_values import read_values
from trueup.files.opening import Source
from trueup.log.reading import read_record
from trueup.log.shards import CLUSTER
from trueup.messages import Ack, Event, Group, Heartbeat, Intent, Inventory, Job, Node, Status
from trueup.messages.codec import decode
from trueup.messages.internal import AnyEvent, NodeReport
from trueup.messages.limits import MAX_RECORD_BYTES
from trueup.operate.letters import Letter, read_letters
from trueup.operate.link import Link

RESENT_HEADER = "trueup-resent"
"""On an event that was a dead letter: that letter's number."""

_ABOUT_THE_PRESENT = ("sync", "inventory", "heartbeat", "tick", "start")
# Quoting a record as JSON text makes it longer.
_MAX_LINE = 8 * MAX_RECORD_BYTES

Subject = tuple[str | None, ...]


@dataclass
class Correction:
    line: int
    number: int | None = None
    value: bytes | None = None
    letter: Letter | None = None
    event: Event | None = None
    refusal: str | None = None


def read_corrections(source: Source) -> list[Correction]:
    """The lines of `trueup dead-letters --json`, with their values put right."""
    read = []
    for line, fields, error in read_values(source, _MAX_LINE):
        read.append(correction := Correction(line, refusal=error))
        if fields is not None:
            try:
                correction.number = _number(fields)
                correction.value = _value(fields)
            except ValueError as fault:
                correction.refusal = str(fault)
    return read


async def resend(link: Link, lines: list[Correction], *, force: bool, dry_run: bool) -> None:
    """Each line ends up with a refusal, or was sent."""
    await _find_letters(link, _not_refused(lines))
    for correction in _not_refused(lines):
        _read_event(correction)
    if not force:
        homes = defaultdict(list)
        for correction in _not_refused(lines):
            homes[_home(link, cast(Event, correction.event))].append(correction)
        for home, some in homes.items():
            await _refuse_overtaken(link, home, some)
    if not dry_run and (sound := _not_refused(lines)):
        await _send(link, sorted(sound, key=lambda correction: correction.number or 0))


def _not_refused(lines: Iterable[Correction]) -> list[Correction]:
    return [correction for correction in lines if correction.refusal is None]


def _number(fields: dict[str, Any]) -> int:
    number = fields.get("letter")
    if type(number) is not int or number < 0:
        raise ValueError("letter is missing: each line is one of `trueup dead-letters --json`, corrected")
    return number


def _value(fields: dict[str, Any]) -> bytes:
    value = fields.get("value")
    if isinstance(value, str | dict):
        try:
            return value.encode() if isinstance(value, str) else orjson.dumps(value)
        except TypeError as error:
            raise ValueError(f"value: {error}") from None
    if value is None and isinstance(encoded := fields.get("value_base64"), str):
        try:
            return base64.b64decode(encoded, validate=True)
        except ValueError:
            raise ValueError("value_base64 is not base64") from None
    raise ValueError("value must be the corrected event, as an object or as text")


async def _find_letters(link: Link, lines: list[Correction]) -> None:
    wanted: dict[int, Correction] = {}
    for correction in lines:
        first = wanted.setdefault(cast(int, correction.number), correction)
        if first is not correction:
            correction.refusal = f"line {first.line} has the same letter"
    if wanted:
        async for letter in read_letters(link, min(wanted)):
            if letter.record.offset in wanted:
                correction = wanted.pop(letter.record.offset)
                correction.letter = letter
                if letter.source and letter.source.topic == link.topics.nodes:
                    correction.refusal = "it came from a node, and must not be sent with an operator's rights"
    for correction in wanted.values():
        correction.refusal = "there is no such dead letter"


def _read_event(correction: Correction) -> None:
    headers = cast(Letter, correction.letter).record.headers
    try:
        correction.event = event = cast(Event, decode(correction.value, headers=headers))
        checked_encoding(event)
    except (ValueError, TrueupError) as error:
        correction.refusal = f"still unreadable: {error}"
        return
    if event.type in _ABOUT_THE_PRESENT:
        correction.refusal = (
            f"an old {event.type} would speak for the present: have its sender send a new one"
        )


def _home(link: Link, event: Event) -> TopicPartition:
    return link.source(link.shard_of(event.key) if event.topic == "events" else CLUSTER)


async def _refuse_overtaken(link: Link, home: TopicPartition, lines: list[Correction]) -> None:
    watching: defaultdict[Subject, list[tuple[int, Correction]]] = defaultdict(list)
    for correction in lines:
        event, start = (
            cast(Event, correction.event),
            await _first_after(link, home, cast(Letter, correction.letter)),
        )
        for subject in (_subject(event), *([("deleted", event.job)] if isinstance(event, Intent) else [])):
            watching[subject].append((start, correction))
    async for records in link.read(home, min(start for some in watching.values() for start, _ in some)):
        for record in records:
            later = read_record(record.value, record.headers)[0]
            for subject in _subjects_told(later) if later else ():
                for start, correction in watching.get(subject, ()):
                    if record.offset >= start and correction.refusal is None:
                        correction.refusal = _objection(correction, record, cast(AnyEvent, later))


async def _first_after(link: Link, home: TopicPartition, letter: Letter) -> int:
    """Where the records of `home` begin that came after the letter's original."""
    offset = letter.source_offset
    if letter.source == home and offset is not None:
        return offset + 1
    if letter.source in map(link.source, link.shards) and offset is not None:
        originals = [each async for some in link.read(letter.source, offset, offset + 1) for each in some]
        if originals:
            found = await link.offset_at(home, originals[0].timestamp)
            return (await link.ends([home]))[home] if found is None else found
    return 0


def _objection(correction: Correction, record: ConsumerRecord, later: AnyEvent) -> str | None:
    resent = dict(record.headers).get(RESENT_HEADER) or b""
    if resent.isdigit() and int(resent) <= (correction.number or 0):
        again = f"it was sent again at {stamp(record.timestamp)}; --force sends it once more"
        return again if int(resent) == correction.number else None
    kind = "inventory" if isinstance(later, NodeReport) else later.type
    return f"it would undo a later {kind}, of {stamp(record.timestamp)}; --force sends it all the same"


def _subject(event: AnyEvent) -> Subject:
    if isinstance(event, Intent | Status):
        return event.type, event.job, event.task
    if isinstance(event, Node | Heartbeat | Inventory):
        return "node", event.node
    if isinstance(event, Ack):
        return event.type, event.command
    return (event.type, event.key) if isinstance(event, Job | Group) else (event.type,)


def _subjects_told(event: AnyEvent) -> Iterator[Subject]:
    yield _subject(event)
    if isinstance(event, Job) and event.deleted:
        yield "deleted", event.job
    if isinstance(event, NodeReport):
        yield from (("status", entry.job, entry.task) for entry in event.tasks or ())


async def _send(link: Link, lines: list[Correction]) -> None:
    async with link.connection.producer() as producer:
        for correction in lines:
            event = cast(Event, correction.event)
            home, mark = _home(link, event), [(RESENT_HEADER, str(correction.number).encode())]
            async with asyncio.timeout(TIMEOUT):
                value, key = checked_encoding(event), event.key.encode()
                await producer.send_and_wait(home.topic, value, key, home.partition, headers=mark)
