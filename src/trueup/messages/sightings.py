"""What the two stages tell each other of witnesses. These are read only from records that carry an origin."""

from typing import ClassVar, Literal

from trueup.messages.events import BaseEvent, InputTopic, JobEvent, NodeEvent, Scope
from trueup.messages.fields import Name, Natural
from trueup.messages.witness import SeenTask

WitnessState = Literal["watching", "unlisted", "blind", "silent", "forgotten"]


class KnownAs(BaseEvent):
    """A record has this name on its node. With `live` unset, trueup has forgotten it."""

    type: Literal["known_as"] = "known_as"
    seen_as: Name
    job: Name
    task: Name
    attempt: Natural
    live: bool | None = None


class Untraced(BaseEvent):
    """Whether a partition has an open record with no footprint, which any task with no record might belong to."""

    type: Literal["untraced"] = "untraced"
    some: bool


class LookWanted(NodeEvent):
    """A partition waits for the next word of this node's witness."""

    type: Literal["look_wanted"] = "look_wanted"


class Sighted(JobEvent):
    """What a witness now sees of a task, under its record's names. With no `seen`, nothing is left there."""

    type: Literal["sighted"] = "sighted"
    task: Name
    node: Name
    seen_as: Name
    seen: SeenTask | None = None
    key_id: str | None = None
    """Of the key that the witness signs with."""


class WitnessReport(NodeEvent):
    """A witness as the cluster stage knows it. If it has `looked`, it has done so just now."""

    type: Literal["witness_report"] = "witness_report"
    state: WitnessState
    system: Name | None = None
    obeys: bool = False
    looked: bool = False

    _TOPIC: ClassVar[InputTopic] = "events"


class Covered(BaseEvent):
    """The latest sync's scope, and whether any partition has a record with no footprint."""

    type: Literal["covered"] = "covered"
    scope: Scope | None = None
    untraced: bool = False

    _TOPIC: ClassVar[InputTopic] = "events"


SightingEvent = KnownAs | Untraced | LookWanted | Sighted | WitnessReport | Covered
