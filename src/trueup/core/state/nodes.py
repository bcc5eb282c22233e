"""Nodes, as each stage knows them."""

from typing import Any, ClassVar, Final

from msgspec import field

from trueup.core.state import keys
from trueup.core.state.base import EventOrder, Subject
from trueup.core.state.keys import Entry, name, rising
from trueup.messages.fields import NodeState

REACHABLE: Final = ("up", "draining")
OFF: Final = ("down", "gone")


class WatchedNode(Subject):
    """The cluster stage's record."""

    TAG: ClassVar[bytes] = b"W"

    node: str
    state: NodeState | None = None
    state_since: int = 0
    draining: bool = False
    labels: dict[str, str] | None = None
    # A node event gave them, so the node's own signed word does not change them.
    labels_given: bool = False
    last_node_event: EventOrder | None = field(default=None, name="told")
    inventory: EventOrder | None = None
    sends_heartbeats: bool = False
    heard_at: int = 0
    owes_inventory: bool = False
    revision: int = 0
    released_by: tuple[int, ...] = ()
    idle_in: tuple[int, ...] = ()
    # Long silent, with no task in any partition. It counts neither for nor against mass silence.
    idle: bool = False
    listed_early: bool = False
    spoke_while_gone: bool = False

    def suffix(self) -> bytes:
        return name(self.node)

    def names(self) -> dict[str, Any]:
        return {"node": self.node}

    def turn(self) -> bytes:
        # All who fall silent at one moment are counted before any of them goes down.
        return keys.EARLY_TURN if self.state in REACHABLE else keys.NORMAL_TURN

    def entries(self, key: bytes) -> list[Entry]:
        entries = Subject.entries(self, key)
        if self.state == "unknown":
            entries.append((keys.UNKNOWN_NODES, key))
        return entries


class Node(Subject):
    """A job stage's copy."""

    TAG: ClassVar[bytes] = b"N"

    node: str
    state: NodeState
    revision: int = 0
    labels: dict[str, str] | None = None
    inventory: EventOrder | None = None
    gone_at: int = 0
    spoke_while_gone: bool = False
    # The revision whose inventory came too early to prove a loss.
    listed_early: int = 0
    # The latest inventory that agreed with the rows, and its number among the partition's.
    agreed: EventOrder | None = None
    agreed_in: int = 0

    def suffix(self) -> bytes:
        return name(self.node)

    def entries(self, key: bytes) -> list[Entry]:
        entries = Subject.entries(self, key)
        if self.state in REACHABLE:
            entries.append(
                (keys.BY_INVENTORY, rising(self.inventory.time + 1 if self.inventory else 0) + key)
            )
        return entries
