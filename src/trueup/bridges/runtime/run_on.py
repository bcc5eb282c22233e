"""Lets time go on after a recording ends, to show what would stay wrong."""

from collections.abc import Callable, Iterable, Iterator

from trueup.messages import Policy, Sync, Tick
from trueup.messages.internal import AnyEvent
from trueup.messages.limits import MAX_DURATION_SECONDS

SYNC_EVERY = 5000
_MAX_STEPS = 20_000

Beat = Sync | Tick


def steps(start: int, end: int) -> range:
    """The times of the syncs in between. They thin out over a long span, so that a year takes no longer than a day."""
    stride = max(SYNC_EVERY, (end - start) // _MAX_STEPS)
    return range(start + stride, end, stride)


def run_on(
    events: Iterable[tuple[AnyEvent, int]],
    millis: int,
    after_end: Callable[[int, Beat], Iterable[AnyEvent]] | None = None,
) -> Iterator[tuple[AnyEvent, int]]:
    """The events, and then syncs (ticks, if there were none) or whatever `after_end` makes of each."""
    policy, end = Policy(), None
    beat: Beat = Tick()
    for event, time in events:
        yield event, time
        end = max(time, end or 0)
        if isinstance(event, Policy):
            policy = event
        elif isinstance(event, Sync):
            beat = Sync(epoch=event.epoch, scope=event.scope)
    if end is None or not millis:
        return
    # Heartbeats end with the recording, and that is no node's fault: each stays as it was.
    never = float(MAX_DURATION_SECONDS)
    yield policy.model_copy(update={"heartbeat_timeout": never, "seq": None, "at": None}), end
    for time in (*steps(end, end + millis), end + millis):
        yield from ((event, time) for event in (after_end(time, beat) if after_end else [beat]))
