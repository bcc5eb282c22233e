"""What a stage is given for one Kafka record. An audit must read exactly as the worker does."""

from trueup.kafka.headers import SIGNATURE
from trueup.messages.codec import Unreadable, decode
from trueup.messages.envelopes import Headers
from trueup.messages.internal import ORIGIN_HEADER, AnyEvent, Origin
from trueup.messages.versions import rules_of


def is_signed(headers: Headers, signature: str | None) -> bool:
    """Whether a worker of the deployment with that signature, which is in each shard's head, wrote the record."""
    return signature is not None and (SIGNATURE, signature.encode()) in headers


def read_record(value: bytes | None, headers: Headers) -> tuple[AnyEvent | None, Origin | None, str | None]:
    """The event or what is left of it, its origin, and why it is a dead letter if it is one."""
    origin = None
    for name, text in headers:
        if name == ORIGIN_HEADER:
            try:
                origin = Origin.from_header(text or b"")
            except ValueError as error:
                return None, None, str(error)
    try:
        return decode(value, forwarded=origin is not None, headers=headers, rules=rules_of(1)), origin, None
    except Unreadable as error:
        return error.salvage, origin, str(error)
