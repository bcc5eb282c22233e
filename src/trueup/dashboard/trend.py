"""The drift of the last day, as far as this dashboard has watched it."""

from typing import Any

from trueup.core.inspect import DRIFTS, Drift

_COLUMNS = 60
_WIDTHS = (2, 15, 60, 360, 1440)
"""The seconds in a column, for spans from two minutes to a day."""


class Trend:
    def __init__(self) -> None:
        self._began: float | None = None
        self._worst: dict[int, dict[int, Drift]] = {width: {} for width in _WIDTHS}

    def add(self, now: float, drift: Drift) -> None:
        """A column keeps its worst moment, so that a short spike does not vanish in a long span."""
        self._began = now if self._began is None else self._began
        for width, worst in self._worst.items():
            column = int(now // width)
            worst[column] = max(worst.get(column, drift), drift, key=lambda each: each.drifted)
            if len(worst) > _COLUMNS:
                del worst[next(iter(worst))]

    def chart(self, now: float) -> dict[str, Any]:
        """The shortest span that shows all that was watched. A column that was not is None."""
        watched = 0 if self._began is None else now - self._began
        width = next((each for each in _WIDTHS if watched <= each * (_COLUMNS - 1)), _WIDTHS[-1])
        first = int(now // width) - _COLUMNS + 1
        columns = [
            drift and {name: getattr(drift, name) for name in DRIFTS if getattr(drift, name)}
            for drift in map(self._worst[width].get, range(first, first + _COLUMNS))
        ]
        return {"start": first * width * 1000, "seconds": width, "columns": columns}
