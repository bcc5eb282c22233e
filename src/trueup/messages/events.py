"""What schedulers, executors and operators tell trueup."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from trueup.messages import limits
from trueup.messages.fields import (
    Count,
    Duration,
    Integer,
    Labels,
    Model,
    Name,
    Natural,
    NodeState,
    Note,
    OpenTaskState,
    OpenWant,
    Outcome,
    Spec,
    Time,
)
from trueup.messages.reasons import Level
from trueup.messages.selector import parse_selector
from trueup.messages.settings import ClusterSettings, JobSettings
from trueup.messages.signing import PublicKey, SignedWith
from trueup.messages.text import clipped
from trueup.messages.versions import NEWEST

InputTopic = Literal["events", "cluster"]
PAUSE_TIMING = ("begins", "lasts", "scheduled")


class BaseEvent(Model):
    type: str
    time: Time | None = Field(
        None, description="When the log received it. On Kafka, the broker's time replaces it."
    )
    seq: Integer | None = Field(None, description="Grows with each change of this subject at its sender.")
    at: Time | None = Field(
        None, description="The sender's clock. It only puts one subject's events in order."
    )

    _TOPIC: ClassVar[InputTopic] = "cluster"

    @property
    def topic(self) -> InputTopic:
        """The input topic that this event belongs on."""
        return self._TOPIC

    @property
    def key(self) -> str:
        """The Kafka key."""
        return self.type


class JobEvent(BaseEvent):
    job: Name

    _TOPIC: ClassVar[InputTopic] = "events"

    @property
    def key(self) -> str:
        return self.job


class NodeEvent(BaseEvent):
    node: Name
    signed_with: SignedWith = None

    @property
    def key(self) -> str:
        return self.node


class Job(JobEvent):
    """A job's whole definition. With `count`, trueup keeps that many tasks."""

    type: Literal["job"] = "job"
    epoch: Natural = 0
    kind: Literal["service", "batch"] = "service"
    count: Count | None = None
    surge: Count = Field(0, description="How many more than `count` may run before any is surplus.")
    stopped: bool = False
    deleted: bool = False
    spec: Spec = Field(None, description="Any JSON. It is passed on in `place`.")
    policy: JobSettings | None = None


class Footprint(Model):
    """What a witness should find of one attempt."""

    seen_as: Name = Field(description="The name by which a node knows it.")
    nodes: list[Name] = Field(
        default_factory=list, max_length=limits.MAX_NODES_OF_TASK, description="All, if it has several."
    )
    copies: list[Name] = Field(
        default_factory=list,
        max_length=limits.MAX_COPIES,
        description="The ids of all the copies that the scheduler owns.",
    )
    started: Time | None = Field(None, description="When this run began, by the scheduler's clock.")
    may_idle: bool = Field(False, description="It may rightly have no process now.")
    spare: bool = Field(False, description="Nothing that a witness finds of it is drift.")
    spare_parts: list[Name] = Field(
        default_factory=list, max_length=limits.MAX_COPIES, description="Those that may outlive the record."
    )


class Intent(JobEvent):
    """The scheduler's whole record of one attempt."""

    type: Literal["intent"] = "intent"
    epoch: Natural = 0
    task: Name
    attempt: Natural = 0
    want: OpenWant
    hold: bool = Field(False, description="The record stays, but the work should not run.")
    node: Name | None = None
    slot: Natural | None = None
    after: Name | None = Field(None, description="A task of this job that must end first.")
    group: Name | None = None
    outcome: Outcome | None = None
    footprint: Footprint | None = None


class Status(BaseEvent):
    """What an executor really finds of one attempt."""

    type: Literal["status"] = "status"
    job: Name | None = Field(
        None, description="Without it, the task is reported as `unattributed` and left alone."
    )
    task: Name
    attempt: Natural = 0
    state: OpenTaskState
    node: Name | None = None
    message: Note | None = None
    signed_with: SignedWith = None

    _TOPIC: ClassVar[InputTopic] = "events"

    @property
    def key(self) -> str:
        return self.job or self.task


class AboutCommands(BaseEvent):
    job: Name | None = None
    node: Name | None = None

    @model_validator(mode="after")
    def _names_its_subject(self) -> Self:
        if self.job is None and self.node is None:
            raise ValueError("job is missing (or node, in the answer to a node's probe)")
        return self

    @property
    def topic(self) -> InputTopic:
        return "events" if self.job else "cluster"

    @property
    def key(self) -> str:
        return self.job or self.node or ""


class Ack(AboutCommands):
    """The answer to a command. It names the command's job or, for a node's probe, the node."""

    type: Literal["ack"] = "ack"
    command: Name = Field(description="The command's `id`.")
    result: Literal["done", "refused", "failed"]
    message: Note | None = None
    signed_with: SignedWith = None


class Approval(AboutCommands):
    """A person lets these held commands of one job or node go, or rejects them."""

    type: Literal["approval"] = "approval"
    commands: list[Name] = Field(
        min_length=1, max_length=limits.MAX_APPROVED_COMMANDS, fail_fast=True, description="Each one's `id`."
    )
    approved: bool
    by: Note | None = None
    why: Note | None = None


class Heartbeat(NodeEvent):
    """The node is alive."""

    type: Literal["heartbeat"] = "heartbeat"
    labels: Labels | None = None


class Node(NodeEvent):
    """A node's state, as the scheduler or an operator knows it. `gone` means proved off."""

    type: Literal["node"] = "node"
    state: NodeState
    labels: Labels | None = None


class InventoryEntry(Model):
    """One attempt that is on a node."""

    job: Name
    task: Name
    attempt: Natural = 0
    state: OpenTaskState = "running"


class Inventory(NodeEvent):
    """Everything on a node. Send it only after the node's earlier statuses were acknowledged."""

    type: Literal["inventory"] = "inventory"
    tasks: list[InventoryEntry] = Field(max_length=limits.MAX_INVENTORY_ENTRIES, fail_fast=True)
    partial: bool = Field(False, description="Something may be left out, so this proves no omission.")


def _checked_selector(text: str) -> str:
    parse_selector(text)
    return text


class Group(BaseEvent):
    """Run this job on every node that matches."""

    type: Literal["group"] = "group"
    epoch: Natural = 0
    group: Name
    job: Name | None = None
    selector: list[Annotated[Name, AfterValidator(_checked_selector)]] = Field(
        default_factory=list, max_length=limits.MAX_SELECTORS
    )
    deleted: bool = False

    @model_validator(mode="after")
    def _selects(self) -> Self:
        # An empty selector matches nothing, so taking a forgotten one as empty would kill the group's tasks.
        if not self.deleted and "selector" not in self.model_fields_set:
            raise ValueError("selector is missing")
        return self

    @property
    def key(self) -> str:
        return self.group


class Scope(Model):
    """The work of which the scheduler's records are whole, so that a task with none is an orphan."""

    system: Name | None = Field(None, description="As its witnesses give it.")
    namespaces: list[Name] | None = Field(
        None, max_length=limits.MAX_NAMESPACES, description="Without it, all."
    )
    patience: Duration | None = Field(None, description="For the tasks whose job has none of its own.")


class Sync(BaseEvent):
    """All that the scheduler has decided so far is in the log."""

    type: Literal["sync"] = "sync"
    epoch: Natural = 0
    scope: Scope | None = None


class Policy(BaseEvent, ClusterSettings):
    """Replaces the policy. What it leaves out returns to its default."""

    type: Literal["policy"] = "policy"
    jobs: Annotated[dict[Name, JobSettings], Field(max_length=limits.MAX_GLOBS)] | None = Field(
        None, description="Settings for the jobs that match each glob."
    )
    by: Note | None = None
    why: Note | None = None

    def written(self) -> dict[str, Any]:
        globs = (
            {} if self.jobs is None else {"jobs": {glob: each.written() for glob, each in self.jobs.items()}}
        )
        return super().written() | globs

    def ignored(self) -> list[str]:
        return super().ignored() + [name for each in (self.jobs or {}).values() for name in each.ignored()]

    @field_validator("jobs", mode="before")
    @classmethod
    def _bounded(cls, globs: Any, info: ValidationInfo) -> Any:
        """Before any is read, since the search for each unknown name's nearest setting is slow."""
        if not isinstance(globs, dict):
            return globs
        if len(globs) > limits.MAX_GLOBS:
            raise ValueError(f"{len(globs)} globs, over the limit of {limits.MAX_GLOBS}")
        rules = info.context or NEWEST
        unknown = [name for each in globs.values() for name in JobSettings.unknown_names(each, rules)]
        if len(unknown) > limits.MAX_UNKNOWN_SETTINGS:
            raise ValueError(
                f"{len(unknown)} fields are not settings, such as {clipped(str(unknown[0]), 60)!r}"
            )
        return globs


class Pause(BaseEvent):
    """Withholds, or lets go, the commands of the jobs that match. No policy lifts it."""

    type: Literal["pause"] = "pause"
    paused: bool
    jobs: Name = "*"
    by: Note | None = None
    why: Note | None = None
    begins: Time | None = Field(
        None, description="When the pause begins, by the broker's clock. By default at once."
    )
    lasts: Duration | None = Field(
        None, gt=0, description="How long after it begins the pause ends by itself."
    )
    scheduled: bool | None = Field(
        None, description="A resume also calls off the pauses that have yet to begin."
    )

    @model_validator(mode="before")
    @classmethod
    def _as_its_version_reads_it(cls, given: Any, info: ValidationInfo) -> Any:
        if (info.context or NEWEST).timed_pauses or not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if name not in PAUSE_TIMING}

    @model_validator(mode="after")
    def _is_timed_sensibly(self) -> Self:
        if self.paused and self.scheduled:
            raise ValueError("scheduled is only for a resume")
        if not self.paused and (self.begins or self.lasts):
            raise ValueError("a resume takes effect at once, so it has no begins or lasts")
        return self


class Enforce(BaseEvent):
    """Sets the level of the jobs that match: which reasons their commands may have. No policy changes it."""

    type: Literal["enforce"] = "enforce"
    level: Level
    jobs: Name = "*"
    by: Note | None = None
    why: Note | None = None


class Reset(BaseEvent):
    """With `epoch`: that is the scheduler's true epoch, so forget any higher one. With `job`: take it up again."""

    type: Literal["reset"] = "reset"
    epoch: Natural | None = None
    job: Name | None = None
    by: Note | None = None
    why: Note | None = None

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if (self.epoch is None) == (self.job is None):
            raise ValueError("give either epoch or job")
        return self

    @property
    def topic(self) -> InputTopic:
        return "events" if self.job else "cluster"

    @property
    def key(self) -> str:
        return self.job or self.type


class NoticeEvent(JobEvent):
    """Something wrong that only the sender can see. It gives one finding, and never a command."""

    type: Literal["notice"] = "notice"
    kind: Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]
    why: Note = ""
    task: Name | None = None
    attempt: Natural | None = None
    node: Name | None = None
    slot: Natural | None = None
    cleared: bool = Field(False, description="It is over, so the next such notice gives a finding again.")


class NodeKey(NodeEvent):
    """Lets the holder of this key speak for the node. With `revoked` and no key, it revokes all of the node's."""

    type: Literal["node_key"] = "node_key"
    public_key: PublicKey | None = Field(None, description="Ed25519, as 64 hexadecimal digits.")
    revoked: bool = False
    by: Note | None = None
    why: Note | None = None

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if self.public_key is None and not self.revoked:
            raise ValueError("public_key is missing")
        return self


class Tick(BaseEvent):
    """Time has passed."""

    type: Literal["tick"] = "tick"


class Start(BaseEvent):
    """A worker has taken over this partition."""

    type: Literal["start"] = "start"
    rules: Natural | None = Field(None, description="The worker's version of the rules. It decides nothing.")
    partitions: Natural | None = Field(None, description="How many partitions the journal has.")

    _TOPIC: ClassVar[InputTopic] = "events"


Event = (
    Job
    | Intent
    | Status
    | Ack
    | Heartbeat
    | Node
    | Inventory
    | Group
    | Sync
    | Policy
    | Pause
    | Tick
    | Start
    | Reset
    | NoticeEvent
    | NodeKey
    | Enforce
    | Approval
)
