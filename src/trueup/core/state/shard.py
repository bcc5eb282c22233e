"""Rows that belong to a partition as a whole."""

from typing import Any, ClassVar

from msgspec import Struct, field

from trueup.core.state import keys
from trueup.core.state.base import EventOrder, Row, Subject
from trueup.core.state.keys import name, rising


class Progress(Row):
    """Where a fold is, even in the middle of a record."""

    TAG: ClassVar[bytes] = b"M"

    partitions: int
    clock: int = 0
    serial: int = 0
    scans: int = field(default=0, name="sweeps")
    review_queue: list[bytes] = field(default_factory=list, name="agenda")
    high_water: dict[str, tuple[int, int]] = field(default_factory=dict)

    offset: int = -1
    applied: bool = False
    event_time: int = field(default=0, name="moment")
    forwards_made: int = 0
    commands_begun: int = field(default=0, name="needs_begun")
    sync_time: int | None = None
    sync_epoch: int | None = None


class Scan(Row):
    """A fan-out under way: `visit` is done to each member of a bucket, from `cursor`. They form a stack."""

    TAG: ClassVar[bytes] = b"F"

    depth: int
    visit: str
    over: bytes
    cursor: bytes
    stop: bytes | None = None
    about: str = ""

    def suffix(self) -> bytes:
        return rising(self.depth)


class PauseRule(Struct, frozen=True, omit_defaults=True):
    jobs: str
    paused: bool
    by: str | None = None
    why: str | None = None


class Controls(Row):
    """What operators have set."""

    TAG: ClassVar[bytes] = b"C"

    policy: dict[str, Any] = field(default_factory=dict)
    pauses: tuple[PauseRule, ...] = ()


class Totals(Row):
    """A job stage's counters, and what the latest sync said."""

    TAG: ClassVar[bytes] = b"Z"

    live: int = 0
    unknown: int = 0
    has_known_a_node: bool = False
    unknown_nodes: int = 0
    down_nodes: int = 0
    inventories: int = 0
    epoch: int = 0
    synced_at: int | None = None
    cluster_live: int = 0
    cluster_unknown: int = 0
    mass_unknown: bool = False


class PendingSync(Struct, omit_defaults=True):
    time: int
    epoch: int | None
    barrier: int = 0
    answered: tuple[int, ...] = ()
    live: int = 0
    unknown: int = 0


class ClusterCounters(Row):
    """The cluster stage's counters, and the syncs that it has not yet settled."""

    TAG: ClassVar[bytes] = b"Y"

    nodes_in_service: int = field(default=0, name="standing_nodes")
    unknown_nodes: int = 0
    mass_silence: bool = False
    silence_ended_at: int = 0
    sync: EventOrder | None = None
    policy: EventOrder | None = None
    pauses: dict[str, EventOrder] = field(default_factory=dict)
    in_flight: PendingSync | None = None
    waiting: PendingSync | None = None


class Budget(Subject):
    """The first tries of budgeted kills in the last minute, as times and counts."""

    TAG: ClassVar[bytes] = b"B"

    spent: list[tuple[int, int]] = field(default_factory=list)
    total: int = 0

    def turn(self) -> bytes:
        return keys.EARLY_TURN


class GivenFinding(Subject):
    """A finding that has been given, and has no other row to remember that."""

    TAG: ClassVar[bytes] = b"O"

    about: str

    def suffix(self) -> bytes:
        return name(self.about)
