"""The nodes' keys, and how far their signed records have been read."""

from typing import ClassVar, Final

from msgspec import Struct, field

from trueup.core.state.base import Row
from trueup.core.state.keys import name
from trueup.messages.signing import FRESH_MS

_MAX_SESSIONS: Final = 32


class Key(Struct, omit_defaults=True):
    public: str
    added: int
    by: str | None = None
    # The `sent` of each recent session's latest record. All that forgotten sessions sent is `forgotten` or earlier.
    sessions: dict[str, int] = field(default_factory=dict)
    forgotten: int = 0

    @property
    def last_used(self) -> int | None:
        return max(self.sessions.values(), default=None)

    def is_repeat(self, session: str, sent: int) -> bool:
        return sent <= self.sessions.get(session, self.forgotten)

    def note_use(self, session: str, sent: int) -> None:
        self.sessions[session] = sent
        for time, oldest in sorted((time, each) for each, time in self.sessions.items()):
            if len(self.sessions) <= _MAX_SESSIONS and time >= sent - 2 * FRESH_MS:
                break
            self.forgotten = max(self.forgotten, self.sessions.pop(oldest))


class NodeKeys(Row):
    """One node's keys, by id. A revoked key is simply gone."""

    TAG: ClassVar[bytes] = b"K"

    node: str
    keys: dict[str, Key] = field(default_factory=dict)

    def suffix(self) -> bytes:
        return name(self.node)


class RelayProgress(Row):
    """It exists from the first key on."""

    TAG: ClassVar[bytes] = b"X"

    position: int = 0
    # All that entered the nodes topic before this log time has reached the cluster stage.
    heard_to: int = 0
    behind_reported: bool = False
