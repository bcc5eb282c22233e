"""Simulated time."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Any

from trueup.simulator.config import BEGINNING


class Clock:
    def __init__(self) -> None:
        self.now = BEGINNING
        self._agenda: list[tuple[int, int, Callable[..., object], tuple[Any, ...]]] = []
        self._order = count()

    def after(self, delay: int, action: Callable[..., object], *arguments: Any) -> None:
        heapq.heappush(self._agenda, (self.now + delay, next(self._order), action, arguments))

    def every(self, period: int, first: int, action: Callable[[], object]) -> None:
        def repeat() -> None:
            action()
            self.after(period, repeat)

        self.after(first, repeat)

    def run_for(self, duration: int) -> None:
        end, agenda = self.now + duration, self._agenda
        while agenda and agenda[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(agenda)
            action(*arguments)
        self.now = end
