"""What is known of tasks."""

from typing import Any, ClassVar, Final, Literal

from msgspec import Struct, field

from trueup.core.state import keys
from trueup.core.state.base import EventOrder, Row, Subject
from trueup.core.state.footprints import Footprint
from trueup.core.state.keys import Entry, falling, name, rising
from trueup.messages.fields import Outcome, Want

Found = Literal["unseen", "alive", "ended", "lost"]
# What witnesses make of an attempt. It is `condemned` if its kill is theirs, and `absent` until it is a `ghost`.
Witnessed = Literal["seen", "condemned", "absent", "ghost"]
LIVE_WANTS: Final = ("queued", "assigned", "running")

# In a job with a count, an attempt either does its slot's work or waits to be replaced. The values are stored.
Role = Literal["holder", "leaver"]
ACTIVE: Final = "holder"
TO_REPLACE: Final = "leaver"

# How sure trueup is that an active attempt does its work. The least sure are surplus first.
LEFT_ALONE: Final = 0
DOUBTFUL: Final = 1
HEALTHY: Final = 2
TO_REPLACE_FIRST: Final = bytes([HEALTHY + 1])

_FIRST_ATTEMPT: Final = falling(0)


class Contribution(Struct, frozen=True, omit_defaults=True, gc=False):
    """What an attempt adds to the counters of its partition, job and slot. It is kept so that it can be undone."""

    alive: bool = False
    unknown: bool = False
    in_use: bool = False
    takes_room: bool = False
    adoptable: bool = False
    successor: bool = False
    needs_slot: bool = field(default=False, name="unseated")
    wanted_on: str | None = None
    slot: int | None = None
    role: Role | None = None
    health: int = HEALTHY
    running: bool = False
    may_be_running: bool = False


NO_CONTRIBUTION: Final = Contribution()


class Claim(Struct, frozen=True, array_like=True, gc=False):
    """What a node has signed of an attempt."""

    node: str
    state: str
    time: int

    @property
    def is_alive(self) -> bool:
        return self.state in ("pending", "running")


class Attempt(Subject):
    TAG: ClassVar[bytes] = b"A"

    job: str
    task: str
    number: int
    serial: int

    # The scheduler's record.
    want: Want | None = None
    hold: bool = False
    intended_node: str | None = None
    slot: int | None = None
    after: str | None = None
    group: str | None = None
    epoch: int = 0
    intent: EventOrder | None = None
    finished_at: int | None = None
    reopened: bool = False
    reused: bool = False
    exempt: bool = False
    epoch_unreadable: bool = False
    # The highest epoch of an intent that was dropped for a higher one.
    ignored_epoch: int = 0
    job_deleted: bool = False
    sent_to_node: bool = False
    superseded: bool = False
    former_node: str | None = None
    moved_at: int | None = None
    # Whether that node has reported it alive well after the move.
    stayed: bool = False
    # Whether the record has changed as it would if the work were run again under this attempt.
    retry: Literal["possible", "likely"] | None = None
    footprint: Footprint | None = None

    # The executors' reports.
    state: Literal["pending", "running"] | None = None
    reported_node: str | None = None
    report: EventOrder | None = None
    missing: bool = False
    outcome: Outcome | None = None
    ended_at: int = 0
    alive_after_end: bool = field(default=False, name="revived")
    placed_at: int = field(default=0, name="put_at")
    alive_since: int = 0
    running_since: int | None = None
    # The clock's skew when the later of those two was noted.
    skew_then: int = 0
    last_pending: int = 0
    # The number of the latest inventory that `report` takes account of.
    listed_in: int = 0
    duplicates: tuple[str, ...] = ()
    # Those of them that still report it alive.
    also_on: tuple[str, ...] = ()
    outcome_conflict: bool = False
    # The node that has signed these reports, and whether nobody else has put the attempt there.
    signed_by: str | None = None
    hearsay: bool = False
    claims: tuple[Claim, ...] = ()
    completed_late: bool = False

    # What trueup has done about it.
    kill_sent: bool = False
    failure: Literal["uncounted", "counted"] | None = None
    ending_counted: bool = False
    adopted: bool = False
    adoption_refused: bool = False

    # Derived from the above, its node, its slot and its job.
    found: Found = "unseen"
    zombie: bool = False
    witnessed: Witnessed | None = None
    # What the cluster stage was last told: the name by which a witness would see it, and whether its record is open.
    known_as: tuple[str, bool] | None = None
    contribution: Contribution = field(default=NO_CONTRIBUTION, name="standing")
    nodeless: tuple[bool, int] | None = None
    shares_slot: bool = False
    surplus: bool = field(default=False, name="picked")

    @property
    def node(self) -> str | None:
        return self.reported_node or self.intended_node

    @property
    def wanted(self) -> bool:
        return self.want in LIVE_WANTS and not self.hold

    @property
    def rests_on_its_node(self) -> bool:
        """No open record bears out what the node has signed. A node can invent any number of these."""
        return self.signed_by is not None and (self.hearsay or self.finished_at is not None)

    @property
    def left_alone(self) -> bool:
        return self.exempt or self.reused

    def bucket(self) -> bytes:
        return attempts_of(self.job)

    def suffix(self) -> bytes:
        return name(self.task) + falling(self.number)

    def key(self) -> bytes:
        return attempt_key(self.job, self.task, self.number)

    def names(self) -> dict[str, Any]:
        return {"job": self.job, "task": self.task, "attempt": self.number, "node": self.node}

    def surplus_rank(self) -> bytes:
        """Its place in the index of a job's active attempts. The lowest is the first to be surplus."""
        first = bytes([self.contribution.health, not self.shares_slot])
        return first + falling(self.contribution.slot or 0) + falling(self.serial)

    def entries(self, key: bytes) -> list[Entry]:
        entries = Subject.entries(self, key)
        contribution, node, job = self.contribution, self.node, name(self.job)
        if contribution.wanted_on is not None:
            entries.append((keys.ON_NODE + name(contribution.wanted_on), b"\1" + key))
        elif node is not None and (self.outcome is None or self.alive_after_end):
            entries.append((keys.ON_NODE + name(node), b"\0" + key))
        for other in self.also_on:
            entries.append((keys.ALSO_ON + name(other), key))
        if self.nodeless is not None:
            entries.append((keys.NODELESS + bytes([self.nodeless[0]]), rising(self.nodeless[1]) + key))
        if contribution.successor and self.after is not None:
            entries.append((keys.SUCCESSORS + job + name(self.after), key))
        if self.group is not None and self.wanted:
            entries.append((keys.IN_GROUP + name(self.group), key))
        if contribution.needs_slot:
            entries.append((keys.NEEDS_SLOT + job, rising(self.serial) + key))
        if contribution.adoptable:
            entries.append((keys.ADOPTABLE + job, rising(self.serial) + key))
        if contribution.slot is not None and contribution.role is not None:
            members = keys.MEMBERS + job + rising(contribution.slot)
            if contribution.role == TO_REPLACE:
                entries.append((members, TO_REPLACE_FIRST + falling(self.serial) + key))
            else:
                entries.append((members, bytes([HEALTHY - contribution.health]) + rising(self.serial) + key))
                if self.surplus:
                    entries.append((keys.SURPLUS + job, keys.reversed_order(self.surplus_rank()) + key))
                else:
                    entries.append((keys.KEPT + job, self.surplus_rank() + key))
        return entries


class Task(Row):
    """What holds for all attempts of a task. Only a retried task, or one with an unreadable intent, has this row."""

    TAG: ClassVar[bytes] = b"T"

    job: str
    task: str
    highest: int = 0
    epoch: int = 0
    exempt: bool = False

    def suffix(self) -> bytes:
        return name(self.job) + name(self.task)


def attempt_key(job: str, task: str, number: int) -> bytes:
    return b"\xff".join((f"A{job}".encode(), task.encode(), falling(number) if number else _FIRST_ATTEMPT))


def attempts_of(job: str) -> bytes:
    """The bucket of a job's attempts. Those of one task lie together, the highest first."""
    return Attempt.TAG + name(job)
