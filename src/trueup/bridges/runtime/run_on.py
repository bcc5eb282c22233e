"""Lets time go on after a recording ends, to show what would stay wrong."""

from collections.abc import Callable, Iterable, Iterator

from trueup.messages import Policy, Sync, Tick, WitnessHeartbeat
from trueup.messages.internal import AnyEvent
from trueup.messages.limits import MAX_DURATION_SECONDS
from trueup.messages.settings import SETTINGS
from trueup.messages.times import parse_duration

SYNC_EVERY = 5000
_MAX_STEPS = 20_000

Beat = Sync | Tick


def steps(start: int, end: int) -> range:
    """The times of the syncs in between. They thin out over a long span, so that a year takes no longer than a day."""
    stride = max(SYNC_EVERY, (end - start) // _MAX_STEPS)
    return range(start + stride, end, stride)


class Witnesses:
    """Those that were still speaking when a recording ended go on seeing the same."""

    def __init__(self) -> None:
        self._heard: dict[str, int] = {}

    def hear(self, event: AnyEvent, time: int) -> None:
        if getattr(event, "witness", False):
            self._heard[event.key] = time

    def heartbeats(self, end: int, policy: Policy) -> list[WitnessHeartbeat]:
        timeout = policy.heartbeat_timeout or parse_duration(SETTINGS["heartbeat_timeout"].default)
        return [
            WitnessHeartbeat(node=node) for node, time in self._heard.items() if end - time < timeout * 1000
        ]


def run_on(
    events: Iterable[tuple[AnyEvent, int]],
    millis: int,
    after_end: Callable[[int, Beat], Iterable[AnyEvent]] | None = None,
) -> Iterator[tuple[AnyEvent, int]]:
    """The events, and then syncs (ticks, if there were none) or whatever `after_end` makes of each."""
    policy, end, witnesses = Policy(), None, Witnesses()
    beat: Beat = Tick()
    for event, time in events:
        yield event, time
        end = max(time, end or 0)
        witnesses.hear(event, time)
        if isinstance(event, Policy):
            policy = event
        elif isinstance(event, Sync):
            beat = Sync(epoch=event.epoch, scope=event.scope)
    if end is None or not millis:
        return
    # Heartbeats end with the recording, and that is no node's fault: each stays as it was.
    never = float(MAX_DURATION_SECONDS)
    yield policy.model_copy(update={"heartbeat_timeout": never, "seq": None, "at": None}), end
    heartbeats = witnesses.heartbeats(end, policy)
    for time in (*steps(end, end + millis), end + millis):
        yield from ((heartbeat, time) for heartbeat in heartbeats)
        yield from ((event, time) for event in (after_end(time, beat) if after_end else [beat]))
