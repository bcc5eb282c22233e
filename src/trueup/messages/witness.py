"""What a witness tells trueup. It all goes to the cluster topic, so that one node's word stays in order."""

from typing import ClassVar, Literal

from pydantic import Field

from trueup.messages import limits
from trueup.messages.events import Heartbeat, InputTopic, Inventory, Status
from trueup.messages.fields import Model, Name, Natural, Note, Resources, Time


class Copy(Resources):
    """Processes of one task that can be killed apart from its others, such as a container."""

    id: Name = Field(description="It stays the same while the copy lives, and is never used again.")
    part: Name | None = Field(None, description="Two copies of the same part are the same work twice.")
    attempt: Natural | None = None
    helper: bool = Field(False, description="It is not the work itself, as a pod's sandbox is not.")
    owned: bool | None = Field(
        None, description="True if the scheduler's agent controls it, false if it is proved left over."
    )
    started: Time | None = Field(None, description="By the node's clock.")


class SeenTask(Model):
    """All that is on a node of one task."""

    task: Name = Field(description="The node's name for it, which a record gives as `footprint.seen_as`.")
    job: Name | None = Field(None, description="It counts only if no record has that `seen_as`.")
    namespace: Name | None = None
    name: Name | None = Field(None, description="A readable name, for a task that has no record.")
    local: bool = Field(False, description="The node runs it by itself, so it needs no record.")
    copies: list[Copy] = Field(max_length=limits.MAX_COPIES, fail_fast=True)


class WitnessHeartbeat(Heartbeat):
    """The witness has just looked, and has sent every change. It says nothing of the node's health."""

    witness: Literal[True] = True


class WitnessStatus(SeenTask, Status):
    """One task has changed. With `lost`, nothing of it is left on the node."""

    witness: Literal[True] = True
    node: Name
    state: Literal["running", "lost"] = "running"
    copies: list[Copy] = Field(default_factory=list, max_length=limits.MAX_COPIES, fail_fast=True)

    _TOPIC: ClassVar[InputTopic] = "cluster"

    @property
    def key(self) -> str:
        return self.node


class WitnessInventory(Inventory):
    """One look at a node."""

    witness: Literal[True] = True
    system: Name | None = Field(None, description="The scheduler whose tasks it knows how to find.")
    obeys: bool = Field(False, description="It carries out kills.")
    tasks: list[SeenTask] = Field(max_length=limits.MAX_INVENTORY_ENTRIES, fail_fast=True)  # type: ignore[assignment]
    error: Note | None = Field(None, description="Why the look is partial.")


WITNESS_TYPES: dict[str, type[WitnessHeartbeat | WitnessStatus | WitnessInventory]] = {
    "heartbeat": WitnessHeartbeat,
    "status": WitnessStatus,
    "inventory": WitnessInventory,
}
