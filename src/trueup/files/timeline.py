"""The events in files, each with the time at which the log received it."""

from collections.abc import Callable, Iterable, Iterator

from trueup.files.events import Line, read_events
from trueup.files.opening import Source
from trueup.messages.internal import AnyEvent, DamagedGroup, DamagedJob
from trueup.messages.times import to_millis
from trueup.messages.versions import NEWEST, Rules

# Beyond this many, lines before the first `time` are taken to be from 1970, so that a file with none still streams.
_MAX_UNTIMED = 10_000
_DAY = 86_400_000
# An open command is tried for as long as the log lasts, so a mistyped century would give millions of tries.
_MAX_LEAP_DAYS = 400


class Timeline:
    """A line without a time takes that of the line before; the first lines take the first time that is given."""

    def __init__(
        self, sources: Iterable[Source], complain: Callable[[str], None], rules: Rules = NEWEST
    ) -> None:
        self._rules = rules
        self._sources = sources
        self._complain = complain
        self.rejected = 0

    def __iter__(self) -> Iterator[tuple[AnyEvent, int]]:
        time: int | None = None
        latest = 0
        untimed: list[AnyEvent] = []
        for line, event in self._events():
            if event.time is not None:
                given = to_millis(event.time)
                if time is None or self._is_credible(line, given - latest):
                    time, latest = given, max(latest, given)
            elif time is None and len(untimed) == _MAX_UNTIMED:
                time = 0
            if time is None:
                untimed.append(event)
                continue
            yield from ((earlier, time) for earlier in untimed)
            untimed.clear()
            yield event, time
        yield from ((event, 0) for event in untimed)

    def _is_credible(self, line: Line, leap: int) -> bool:
        if leap <= _MAX_LEAP_DAYS * _DAY:
            return True
        cause = f"time: {leap // _DAY} days after the lines before it, over the limit of {_MAX_LEAP_DAYS}"
        self._complain(line._replace(error=cause).complaint + "; the time of the line before is used")
        self.rejected += 1
        return False

    def _events(self) -> Iterator[tuple[Line, AnyEvent]]:
        for line in read_events(self._sources, self._rules):
            if line.error is not None:
                rejected = line.event is None or isinstance(line.event, DamagedJob | DamagedGroup)
                self._complain(line.complaint + ("" if rejected else "; the rest of the line is used"))
                self.rejected += rejected
            if line.event is not None:
                yield line, line.event
