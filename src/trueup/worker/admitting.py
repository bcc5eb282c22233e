"""Decide which records of the nodes topic may enter the cluster topic, and as what."""

from collections.abc import Callable
from typing import Any, NamedTuple

import orjson
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import ValidationError

from trueup.core.inspect import Key, NodeKeys, keys_row, read_keys
from trueup.log import node_records
from trueup.log.node_records import NODE_TYPES, Report, not_for_nodes, own_word
from trueup.messages import encode
from trueup.messages.codec import Unreadable, describe, read_fields
from trueup.messages.internal import AnyEvent
from trueup.messages.limits import MAX_NAME_LENGTH
from trueup.messages.signing import FRESH_MS, Signature
from trueup.messages.text import clipped
from trueup.messages.times import format_duration
from trueup.worker.faust.inbox import Fetched

# What one node may cost the others. An event, an entry of an inventory and a KiB each count as one.
ALLOWANCE = 100_000
ALLOWANCE_PER_SECOND = 200
# These go to every partition, as do labels that change.
_COSTS = {"inventory": 50, "node": 50}
_MAX_FAULTS = 10


class Verdict(NamedTuple):
    events: list[tuple[bytes, bytes]]
    """The Kafka key and the value of each event that is let in."""
    fault: str | None
    """Why the record, or a part of it, is refused."""


class Admitter:
    """`row` reads the cluster stage's committed rows."""

    def __init__(self, topic: str, row: Callable[[bytes], bytes | None]) -> None:
        self._topic, self._row = topic, row
        self._keys: dict[str, NodeKeys | None] = {}
        self._used: dict[tuple[str, str, str], int] = {}
        self._spent: dict[str, tuple[float, int]] = {}

    def end_batch(self) -> list[tuple[str, str, str, int]]:
        """Each session's latest record. The rows must have these before the next batch begins."""
        used, self._used, self._keys = self._used, {}, {}
        return [(*session, sent) for session, sent in used.items()]

    def admit(self, record: Fetched) -> Verdict:
        try:
            node, key_id, key = self._signer(record)
            report = self._report(record, node)
            if report.events:
                self._check_new(report, record.timestamp, key)
                key.note_use(report.session, report.sent)
                self._used[node, key_id, report.session] = report.sent
            cost = sum(map(_cost, report.events)) + (len(record.value or b"") >> 10)
            self._charge(node, record.timestamp, cost)
        except ValueError as error:
            return Verdict([], str(error))
        return _events(report, node, Signature(key=key_id, entered=record.timestamp))

    def _signer(self, record: Fetched) -> tuple[str, str, Key]:
        value, headers = record.value or b"", dict(record.headers)
        key_id, signature = headers.get(node_records.KEY_HEADER), headers.get(node_records.SIGNATURE_HEADER)
        if not (record.key and key_id and signature):
            raise ValueError("it is not signed: this topic takes only what a node has signed with its key")
        if len(value) > node_records.MAX_BYTES:
            raise ValueError(f"the record has {len(value)} bytes, over the limit of {node_records.MAX_BYTES}")
        node, name = _text(record.key[: 4 * MAX_NAME_LENGTH + 1]), _text(key_id[:16])
        if node not in self._keys:
            self._keys[node] = read_keys(row := keys_row(node), self._row(row))
        known = self._keys[node]
        if known is None or (key := known.keys.get(name)) is None:
            raise ValueError(f"{clipped(node)} has no key {name}: it was revoked, or never added")
        try:
            public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key.public))
            public.verify(bytes.fromhex(signature.decode()), value)
        except (InvalidSignature, ValueError):
            raise ValueError(f"it was not signed with the key {name} of {clipped(node)}") from None
        return node, name, key

    def _report(self, record: Fetched, node: str) -> Report:
        try:
            report = Report.model_validate(orjson.loads(record.value or b""))
        except ValueError as error:
            cause = describe(error) if isinstance(error, ValidationError) else f"not JSON: {error}"
            raise ValueError(f"{clipped(node)} has signed something unreadable: {cause}") from None
        if report.topic != self._topic:
            raise ValueError(f"it was signed for the topic {clipped(report.topic)}")
        return report

    def _check_new(self, report: Report, entered: int, key: Key) -> None:
        if (age := abs(entered - report.sent)) > FRESH_MS:
            raise ValueError(
                f"it is dated {format_duration(age)} away from when Kafka took it: is it a copy?"
            )
        if key.is_repeat(report.session, report.sent):
            raise ValueError("it is a copy of an earlier record, or older than one")

    def _charge(self, node: str, time: int, cost: int) -> None:
        """By when the records entered Kafka, so that a backlog is no flood."""
        spent, since = self._spent.get(node, (0, time))
        spent = max(0, spent - max(0, time - since) * ALLOWANCE_PER_SECOND / 1000)
        if spent + cost > ALLOWANCE:
            raise ValueError(
                f"{clipped(node)} sends too much: a node may send {ALLOWANCE} events at once, "
                f"and {ALLOWANCE_PER_SECOND} a second"
            )
        self._spent[node] = spent + cost, time


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _cost(fields: dict[str, Any]) -> int:
    entries = fields.get("tasks")
    kind = _COSTS.get(str(fields.get("type")), 10 if fields.get("labels") else 1)
    return kind + (len(entries) if isinstance(entries, list) else 0)


def _events(report: Report, node: str, signature: Signature) -> Verdict:
    events, faults = [], []
    for number, fields in enumerate(report.events, 1):
        event, fault = _read(fields)
        if event is not None:
            try:
                value = encode(own_word(event, node).model_copy(update={"signed_with": signature}))
                if len(value) > node_records.MAX_BYTES:
                    raise ValueError(f"written out, it has {len(value)} bytes, which is over the limit")
                events.append((node.encode(), value))
            except ValueError as error:
                fault = str(error)
        if fault is not None:
            faults.append(f"event {number} from {clipped(node)}: {fault}")
    more = f"; and {len(faults) - _MAX_FAULTS} more" * (len(faults) > _MAX_FAULTS)
    return Verdict(events, "; ".join(faults[:_MAX_FAULTS]) + more or None)


def _read(fields: dict[str, Any]) -> tuple[AnyEvent | None, str | None]:
    if fields.get("type") not in NODE_TYPES:
        return None, not_for_nodes(fields.get("type"))
    try:
        return read_fields(fields | {"time": None, "signed_with": None}), None
    except Unreadable as error:
        return error.salvage, str(error)
