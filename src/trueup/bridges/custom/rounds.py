"""When each program runs, and whether what they printed is the whole truth."""

import logging
from collections.abc import Callable
from pathlib import Path

from trueup.bridges.custom.listings import Round
from trueup.bridges.custom.model import BridgeFile
from trueup.bridges.custom.programs import Run, run_sources
from trueup.bridges.sdk import counted
from trueup.bridges.sdk.live import DeadLetter, Journal
from trueup.messages import printable

log = logging.getLogger(__name__)


class Rounds:
    """When the slowest program is due, all of them run. Only such a round can lead to a sync."""

    def __init__(
        self, file: BridgeFile, directory: Path, journal: Journal, clock: Callable[[], float]
    ) -> None:
        self._programs, self._directory, self._journal, self._clock = file.programs, directory, journal, clock
        self._max_age = file.max_age
        self._due = [0.0] * len(self._programs)
        self._had_events: set[int] = set()
        self._failed: dict[int, set[int]] = {}

    async def run(self) -> tuple[Round, str | None]:
        """The lists of the programs that were due, and what is wrong with them."""
        began, numbered = self._clock(), list(enumerate(self._programs))
        slowest = max((source.every for source in self._programs), default=0)
        full = all(began >= self._due[n] for n, source in numbered if source.every == slowest)
        due = [(n, source) for n, source in numbered if full or began >= self._due[n]]
        for number, source in due:
            self._due[number] = began + source.every
        runs = await run_sources([source for _, source in due], self._directory)
        objections = [objection for run in runs if (objection := await self._judge(run))]
        fresh = self._clock() - began <= self._max_age
        if not fresh:
            objections.append(f"the programs took longer than max_age, which is {self._max_age:g} s")
        lists = [(run.source, [event for _, made in run.rows for event in made.events]) for run in runs]
        return Round(lists, fresh, full and not objections), next(iter(objections), None)

    async def _judge(self, run: Run) -> str | None:
        source, key = run.source, id(run.source)
        if run.failure:
            return f"{source.name}: {run.failure}"
        letters = {
            hash((record.value if source.keep_failed else None, made.cause)): DeadLetter(
                source.name, 0, number, made.cause, None, record.value if source.keep_failed else None
            )
            for number, (record, made) in enumerate(run.rows)
            if made.cause
        }
        # A row that fails at every run is one letter.
        if new := [letter for mark, letter in letters.items() if mark not in self._failed.get(key, ())]:
            log.warning(
                "%s of %s, such as: %s",
                counted(len(new), "dead letter"),
                source.name,
                printable(new[0].cause),
            )
            await self._journal.dead_letters(new)
        self._failed[key] = set(letters)
        if missed := next((made.cause for _, made in run.rows if made.missed), None):
            return f"a record of {source.name} has failed: {missed}"
        if any(made.events for _, made in run.rows):
            self._had_events.add(key)
        elif key in self._had_events:
            self._had_events.remove(key)
            return f"the list of {source.name} has turned empty, which the next run must confirm"
        return None
