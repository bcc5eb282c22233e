"""What `trueup replay` and `trueup explain` feed to the rules."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from trueup.bridges.runtime.listing import Listing, list_once
from trueup.bridges.runtime.reading import bridge_and_files
from trueup.bridges.runtime.recording import Recording
from trueup.bridges.runtime.run_on import Beat, run_on
from trueup.bridges.runtime.sending import now_millis
from trueup.bridges.sdk import counted
from trueup.files.opening import Source
from trueup.files.timeline import Timeline
from trueup.messages import Event, Tick
from trueup.messages.internal import AnyEvent
from trueup.messages.versions import NEWEST, Rules

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster

# Files that begin with this many unreadable lines are of the wrong kind, and a pipe may never end.
_MOST_HELD = 100


class ReplayInput:
    """Files of trueup's own events or, given a `system`, of that system's records. With none, it is listed."""

    def __init__(
        self,
        sources: Iterable[Source],
        complain: Callable[[str], None],
        system: str | None = None,
        job_pattern: str | None = None,
        rules: Rules = NEWEST,
        show: Callable[[str], None] | None = None,
        find_kafka: "Callable[[], KafkaCluster | None]" = lambda: None,
    ) -> None:
        self._rules = rules
        self._timeline: _EventFiles | Recording | _Listed
        if system is None:
            self._timeline = _EventFiles(sources, complain, rules)
        else:
            bridge, files = bridge_and_files(system, job_pattern, sources)
            bridge.show = show
            if files:
                self._timeline = Recording(bridge, files, complain, bridge.default_patience)
            else:
                kafka = find_kafka() if bridge.uses_kafka else None
                self._timeline = _Listed(
                    asyncio.run(list_once(bridge, kafka, bridge.default_patience, complain))
                )
        self._lacked_sync = False

    @property
    def rejected(self) -> int:
        return self._timeline.rejected

    def events(self, run_for: float = 0) -> Iterator[tuple[AnyEvent, int]]:
        """Each event and its time, going on for `run_for` seconds after the files end."""
        after = None if isinstance(self._timeline, _EventFiles) else self._timeline.after_end
        self._lacked_sync = bool(run_for)
        for event, time in run_on(self._timeline, round(run_for * 1000), after):
            self._lacked_sync &= event.type != "sync"
            if event.type != "notice" or self._rules.notices:
                yield event, time

    def closing_lines(self) -> list[str]:
        """What was read, so that silence is not taken for health."""
        if not isinstance(self._timeline, _EventFiles):
            summary = self._timeline.translation.summary()
            lines = [f"Read {summary}."]
            lines += [f"Could not check {what}." for what in summary.unchecked]
        else:
            lines = [f"Read {counted(self._timeline.count, 'event')}."]
        if self._lacked_sync:
            lines.append("--run-on had no sync to continue, so no command that waits for one could be given.")
        return lines


class _Listed:
    """What has no time of its own is seen now, and only then is there a sync."""

    def __init__(self, listing: Listing) -> None:
        self._listing, self.translation, self.rejected = listing, listing.translation, listing.rejected

    def __iter__(self) -> Iterator[tuple[Event, int]]:
        now = now_millis()
        yield from sorted(
            ((event, time or now) for event, time in self._listing.events(now)), key=lambda e: e[1]
        )
        yield self.translation.sync() if self.translation.complete else Tick(), now

    def after_end(self, time: int, beat: Beat) -> list[Event]:
        return [beat]


class _EventFiles:
    """Complaints wait until some event is understood, so that a wrong file gets only one."""

    def __init__(self, sources: Iterable[Source], complain: Callable[[str], None], rules: Rules) -> None:
        self._timeline, self._complain = Timeline(sources, self._note, rules), complain
        self._held: list[str] = []
        self.count = 0

    @property
    def rejected(self) -> int:
        return self._timeline.rejected

    def __iter__(self) -> Iterator[tuple[AnyEvent, int]]:
        for timed in self._timeline:
            if not self.count:
                for complaint in self._held:
                    self._complain(complaint)
            self.count += 1
            yield timed
        if not self.count and self._held:
            rest = ", and nothing after it can be read either" if len(self._held) > 1 else ""
            self._complain(f"{self._held[0]}{rest}; for another system's records, give --from")

    def _note(self, complaint: str) -> None:
        if self.count:
            self._complain(complaint)
        elif len(self._held) < _MOST_HELD:
            self._held.append(complaint)
        elif len(self._held) == _MOST_HELD:
            self._held.append("more lines before the first event cannot be read")
