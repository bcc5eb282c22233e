"""Jobs, their slots, and the groups that place them."""

from typing import Any, ClassVar, Final

from msgspec import field

from trueup.core.state import keys
from trueup.core.state.base import EventOrder, Row, Subject
from trueup.core.state.keys import Entry, name, rising

# Why a slot is vacant, in the order in which they take room.
VACATED: Final = 0
EMPTY: Final = 1

AttemptName = tuple[str, int]


class Job(Subject):
    TAG: ClassVar[bytes] = b"J"

    job: str

    declared: bool = False
    batch: bool = False
    count: int | None = None
    surge: int = 0
    stopped: bool = False
    policy: dict[str, Any] | None = None
    has_spec: bool = False
    order: EventOrder | None = field(default=None, name="stamp")
    changed_at: int = 0
    unreadable: bool = False
    unreadable_may_restrain: bool = False
    unreadable_order: EventOrder | None = None

    # How many of its attempts, tasks, groups and slots are each of these.
    attempts: int = 0
    in_use: int = 0
    taking_room: int = 0
    adoptable: int = 0
    successors: int = 0
    needs_slot: int = field(default=0, name="unseated")
    active: int = field(default=0, name="holders")
    surplus: int = field(default=0, name="picked")
    task_rows: int = 0
    sightings: int = 0
    groups: int = 0
    vacant: int = 0
    vacated_without_room: int = field(default=0, name="left_without_room")
    with_room: int = 0
    given_up: int = 0

    # Every slot below the frontier has a row, so that a count of a million costs nothing until it is placed.
    frontier: int = 0
    unbalanced: bool = False
    balance_at_sync: bool = False
    quiet: bool = False

    set_aside: bool = False
    # In a record that makes much work: its offset, the log time, and how many more reviews the job may have then.
    allowance: tuple[int, int, int] | None = None

    @property
    def kept_count(self) -> int | None:
        """How many tasks trueup keeps, if it keeps any."""
        return None if self.stopped else self.count

    def suffix(self) -> bytes:
        return name(self.job)

    def names(self) -> dict[str, Any]:
        return {"job": self.job}

    def entries(self, key: bytes) -> list[Entry]:
        entries = Subject.entries(self, key)
        if self.unbalanced:
            entries.append((keys.DUE, rising(0) + keys.EARLY_TURN + key))
        if self.balance_at_sync and self.sync_due != 0:
            entries.append((keys.SYNC_DUE, rising(0) + key))
        return entries


class Spec(Row):
    """Apart from its job, whose counters change with every task."""

    TAG: ClassVar[bytes] = b"E"

    job: str
    spec: Any

    def suffix(self) -> bytes:
        return name(self.job)


class Slot(Subject):
    TAG: ClassVar[bytes] = b"S"

    job: str
    number: int

    active: int = field(default=0, name="holders")
    running: int = 0
    to_replace: int = field(default=0, name="leavers")
    may_be_running: int = 0

    completed: bool = False
    failures: int = 0
    failures_in_a_row: int = 0
    failed_at: int = 0

    done: bool = False
    gave_up: bool = False
    vacancy: int | None = None
    vacant_since: int = 0
    has_room: bool = False
    best_active: AttemptName | None = field(default=None, name="best_holder")
    newest_to_replace: AttemptName | None = field(default=None, name="newest_leaver")
    handing_over: bool = False

    def bucket(self) -> bytes:
        return slots_of(self.job)

    def suffix(self) -> bytes:
        return rising(self.number)

    def key(self) -> bytes:
        return slot_key(self.job, self.number)

    def names(self) -> dict[str, Any]:
        return {"job": self.job, "slot": self.number}

    def entries(self, key: bytes) -> list[Entry]:
        entries = Subject.entries(self, key)
        if self.vacancy is not None:
            job, claim = name(self.job), bytes([self.vacancy]) + rising(self.number)
            entries.append((keys.VACANT + job, claim + key))
            if self.has_room:
                entries.append((keys.WITH_ROOM + job, keys.reversed_order(claim) + key))
            else:
                entries.append((keys.WITHOUT_ROOM + job, claim + key))
        return entries


class Group(Subject):
    """Every partition has every group. A deleted one names no job."""

    TAG: ClassVar[bytes] = b"G"

    group: str
    order: EventOrder = field(name="stamp")
    job: str | None = None
    selector: tuple[str, ...] = ()
    deleted: bool = False
    job_is_here: bool = False
    unreadable: bool = False
    unreadable_order: EventOrder | None = None

    def suffix(self) -> bytes:
        return name(self.group)

    def entries(self, key: bytes) -> list[Entry]:
        entries = Subject.entries(self, key)
        if self.job_is_here and self.job is not None:
            entries += [(keys.GROUPS_OF + name(self.job), key), (keys.LOCAL_GROUPS, key)]
        return entries


class Placement(Subject):
    """A node that lacks a group's job."""

    TAG: ClassVar[bytes] = b"P"

    job: str
    node: str

    def suffix(self) -> bytes:
        return name(self.job) + name(self.node)

    def names(self) -> dict[str, Any]:
        return {"job": self.job, "node": self.node}


def slot_key(job: str, number: int) -> bytes:
    return f"S{job}".encode() + b"\xff" + number.to_bytes(8)


def slots_of(job: str) -> bytes:
    return Slot.TAG + name(job)
