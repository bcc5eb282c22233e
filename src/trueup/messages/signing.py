"""The field that ties an event to the node that signed it."""

from typing import Annotated, Any

from pydantic import BeforeValidator, StringConstraints, ValidationInfo
from pydantic.json_schema import SkipJsonSchema

from trueup.messages.fields import Model, Natural
from trueup.messages.versions import NEWEST

PublicKey = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
KeyId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{8}$")]

# How far a record's `sent` may be from the time at which Kafka took it.
FRESH_MS = 300_000


def key_id(public_key: str) -> str:
    return public_key[:8]


class Signature(Model):
    """A worker has checked that the event's `node` signed it with this key."""

    key: KeyId
    entered: Natural
    """When it entered the nodes topic, in Unix milliseconds."""


def _if_known(value: Any, info: ValidationInfo) -> Any:
    return value if (info.context or NEWEST).node_keys else None


# Only workers write it, so it is no part of the schemas.
SignedWith = SkipJsonSchema[Annotated[Signature | None, BeforeValidator(_if_known)]]
