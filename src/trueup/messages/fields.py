"""The field types that messages share."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

import orjson
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    WithJsonSchema,
)

from trueup.messages import limits
from trueup.messages.text import clipped
from trueup.messages.times import parse_duration

Want = Literal["queued", "assigned", "running", "stopping", "finished"]
Outcome = Literal["complete", "failed", "killed"]
TaskState = Literal["pending", "running", "complete", "failed", "killed", "lost"]
NodeState = Literal["up", "draining", "unknown", "down", "gone"]
Action = Literal["kill", "release", "probe", "requeue", "place", "cancel", "finalize", "adopt", "reap"]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True)


def open_choice(known: Any, otherwise: str = "gives an `unexpected_state` finding") -> WithJsonSchema:
    other = {"type": "string", "description": f"Any other value {otherwise}."}
    return WithJsonSchema({"anyOf": [{"type": "string", "enum": list(get_args(known))}, other]})


def _seconds(value: object) -> object:
    return parse_duration(value) if isinstance(value, str) else value


def _bounded_spec(spec: Any) -> Any:
    level = [spec]
    for _ in range(limits.MAX_SPEC_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    if containers:
        raise ValueError(f"nested more than {limits.MAX_SPEC_DEPTH} deep")
    try:
        size = len(orjson.dumps(spec))
    except TypeError as error:
        raise ValueError(f"not JSON: {error}") from None
    if size > limits.MAX_SPEC_BYTES:
        raise ValueError(f"{size} bytes, over the limit of {limits.MAX_SPEC_BYTES}")
    return spec


def _few_labels(labels: Any) -> Any:
    # pydantic counts a dict only after it has listed the faults of every item.
    if isinstance(labels, dict) and len(labels) > limits.MAX_LABELS:
        raise ValueError(f"{len(labels)} labels, over the limit of {limits.MAX_LABELS}")
    return labels


def _small_labels(labels: dict[str, str]) -> dict[str, str]:
    if (size := len(orjson.dumps(labels))) > limits.MAX_LABEL_BYTES:
        raise ValueError(f"{size} bytes, over the limit of {limits.MAX_LABEL_BYTES}")
    return labels


Note = Annotated[str, AfterValidator(lambda text: clipped(text, limits.MAX_NOTE_LENGTH))]
Name = Annotated[str, StringConstraints(min_length=1, max_length=limits.MAX_NAME_LENGTH)]
Natural = Annotated[int, Field(strict=True, ge=0, le=limits.MAX_INTEGER)]
Integer = Annotated[int, Field(strict=True, ge=-limits.MAX_INTEGER, le=limits.MAX_INTEGER)]
Count = Annotated[int, Field(strict=True, ge=0, le=limits.MAX_COUNT)]
Labels = Annotated[
    dict[Name, Annotated[str, StringConstraints(max_length=limits.MAX_NAME_LENGTH)]],
    Field(max_length=limits.MAX_LABELS),
    BeforeValidator(_few_labels),
    AfterValidator(_small_labels),
]
Spec = Annotated[Any, AfterValidator(_bounded_spec)]
Time = Annotated[
    AwareDatetime,
    Field(ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(limits.MAX_YEAR, 1, 1, tzinfo=UTC)),
    WithJsonSchema({"anyOf": [{"type": "string", "format": "date-time"}, {"type": "number", "minimum": 0}]}),
]

_Word = StringConstraints(
    to_lower=True, strip_whitespace=True, min_length=1, max_length=limits.MAX_NAME_LENGTH
)
# A newer scheduler may know states that trueup does not; the rules hold such attempts, so they must get through.
OpenWant = Annotated[str, _Word, open_choice(Want)]
OpenTaskState = Annotated[str, _Word, open_choice(TaskState)]

_DURATION_SCHEMA = WithJsonSchema(
    {"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "examples": ["90s", "5m", "7d"]}]}
)
Duration = Annotated[
    float,
    Field(strict=True, ge=0, le=limits.MAX_DURATION_SECONDS),
    BeforeValidator(_seconds),
    _DURATION_SCHEMA,
]
# A timer that sets itself again needs a floor, or one gap in the log would fire it without end.
Interval = Annotated[
    float,
    Field(strict=True, ge=0.1, le=limits.MAX_DURATION_SECONDS),
    BeforeValidator(_seconds),
    _DURATION_SCHEMA,
]


class Resources(Model):
    """What work holds on its node."""

    cpus: float | None = Field(None, ge=0, le=limits.MAX_COUNT)
    memory: Natural | None = Field(None, description="In bytes.")
    gpus: list[Annotated[str, StringConstraints(min_length=1, max_length=64)]] = Field(
        default_factory=list, max_length=limits.MAX_GPUS, description="The devices that it has open."
    )
