"""Keeps a topic's history from being acted out as if it were happening now."""

import itertools
from collections.abc import Hashable

from trueup.bridges.custom.events import is_momentary, subject_of
from trueup.messages import Event, Job, Status

_OUTCOMES = ("complete", "failed", "killed")


class Backlog:
    """Keeps only each subject's last event from before `recent`, so a stop that was called off kills nothing."""

    def __init__(self, recent: int) -> None:
        self._recent = recent
        self._held: dict[Hashable, tuple[int, Event]] = {}
        self._serials = itertools.count()

    def add(self, time: int, event: Event) -> None:
        subject: Hashable = subject_of(event)
        if earlier := self._held.get(subject):
            if not _replaces(event, earlier[1]):
                return
            del self._held[subject]
        lasting = (
            event.state in _OUTCOMES
            if isinstance(event, Status)
            else isinstance(event, Job) and event.deleted
        )
        # What an outcome or a deletion has done, no later event undoes.
        self._held[next(self._serials) if lasting or time >= self._recent else subject] = time, event

    def events(self, recent: int) -> list[Event]:
        """The scheduler's come first, so that no task looks unknown for a moment."""
        events = [event for time, event in self._held.values() if time >= recent or not is_momentary(event)]
        return sorted(events, key=lambda event: event.type in ("status", "inventory"))


def _replaces(event: Event, earlier: Event) -> bool:
    if (
        isinstance(event, Status)
        and isinstance(earlier, Status)
        and (earlier.state, event.state) == ("running", "pending")
    ):
        return False
    if event.seq is not None and earlier.seq is not None:
        return event.seq > earlier.seq
    return event.at is None or earlier.at is None or event.at >= earlier.at
