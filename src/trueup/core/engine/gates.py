"""Gates: a shard's owner holds commands because of what lies ahead in the log.

Only the owner can see ahead. It writes each gate to the journal with the point at which it closed it, so a replay
closes it at the same point and decides the same.
"""

from typing import Any, Final

from trueup.core.engine.context import Context, ScanKind
from trueup.core.state import keys
from trueup.core.state.shard import Budget, EarlyControl, Gates
from trueup.messages.common import Common
from trueup.messages.controls import Control, LevelRule, PauseRule
from trueup.messages.events import Enforce, Pause
from trueup.messages.internal import AnyEvent, Gate, Origin
from trueup.messages.times import to_millis

# Beyond these, one pause of everything stands in for the controls: their row must stay small.
_MAX_EARLY: Final = 16
_MAX_EARLY_LENGTH: Final = 1 << 20
_EVERYTHING: Final = PauseRule("*", True, "trueup", "until it has read the latest pauses and policies")


def can_close(context: Context, position: int) -> bool:
    """A gate needs a point that a replay can find, and format 1 names none inside a record."""
    return context.progress.work is not None or context.progress.offset < position


def can_hold(control: Control) -> bool:
    if isinstance(control, Enforce):
        return control.level != "all"
    return not isinstance(control, Pause) or control.paused


def make(context: Context, position: int, **fields: Any) -> Gate:
    assert can_close(context, position)
    work = (context.progress.work or 0) if context.progress.offset == position else 0
    number = 1 + (context.gates.closed if context.gates else 0)
    return Gate(number=number, offset=position, work=work, **fields)


def close(context: Context, gate: Gate) -> None:
    gates = context.gates = context.only_row(Gates())
    gates.closed = gate.number
    context.progress.work = context.progress.work or 0
    if gate.control is not None:
        gates.last_control = offset = gate.control_offset
        gates.early += (_early(gate.control, offset),)
        if len(gates.early) > _MAX_EARLY or len(ascii(gates.early)) > _MAX_EARLY_LENGTH:
            gates.early = (EarlyControl(offset, _EVERYTHING),)
    elif gate.begun is not None:
        gates.begun = gate.begun
    elif gate.rules is None:
        gates.behind_until, gates.behind_reported = gate.number, False
    context.table.save(gates)
    context.table.save(context.progress)


def _early(control: Control, offset: int) -> EarlyControl:
    if isinstance(control, Pause):
        sent = None if control.time is None else to_millis(control.time)
        return EarlyControl(offset, PauseRule.sent_at(control, sent))
    if isinstance(control, Enforce):
        return EarlyControl(offset, level=LevelRule.of(control))
    return EarlyControl(offset, policy=control.written())


def missed_beginning(context: Context, since: int, now: int) -> int | None:
    """The latest time between those two at which a pause began, unless a gate has told the shard of it."""
    since = max(since, context.gates.begun if context.gates else 0)
    begun = [rule.begins for rule in context.known_pauses() if rule.begins and since < rule.begins <= now]
    return max(begun, default=None)


def is_behind(context: Context) -> bool:
    return context.gates is not None and context.gates.behind_until is not None


def controls_seen(context: Context) -> int:
    """The offset of the cluster topic up to which the shard knows of every control."""
    progress = context.progress
    if context.topic == "cluster":
        reached = progress.offset if progress.applied else progress.offset - 1
    else:
        # A record's timers may forward something before the record itself does.
        reached = progress.high_water.get("cluster 0", (0, 0))[0] - 1
    return max(reached, context.gates.last_control if context.gates else -1)


def on_own_record(context: Context, gate: Gate) -> None:
    """The shard has now read all that the log held when it closed this gate."""
    if (gates := context.gates) is not None and gates.behind_until == gate.number:
        gates.behind_until = None
        context.table.save(gates)
        context.scan(ScanKind.REVIEW, Budget.TAG)
        context.scan(ScanKind.RELEASE, keys.AWAITING_CATCH_UP)


def drop_arrived(context: Context, gates: Gates, event: AnyEvent | Common, origin: Origin | None) -> None:
    """A control that has arrived speaks for itself. One that the cluster stage has passed over was stale."""
    if context.topic == "cluster":
        reached = context.progress.offset
    elif origin is not None and origin.topic == "cluster":
        reached = origin.offset if isinstance(event, Control) else origin.offset - 1
    else:
        return
    if gates.early[0].offset <= reached:
        gates.early = tuple(control for control in gates.early if control.offset > reached)
        context.table.save(gates)
        context.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)
