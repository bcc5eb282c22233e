"""A system's recorded stream as timed events, for `trueup replay --from`."""

from collections.abc import Callable, Iterable, Iterator

from trueup.bridges.runtime.reading import FileRecord, RecordReader
from trueup.bridges.runtime.run_on import SYNC_EVERY, Beat, steps
from trueup.bridges.sdk import Bridge
from trueup.files.opening import Source
from trueup.messages import Event, Tick

# Beyond this many, records before the first time are taken to be from 1970, so that a file with none still streams.
_MAX_UNTIMED = 10_000


class Recording:
    """The clock is the latest time that any record has told of."""

    def __init__(
        self,
        bridge: Bridge,
        sources: Iterable[Source],
        complain: Callable[[str], None],
        patience: float = Bridge.default_patience,
    ) -> None:
        self.translation, self._sources = bridge.translation(0, patience), sources
        self.reader = RecordReader(bridge, self.translation, complain)
        self._next_sync = 0

    @property
    def rejected(self) -> int:
        return self.reader.rejected

    def __iter__(self) -> Iterator[tuple[Event, int]]:
        translation = self.translation
        for moment in self._moments():
            time = max(translation.now, *(record.time or 0 for record in moment))
            for step in steps(translation.now or time, time):
                yield from ((event, step) for event in (*self._idle(step), *self._sync_if_due()))
            translation.advance(time)
            for record in moment:
                self.reader.apply(record)
            yield from ((event, time) for event in (*translation.take_events(), *self._sync_if_due()))
        if self.reader.understood:
            yield translation.sync() if translation.complete else Tick(), translation.now

    def after_end(self, time: int, beat: Beat) -> list[Event]:
        # Syncs that stopped at an unreadable record must not start again.
        trusted = self.translation.complete or not self.rejected
        return [*self._idle(time), beat if trusted else Tick()]

    def _idle(self, time: int) -> list[Event]:
        """What the passing of time brings, such as the end of a grace period."""
        self.translation.advance(time)
        return self.translation.take_events()

    def _sync_if_due(self) -> list[Event]:
        translation = self.translation
        if not translation.complete or translation.now < self._next_sync:
            return []
        self._next_sync = translation.now + SYNC_EVERY
        return [translation.sync()]

    def _moments(self) -> Iterator[list[FileRecord]]:
        """Listed records were seen together, however old some are, so a run of them is one moment."""
        waiting: list[FileRecord] = []
        timed = False
        for record in self.reader.records(self._sources):
            if timed and waiting and not record.listed:
                yield waiting
                waiting = []
            waiting.append(record)
            timed = timed or record.time is not None or len(waiting) == _MAX_UNTIMED
            if timed and not record.listed:
                yield waiting
                waiting = []
        if waiting:
            yield waiting
