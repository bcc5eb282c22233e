"""Rows that belong to a partition as a whole."""

from typing import Any, ClassVar

from msgspec import Struct, field

from trueup.core.state import keys
from trueup.core.state.base import EventOrder, Row, Subject
from trueup.core.state.keys import name, rising
from trueup.messages.controls import LevelRule, PauseRule


class Progress(Row):
    """Where a shard is, even in the middle of a record."""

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

    rules: int = 1
    # The items of work done for the record in hand. Format 1 does not count them.
    work: int | None = None
    # Log time is the broker's time plus `skew`, which grows when the broker's clock steps back.
    broker_time: int = 0
    skew: int = 0
    stepped_at: int = 0
    # The part of `skew` that the latest step back added.
    latest_step: int = 0
    # The log time at which a clock that had stepped back was last put right.
    put_right_at: int = 0
    # Where a worker writes ticks, a long gap between records is an outage or a leap of the broker's clock.
    has_ticks: bool = False
    gap: int = 0
    gap_ended_at: int = 0
    stale: dict[str, int] = field(default_factory=dict)

    def after_gap(self, timeout: int) -> int:
        """When a timeout has run out even if no time really passed in the latest gap."""
        return self.gap_ended_at + min(self.gap, timeout)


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


class WaitingScan(Struct, frozen=True, array_like=True):
    visit: str
    over: bytes
    cursor: bytes
    stop: bytes | None
    about: str


class Sweep(Subject):
    """A change of policy that has not yet reached every row."""

    TAG: ClassVar[bytes] = b"L"

    # How much more the slice in hand may do. Between slices, the scans wait here.
    left: int = 0
    waiting: tuple[WaitingScan, ...] = ()
    has_waited: bool = False
    # `at_most_one` has changed, so the counters of a job that has it may still miss work that is running.
    changes_exclusion: bool = False


class Controls(Row):
    """What operators have set."""

    TAG: ClassVar[bytes] = b"C"

    policy: dict[str, Any] = field(default_factory=dict)
    pauses: tuple[PauseRule, ...] = ()
    levels: tuple[LevelRule, ...] = ()


class EarlyControl(Struct, frozen=True, omit_defaults=True):
    """A control that is at this offset of the cluster topic, and has not reached the shard."""

    offset: int
    pause: PauseRule | None = None
    policy: dict[str, Any] | None = None
    level: LevelRule | None = None


class Gates(Row):
    """What the shard's owner has seen ahead of the record in hand."""

    TAG: ClassVar[bytes] = b"H"

    closed: int = 0
    # The number of the gate whose record ends the catching up.
    behind_until: int | None = None
    behind_reported: bool = False
    early: tuple[EarlyControl, ...] = ()
    last_control: int = -1
    # The pauses that begin by this time of the broker's have begun, although log time may not have come so far.
    begun: int = 0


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
    contested: str | None = None
    reset_epoch: int | None = None
    set_aside: int = 0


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
    levels: dict[str, EventOrder] = field(default_factory=dict)
    in_flight: PendingSync | None = None
    waiting: PendingSync | None = None
    # The latest sync of an epoch below the highest, as its epoch and time.
    rival: tuple[int, int] | None = None
    # After a reset, until a higher epoch syncs: the true epoch, and the one that was forgotten.
    reset: tuple[int, int] | None = None


class Budget(Subject):
    """The first tries in the last minute, as times and counts: of one job's disruptions, or of budgeted kills."""

    TAG: ClassVar[bytes] = b"B"

    spent: list[tuple[int, int]] = field(default_factory=list)
    total: int = 0
    job: str | None = None

    def suffix(self) -> bytes:
        return b"" if self.job is None else name(self.job)

    def turn(self) -> bytes:
        return keys.EARLY_TURN


class GivenFinding(Subject):
    """A finding that has been given, and has no other row to remember that."""

    TAG: ClassVar[bytes] = b"O"

    about: str

    def suffix(self) -> bytes:
        return name(self.about)
