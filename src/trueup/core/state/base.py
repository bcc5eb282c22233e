"""What all rows share. Times are Unix milliseconds, and a field at its default is not stored."""

from typing import Any, ClassVar, Literal

from msgspec import Struct, field

from trueup.core.state import keys
from trueup.core.state.keys import Entry, name, rising
from trueup.messages.common import Common
from trueup.messages.events import BaseEvent
from trueup.messages.fields import Action
from trueup.messages.times import to_micros


class Row(Struct, omit_defaults=True, gc=False):
    TAG: ClassVar[bytes]

    def bucket(self) -> bytes:
        return self.TAG

    def suffix(self) -> bytes:
        return b""

    def key(self) -> bytes:
        return self.bucket() + self.suffix()

    def entries(self, key: bytes) -> list[Entry]:
        """This row's index entries. They depend on the row alone, so a changelog need not hold them."""
        return []


class EventOrder(Struct, frozen=True, array_like=True, gc=False):
    """Where an event stands among its subject's."""

    time: int
    epoch: int = 0
    seq: int | None = None
    at: int | None = None

    def senders_order(self, known: "EventOrder") -> bool | None:
        """Whether the sender says that this is newer than `known`; None if it does not say."""
        if self.epoch != known.epoch:
            return self.epoch > known.epoch
        if self.seq is not None and known.seq is not None:
            return self.seq > known.seq
        if self.at is not None and known.at is not None and self.at != known.at:
            return self.at > known.at
        return None

    def is_stale(self, known: "EventOrder | None") -> bool:
        if known is None:
            return False
        newer = self.senders_order(known)
        return self.time < known.time if newer is None else not newer


def order_of(event: BaseEvent | Common, time: int, epoch: int = 0) -> EventOrder:
    return EventOrder(time, epoch, event.seq, None if event.at is None else to_micros(event.at))


Phase = Literal["noted", "awaiting", "begun", "doubted", "overdue", "confirmed"]


class Condition(Struct, frozen=True, array_like=True, gc=False):
    """A situation that has lasted without a break."""

    since: int
    phase: Phase = "noted"


class OpenCommand(Struct, omit_defaults=True, gc=False):
    """A command that is called for, whether or not it has been sent."""

    action: Action
    # Any text, as is `held_by`, so that `status` can read the rows of a later release.
    reason: str
    id: str
    since: int
    offset: int
    tries: int = 0
    first_try: int = 0
    last_try: int = 0
    tries_ended: bool = False
    failed_at: int | None = field(default=None, name="faltered_at")
    held_by: str | None = None
    queue_place: int | None = None
    in_job_queue: bool = False
    resend: bool = False
    approval: Literal["awaited", "given", "refused"] | None = None
    decided_by: str | None = None
    # The copies that it was about when it was put before a person.
    shown_copies: tuple[str, ...] = ()


class Subject(Row, kw_only=True):
    """A row that rules review: it can have timers, doubts and open commands."""

    due: int | None = None
    sync_due: int | None = None
    conditions: dict[str, Condition] = field(default_factory=dict, name="marks")
    commands: tuple[OpenCommand, ...] = field(default=(), name="needs")

    def names(self) -> dict[str, Any]:
        """The fields that name this subject in a command or finding."""
        return {}

    def turn(self) -> bytes:
        return keys.NORMAL_TURN

    def entries(self, key: bytes) -> list[Entry]:
        entries = []
        if self.due is not None:
            entries.append((keys.DUE, rising(self.due) + self.turn() + key))
        if self.sync_due is not None:
            entries.append((keys.SYNC_DUE, rising(self.sync_due) + key))
        if self.commands:
            entries.append((keys.OPEN_COMMANDS, key))
            names = self.names()
            for command in self.commands:
                if command.tries or command.approval:
                    entries.append(
                        (keys.SENT + name(names.get("job") or names["node"]), command.id.encode() + key)
                    )
                if command.queue_place is not None:
                    queue = keys.budget_queue(names["job"] if command.in_job_queue else None)
                    entries.append((queue, rising(command.queue_place) + key))
            if any(command.held_by == "catching_up" for command in self.commands):
                entries.append((keys.AWAITING_CATCH_UP, key))
        return entries
