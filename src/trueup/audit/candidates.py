"""Commands, findings and forwards in the form in which they are compared."""

from typing import Any

import orjson

from trueup.audit.evidence import Input, Output, Raw
from trueup.audit.matching import Candidate, Kind, content
from trueup.audit.scope import Scope
from trueup.core import Forward
from trueup.messages import Command, Finding, encode
from trueup.messages.internal import Origin
from trueup.messages.limits import MAX_YEAR
from trueup.messages.times import parse_time, to_millis

_IDENTITY = {
    "command": ("id", "try"),
    "finding": ("kind", "time", "job", "task", "attempt", "node", "slot", "by", "action"),
}
_LATEST_TIME = (MAX_YEAR - 1970) * 365 * 86_400_000


def called_for(
    output: Command | Finding, partition: int, shard: Input, offset: int, scope: Scope, required: bool
) -> Candidate:
    fields, time = orjson.loads(encode(output)), to_millis(output.time)
    digest, body = content(fields, key=output.key, partition=partition)
    in_scope = scope.has_time(time) and scope.has_job(output.job)
    place = shard.stage, shard.partition, offset
    return Candidate(
        output.type, _identity(output.type, fields), False, digest, body, time, *place, in_scope, required
    )


def published(raw: Raw, output: Output, not_before: int, scope: Scope) -> Candidate:
    """`not_before` is the latest timestamp so far in its partition, since a forger chooses the record's own."""
    kind: Kind = "command" if output.topic == "actions" else "finding"
    fields, key = _parsed(raw.value), None if raw.key is None else raw.key.decode(errors="backslashreplace")
    readable = isinstance(fields, dict) and fields.get("type") == kind
    identity = _identity(kind, fields) if isinstance(fields, dict) else f"{output.name} {raw.offset}"
    claimed, appended = _claimed_time(fields), min(max(raw.time, 0), _LATEST_TIME)
    in_time = any(scope.has_time(time) for time in (claimed, appended, not_before) if time is not None)
    job = fields.get("job") if readable else None
    in_jobs = not readable or scope.has_job(job if isinstance(job, str) else None) or scope.has_job(key)
    digest, body = content(fields, key=key, partition=output.partition)
    place = output.topic, output.partition, raw.offset
    time = appended if claimed is None else claimed
    return Candidate(kind, identity, True, digest, body, time, *place, in_time and in_jobs)


def forward_made(forward: Forward, shard: Input, raw: Raw, scope: Scope) -> Candidate:
    origin = forward.origin
    digest, body = content(orjson.loads(encode(forward.event)), origin_time=origin.time)
    identity = _forward_identity(origin, f"{forward.topic}-{forward.partition}")
    place = shard.stage, shard.partition, raw.offset
    required = raw.offset < shard.settled
    return Candidate(
        "forward", identity, False, digest, body, raw.time, *place, scope.has_time(raw.time), required
    )


def forward_received(origin: Origin, shard: Input, raw: Raw, scope: Scope) -> Candidate:
    digest, body = content(_parsed(raw.value), origin_time=origin.time)
    place = shard.stage, shard.partition, raw.offset
    identity = _forward_identity(origin, shard.name)
    return Candidate("forward", identity, True, digest, body, raw.time, *place, scope.has_time(raw.time))


def forward_route(candidate: Candidate) -> tuple[str, str, tuple[int, int]]:
    """The shards that send and receive it, and its offset and index at the sender."""
    sender, receiver, offset, index = candidate.identity.split()
    return sender, receiver, (int(offset), int(index))


def _forward_identity(origin: Origin, receiver: str) -> str:
    return f"{origin.topic}-{origin.partition} {receiver} {origin.offset} {origin.index}"


def _identity(kind: str, fields: dict[str, Any]) -> str:
    return orjson.dumps([fields.get(name) for name in _IDENTITY[kind]]).decode()


def _parsed(value: bytes | None) -> Any:
    """The object that a record holds, or else its bytes."""
    try:
        fields = orjson.loads(value or b"")
        # orjson reads objects that are nested too deeply for it to write.
        orjson.dumps([[fields]])
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        fields = None
    return fields if isinstance(fields, dict) else value or b""


def _claimed_time(fields: Any) -> int | None:
    try:
        time = to_millis(parse_time(fields["time"]))
    except (ValueError, TypeError, KeyError):
        return None
    return time if 0 <= time < _LATEST_TIME else None
