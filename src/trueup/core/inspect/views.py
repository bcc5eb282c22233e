"""A task, job, slot or node, as its last review left it."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

from trueup.core.state.attempts import Found
from trueup.core.state.footprints import Resources
from trueup.core.state.nodes import REACHABLE
from trueup.messages.fields import NodeState

Verdict = Literal[
    "agreed", "waiting", "missing", "unwanted", "unknown", "exempt", "duplicate", "stranded", "closing", "over"
]  # fmt: skip


class CommandView(NamedTuple):
    id: str
    action: str
    reason: str
    state: Literal["open", "held", "stuck"]
    held_by: str | None
    since: int
    tries: int
    first_try: int
    last_try: int
    approval: str | None = None
    """`awaited`, `given` or `refused`, once it has been put before a person."""
    decided_by: str | None = None


class Doubt(NamedTuple):
    name: str
    since: int
    confirmed: bool


class View(Struct, frozen=True, gc=False):
    job: str | None
    task: str | None
    node: str | None
    commands: tuple[CommandView, ...]
    doubts: tuple[Doubt, ...]
    holds: tuple[str, ...]
    """The holds that act before there is a command to hold."""


class TaskView(View, frozen=True):
    """One attempt of a task."""

    job: str
    task: str
    attempt: int
    verdict: Verdict
    want: str | None
    on_hold: bool
    found: Found
    state: str | None
    """What it was last reported as: its outcome, if it has one."""
    omitted: bool
    """Its node has looked for it and not found it."""
    zombie: bool
    unreadable: bool
    reused: bool
    witnessed: str | None = None
    """`seen` or `condemned` if a witness sees it; `absent`, and then `ghost`, if one should and does not."""
    also_on: tuple[str, ...] = ()
    """The other nodes that report it alive."""
    unheard: bool = False
    """It has long waited for a node that has never spoken."""

    @property
    def is_alive(self) -> bool:
        return self.found == "alive" or self.zombie


class JobView(View, frozen=True):
    job: str
    declared: bool
    stopped: bool
    count: int | None
    active: int
    attempts: int
    policy: dict[str, Any] | None
    set_aside: bool
    unreadable: bool


class SlotView(View, frozen=True):
    job: str
    slot: int
    done: bool
    gave_up: bool
    failures_in_a_row: int


class PlacementView(View, frozen=True):
    """A node that lacks a group's job."""

    job: str
    node: str


class NodeView(View, frozen=True):
    node: str
    state: NodeState | None
    since: int
    heard_at: int | None
    """None for a node that sends no heartbeats."""
    labels: dict[str, str]
    declared: bool
    """A node event has said that it is in this state."""
    speaks_while_gone: bool

    @property
    def is_reachable(self) -> bool:
        return self.state in REACHABLE


class SightingView(View, frozen=True):
    """What a witness sees of one task on one node."""

    job: str
    task: str
    node: str
    attempt: int
    seen_as: str
    verdict: Literal["agreed", "unjudged", "orphan", "duplicate"]
    reason: str | None
    fault: str
    in_question: tuple[str, ...]
    """The ids of the copies that the fault is about."""
    resources: Resources
    """What the task holds on the node or, once it is drift, what those copies do."""
    drift_since: int | None
    """None until the fault has lasted long enough to be reported."""
    counted: bool
    """The view of its attempt already counts as that drift."""
    copies: tuple[str, ...]

    @property
    def trouble(self) -> Verdict | None:
        if self.drift_since is None or self.counted:
            return None
        return "unknown" if self.reason == "unknown_task" else "unwanted"


class WitnessView(View, frozen=True):
    node: str
    state: str
    """`watching`, `unlisted` until its inventory comes, `blind` or `silent`."""
    system: str | None
    obeys: bool
    heard_at: int
    error: str | None
    is_blind: bool
    """It sees only part of its node, or what it sees cannot be used."""
