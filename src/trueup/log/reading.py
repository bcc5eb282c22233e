"""What a stage is given for one Kafka record. An audit must read exactly as the worker does."""

from trueup.kafka.headers import SIGNATURE
from trueup.messages.codec import MAX_RECORD_BYTES, Unreadable, decode
from trueup.messages.common import Common, in_full, read_common
from trueup.messages.controls import Control
from trueup.messages.envelopes import Headers
from trueup.messages.internal import ORIGIN_HEADER, AnyEvent, Origin
from trueup.messages.versions import Rules, rules_of

_FIRST_RULES = rules_of(1)
_FOREIGN = f"it has a {ORIGIN_HEADER} header, but no worker of this deployment wrote it: was it mirrored?"
# A type is spelt out in a record's value or headers, in either case, unless an escape or base64 hides it.
_SIGNS_OF_A_CONTROL = (b"pause", b"policy", b"enforce", b"\\u", b"data_base64")


def signature_headers(signature: str | None) -> list[tuple[str, bytes]]:
    return [(SIGNATURE, signature.encode())] if signature else []


def is_signed(headers: Headers, signature: str | None) -> bool:
    """Whether a worker of the deployment with that signature, which is in each shard's head, wrote the record."""
    return signature is not None and (SIGNATURE, signature.encode()) in headers


def read_record(
    value: bytes | None,
    headers: Headers,
    signature: str | None = None,
    rules: Rules = _FIRST_RULES,
    journal_rules: Rules | None = None,
) -> tuple[AnyEvent | None, Origin | None, str | None]:
    """The event or what is left of it, its origin, and why it is a dead letter if it is one.

    `rules` are the stage's at this record. A replay that pins them gives those that the worker had as `journal_rules`.
    """
    event, origin, fault = read_lightly(value, headers, signature, rules, journal_rules)
    return None if event is None else in_full(event), origin, fault


def read_lightly(
    value: bytes | None,
    headers: Headers,
    signature: str | None,
    rules: Rules,
    journal_rules: Rules | None = None,
) -> tuple[AnyEvent | Common | None, Origin | None, str | None]:
    """The same, for a caller that only hands the event to a stage."""
    origin, signed = None, False
    if headers:
        signed = is_signed(headers, signature)
        try:
            for name, text in headers:
                if name == ORIGIN_HEADER:
                    origin = Origin.from_header(text or b"")
        except ValueError as error:
            return None, None, str(error)
        if origin is not None and not signed and (journal_rules or rules).signed_forwards:
            return None, None, _FOREIGN
    if value and len(value) <= MAX_RECORD_BYTES and (common := read_common(value)) is not None:
        return common, origin, None
    try:
        event = decode(value, forwarded=origin is not None, signed=signed, headers=headers, rules=rules)
    except Unreadable as error:
        return error.salvage, origin, str(error)
    return event, origin, None


def read_control(value: bytes | None, headers: Headers) -> Control | None:
    """The pause, policy or level that the cluster stage may find in a record. Most records are ruled out unparsed."""
    text = b" ".join([value or b"", *(header or b"" for _, header in headers)]).lower()
    if not any(map(text.__contains__, _SIGNS_OF_A_CONTROL)):
        return None
    try:
        event: AnyEvent | None = decode(value, forwarded=True, headers=headers)
    except Unreadable as error:
        event = error.salvage
    return event if isinstance(event, Control) else None
