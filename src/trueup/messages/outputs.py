"""What trueup publishes."""

from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, ConfigDict, Field

from trueup.messages.fields import Action, Model, Outcome, Resources, open_choice
from trueup.messages.reasons import FindingKind, Hold, Reason

# A reader must not lose a command because a later release gave it a new reason.
_LATER = "comes from a bridge or a later release"
OpenReason = Annotated[str, open_choice(Reason, _LATER)]
OpenFindingKind = Annotated[str, open_choice(FindingKind, _LATER)]
OpenHold = Annotated[str, open_choice(Hold, _LATER)]


class Cause(Model):
    """The journal record at which the command began to be called for."""

    partition: int
    offset: int


class Command(Model):
    """A correction, for an executor (`kill`, `release`, `probe`) or for the scheduler."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    type: Literal["command"] = "command"
    id: str = Field(
        description="The same on every try. The same command, called for again later, gets a new one."
    )
    action: Action
    reason: OpenReason
    job: str | None = None
    task: str | None = None
    attempt: int | None = None
    node: str | None = None
    slot: int | None = None
    group: str | None = None
    spec: Any = None
    outcome: Outcome | None = None
    force: bool | None = None
    approved_by: str | None = Field(None, description="Who let it go, if it waited for a person.")
    witness: bool | None = Field(None, description="It is for the node's witness, and nobody else.")
    seen_as: str | None = Field(None, description="For a witness's `kill`: its own name for the task.")
    copies: list[str] | None = Field(None, description="For a witness's `kill`: the only copies to end.")
    unconfirmed: bool | None = Field(
        None, description="For `kill`: only the node says that the task is there, so act nowhere else."
    )
    try_: int = Field(1, alias="try")
    time: AwareDatetime
    expires: AwareDatetime = Field(description="Drop the command after this time.")
    why: str
    cause: Cause

    @property
    def key(self) -> str:
        """The Kafka key."""
        return self.job or self.node or ""

    @property
    def for_executor(self) -> bool:
        return self.action in ("kill", "release", "probe")


class Finding(Model):
    """Something that trueup noticed, or a command that it held back."""

    type: Literal["finding"] = "finding"
    kind: OpenFindingKind
    job: str | None = None
    task: str | None = None
    attempt: int | None = None
    node: str | None = None
    slot: int | None = None
    group: str | None = None
    action: Action | None = None
    reason: OpenReason | None = None
    by: OpenHold | None = Field(None, description="For `held`: what holds the command back.")
    resources: Resources | None = Field(None, description="What an orphan holds, or held.")
    since: AwareDatetime | None = Field(None, description="When it became an orphan or a ghost.")
    command: str | None = Field(
        None, description="For `stuck`, `refused`, and a hold that a person can lift: the command's `id`."
    )
    time: AwareDatetime
    why: str

    @property
    def key(self) -> str:
        """The Kafka key."""
        return self.job or self.node or ""
