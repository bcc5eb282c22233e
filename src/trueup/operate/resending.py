"""Sends mended dead letters again.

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
from trueup.client.client import TIMEOUT, checked_encoding
from trueup.errors import TrueupError
from trueup.files.json_values import read_values
from trueup.files.opening import Source
from trueup.log.reading import read_record
from trueup.messages import Ack, Event, Group, Heartbeat, Intent, Inventory, Job, Node, Status
from trueup.messages.codec import decode
from trueup.messages.internal import AnyEvent, NodeReport
from trueup.messages.limits import MAX_RECORD_BYTES
from trueup.operate.letters import Letter, read_letters
from trueup.operate.link import CLUSTER, Link

RESENT_HEADER = "trueup-resent"
"""On an event that was a dead letter: that letter's number."""

_OF_THE_MOMENT = ("sync", "inventory", "heartbeat", "tick", "start")
# Quoting a record as JSON text makes it longer.
_MAX_LINE = 8 * MAX_RECORD_BYTES

Subject = tuple[str | None, ...]


@dataclass
class Mended:
    line: int
    number: int | None = None
    value: bytes | None = None
    letter: Letter | None = None
    event: Event | None = None
    refusal: str | None = None


def read_mended(source: Source) -> list[Mended]:
    """The lines of `trueup dead-letters --json`, with their values put right."""
    read = []
    for line, fields, error in read_values(source, _MAX_LINE):
        read.append(mended := Mended(line, refusal=error))
        if fields is not None:
            try:
                mended.number = _number(fields)
                mended.value = _value(fields)
            except ValueError as fault:
                mended.refusal = str(fault)
    return read


async def resend(link: Link, lines: list[Mended], *, force: bool, dry_run: bool) -> None:
    """Each line ends up with a refusal, or was sent."""
    await _find_letters(link, _standing(lines))
    for mended in _standing(lines):
        _read_event(mended)
    if not force:
        homes = defaultdict(list)
        for mended in _standing(lines):
            homes[_home(link, cast(Event, mended.event))].append(mended)
        for home, some in homes.items():
            await _refuse_overtaken(link, home, some)
    if not dry_run and (sound := _standing(lines)):
        await _send(link, sorted(sound, key=lambda mended: mended.number or 0))


def _standing(lines: Iterable[Mended]) -> list[Mended]:
    return [mended for mended in lines if mended.refusal is None]


def _number(fields: dict[str, Any]) -> int:
    number = fields.get("letter")
    if type(number) is not int or number < 0:
        raise ValueError("letter is missing: each line is one of `trueup dead-letters --json`, mended")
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
    raise ValueError("value must be the mended event, as an object or as text")


async def _find_letters(link: Link, lines: list[Mended]) -> None:
    wanted: dict[int, Mended] = {}
    for mended in lines:
        first = wanted.setdefault(cast(int, mended.number), mended)
        if first is not mended:
            mended.refusal = f"line {first.line} has the same letter"
    if wanted:
        async for letter in read_letters(link, min(wanted)):
            if letter.record.offset in wanted:
                wanted.pop(letter.record.offset).letter = letter
    for mended in wanted.values():
        mended.refusal = "there is no such dead letter"


def _read_event(mended: Mended) -> None:
    headers = cast(Letter, mended.letter).record.headers
    try:
        mended.event = event = cast(Event, decode(mended.value, headers=headers))
        checked_encoding(event)
    except (ValueError, TrueupError) as error:
        mended.refusal = f"still unreadable: {error}"
        return
    if event.type in _OF_THE_MOMENT:
        mended.refusal = f"an old {event.type} would speak for the present: have its sender send a new one"


def _home(link: Link, event: Event) -> TopicPartition:
    return link.source(link.shard_of(event.key) if event.topic == "events" else CLUSTER)


async def _refuse_overtaken(link: Link, home: TopicPartition, lines: list[Mended]) -> None:
    watching: defaultdict[Subject, list[tuple[int, Mended]]] = defaultdict(list)
    for mended in lines:
        event, start = cast(Event, mended.event), await _first_after(link, home, cast(Letter, mended.letter))
        for subject in (_subject(event), *([("deleted", event.job)] if isinstance(event, Intent) else [])):
            watching[subject].append((start, mended))
    async for records in link.read(home, min(start for some in watching.values() for start, _ in some)):
        for record in records:
            later = read_record(record.value, record.headers)[0]
            for subject in _subjects_told(later) if later else ():
                for start, mended in watching.get(subject, ()):
                    if record.offset >= start and mended.refusal is None:
                        mended.refusal = _objection(mended, record, cast(AnyEvent, later))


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


def _objection(mended: Mended, record: ConsumerRecord, later: AnyEvent) -> str | None:
    resent = dict(record.headers).get(RESENT_HEADER) or b""
    if resent.isdigit() and int(resent) <= (mended.number or 0):
        again = f"it was sent again at {stamp(record.timestamp)}; --force sends it once more"
        return again if int(resent) == mended.number else None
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


async def _send(link: Link, lines: list[Mended]) -> None:
    async with link.connection.producer() as producer:
        for mended in lines:
            event = cast(Event, mended.event)
            home, mark = _home(link, event), [(RESENT_HEADER, str(mended.number).encode())]
            async with asyncio.timeout(TIMEOUT):
                value, key = checked_encoding(event), event.key.encode()
                await producer.send_and_wait(home.topic, value, key, home.partition, headers=mark)
