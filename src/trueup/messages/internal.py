"""What the two stages tell each other. These are read only from records that carry an origin."""

from typing import Annotated, ClassVar, Literal, NamedTuple

import orjson
from pydantic import Field, TypeAdapter, ValidationError

from trueup.messages.events import (
    BaseEvent,
    Enforce,
    Event,
    InputTopic,
    InventoryEntry,
    JobEvent,
    NodeEvent,
    Pause,
    Policy,
)
from trueup.messages.fields import Labels, Name, Natural, NodeState
from trueup.messages.sightings import SightingEvent

ORIGIN_HEADER = "trueup-origin"

# The year 3000, in milliseconds.
_LATEST_TIME = 32_503_680_000_000
_ORIGIN = TypeAdapter[tuple[InputTopic, int, int, int, int]](
    tuple[InputTopic, Natural, Natural, Natural, Natural]
)


class Origin(NamedTuple):
    """Where a forward came from: the `index`th forward made for that record, which first entered Kafka at `time`."""

    topic: InputTopic
    partition: int
    offset: int
    index: int  # type: ignore[assignment]
    time: int

    def to_header(self) -> bytes:
        return orjson.dumps(tuple(self))

    @classmethod
    def from_header(cls, header: bytes) -> "Origin":
        """Raises ValueError if the header is not an origin."""
        try:
            origin = cls(*_ORIGIN.validate_json(header))
        except ValidationError:
            origin = None
        if origin is None or origin.time >= _LATEST_TIME:
            raise ValueError(f"the {ORIGIN_HEADER} header is not [topic, partition, offset, index, time]")
        return origin


class DamagedIntent(JobEvent):
    """What could be read of an intent that names its task. With no `attempt`, it covers all of the task's."""

    type: Literal["damaged_intent"] = "damaged_intent"
    task: Name
    attempt: Natural | None = None
    cause: str


class DamagedJob(JobEvent):
    """What could be read of a job's definition. It `may_restrain` if it could have set `protect` or the like."""

    type: Literal["damaged_job"] = "damaged_job"
    epoch: Natural | None = None
    may_restrain: bool
    cause: str


class DamagedGroup(BaseEvent):
    """What could be read of a group's definition."""

    type: Literal["damaged_group"] = "damaged_group"
    epoch: Natural | None = None
    group: Name
    job: Name | None = None
    cause: str

    @property
    def key(self) -> str:
        return self.group


class NodeReport(NodeEvent):
    """A node as the cluster stage now knows it and, after an inventory, one partition's share of that."""

    type: Literal["node_report"] = "node_report"
    state: NodeState
    revision: Natural
    labels: Labels | None = None
    tasks: list[InventoryEntry] | None = None
    partial: bool = False

    _TOPIC: ClassVar[InputTopic] = "events"


class NodeReleased(NodeEvent):
    """One partition has forgotten this revision of a node."""

    type: Literal["node_released"] = "node_released"
    revision: Natural


Note = Literal["idle", "alive", "heard", "unheard", "listed_early"]


class NodeNote(NodeEvent):
    """What one partition has noticed of this revision of a node."""

    type: Literal["node_note"] = "node_note"
    note: Note
    revision: Natural = 0


class Barrier(BaseEvent):
    """A sync is waiting until every partition has read this far."""

    type: Literal["barrier"] = "barrier"
    barrier: Natural

    _TOPIC: ClassVar[InputTopic] = "events"


class BarrierReply(BaseEvent):
    type: Literal["barrier_reply"] = "barrier_reply"
    barrier: Natural
    live: Natural
    unknown: Natural


class SettledSync(BaseEvent):
    """A sync that every partition has answered, with the cluster's totals. A tick that serves as one has no epoch."""

    type: Literal["settled_sync"] = "settled_sync"
    epoch: Natural | None = None
    live: Natural
    unknown: Natural
    contested: str | None = Field(None, description="Why it is not clear which epoch is the scheduler's.")

    _TOPIC: ClassVar[InputTopic] = "events"


class Upgrade(BaseEvent):
    """From this record on, the shard follows this version of the rules."""

    type: Literal["upgrade"] = "upgrade"
    rules: Natural


class Gate(BaseEvent):
    """The shard's owner held commands from an earlier point: after `work` items of the record at `offset`.

    With a `control`, it held those that this covers. With none, it was behind, and held all until this record.
    But with `begun`, it found that the pauses which begin by that time had begun. And with `rules`, the shard was
    new: it had that version, and the controls in `opening`, before its first record.
    """

    type: Literal["gate"] = "gate"
    number: Natural
    offset: Natural
    work: Natural
    control: Pause | Policy | Enforce | None = Field(None, discriminator="type")
    control_offset: Natural = 0
    begun: Natural | None = None
    rules: Natural | None = None
    opening: list[Annotated[Policy | Enforce, Field(discriminator="type")]] | None = None


class Relayed(BaseEvent):
    """The nodes topic has been relayed up to `position`, and with that all that entered it before `heard_to`."""

    type: Literal["relayed"] = "relayed"
    position: Natural
    heard_to: Natural
    used: list[tuple[Name, Name, Name, Natural]] = Field(
        default_factory=list, description="The node, key, session and `sent` of each session's latest record."
    )


InternalEvent = (
    DamagedIntent
    | DamagedJob
    | DamagedGroup
    | NodeReport
    | NodeReleased
    | NodeNote
    | Barrier
    | BarrierReply
    | SettledSync
    | SightingEvent
)
# Only a record that a worker has signed is read as one of these.
OwnerEvent = Upgrade | Gate | Relayed
AnyEvent = Event | InternalEvent | OwnerEvent
