"""Witnesses, and what they see.

A node often does not know a task's job, and so not its partition. The cluster stage therefore keeps all that is seen,
learns from the partitions which record has each name, and tells each partition what is seen of its own jobs.
"""

from typing import Any, ClassVar, Final, Literal

from msgspec import Struct, field

from trueup.core.state import keys
from trueup.core.state.base import Row, Subject
from trueup.core.state.footprints import Resources, Scope, SeenTask
from trueup.core.state.keys import Entry, name
from trueup.messages.sightings import WitnessState

UNKNOWN_JOB: Final = "?"
"""Stands in a job's name for the part that nobody knows."""


class Coverage(Row):
    """Of which work the scheduler's records are whole. A stage has this row once it has heard of a witness."""

    TAG: ClassVar[bytes] = b"R"

    scope: Scope | None = None
    # The partitions that have an open record with no footprint.
    untraced_in: tuple[int, ...] = ()
    # In a job stage: whether any has, and how many it has itself.
    untraced: bool = False
    own_untraced: int = 0
    # When the scheduler itself last synced. The cluster stage notes only the first time, from which it has the scope.
    synced_at: int = 0

    @property
    def system(self) -> str | None:
        return self.scope.system if self.scope else None


class Witness(Subject):
    """The cluster stage's record."""

    TAG: ClassVar[bytes] = b"V"

    node: str
    state: WitnessState = "unlisted"
    system: str | None = None
    obeys: bool = False
    error: str | None = None
    key_id: str | None = None
    heard_at: int = 0
    listed_at: int = 0
    inventories: int = 0
    # What the partitions were last told, those that wait for its next look, and whether that has just come.
    told: tuple[WitnessState, str | None, bool] | None = None
    wanted_by: tuple[int, ...] = ()
    looked: bool = False

    def suffix(self) -> bytes:
        return name(self.node)

    def names(self) -> dict[str, Any]:
        return {"node": self.node}


class Seen(Subject):
    """The cluster stage's record of one task on one node, and the names under which it has passed that on."""

    TAG: ClassVar[bytes] = b"U"

    node: str
    seen: SeenTask
    # With no `system`, two jobs may each have a task of one name.
    of_job: str = ""
    listed_in: int = 0
    passed_as: tuple[str, str] | None = None

    def bucket(self) -> bytes:
        return seen_on(self.node)

    def suffix(self) -> bytes:
        return name(self.seen.task) + name(self.of_job)

    def entries(self, key: bytes) -> list[Entry]:
        return [(keys.SEEN_AS + name(self.seen.task), key)]


class Owner(Struct, frozen=True, array_like=True, gc=False):
    job: str
    task: str
    attempt: int
    live: bool


class Owners(Row):
    """The records that a node would know by one name, the likeliest last. An id may be used again."""

    TAG: ClassVar[bytes] = b"Q"

    seen_as: str
    owners: tuple[Owner, ...] = ()

    def suffix(self) -> bytes:
        return name(self.seen_as)


class Watch(Subject):
    """A job stage's copy of a witness."""

    TAG: ClassVar[bytes] = b"D"

    node: str
    state: WitnessState = "unlisted"
    system: str | None = None
    obeys: bool = False
    looked_at: int = 0
    asked: bool = False

    def suffix(self) -> bytes:
        return name(self.node)


class Sighting(Subject):
    """A job stage's record of one task on one node."""

    TAG: ClassVar[bytes] = b"I"

    job: str
    task: str
    node: str
    seen: SeenTask
    # When each copy was first seen.
    first_seen: dict[str, int] = field(default_factory=dict)
    signed: bool = False

    # What its last review made of it.
    attempt: int = 0
    verdict: Literal["agreed", "unjudged", "orphan", "duplicate"] = "unjudged"
    fault: str = ""
    reason: str | None = None
    in_question: tuple[str, ...] = ()
    # Whether its attempt is alive as well, and what would hold its kill if no operator did.
    attempt_is_alive: bool = False
    doubted_by: str | None = None
    # In the partition's totals.
    counts_as_live: bool = False
    counts_as_unknown: bool = False
    reported: tuple[int, Resources] | None = None
    """Since when it has been drift and what it holds, once a finding has said so."""

    @property
    def job_prefix(self) -> str | None:
        """If its job is not known, what that job's name begins with."""
        return self.job.removesuffix(UNKNOWN_JOB) if self.job.rpartition("/")[2] == UNKNOWN_JOB else None

    def bucket(self) -> bytes:
        return sightings_of(self.job)

    def suffix(self) -> bytes:
        return sighting_suffix(self.task, self.node, self.seen.task)

    def names(self) -> dict[str, Any]:
        return {"job": self.job, "task": self.task, "attempt": self.attempt, "node": self.node}

    def entries(self, key: bytes) -> list[Entry]:
        return [*Subject.entries(self, key), (keys.SIGHTED_ON + name(self.node), key)]


def seen_on(node: str) -> bytes:
    return Seen.TAG + name(node)


def sightings_of(job: str) -> bytes:
    return Sighting.TAG + name(job)


def sighting_suffix(task: str, node: str, seen_as: str) -> bytes:
    return name(task) + name(node) + name(seen_as)
