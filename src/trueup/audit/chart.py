"""Counts over time, as the shapes of a stacked bar chart."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from trueup.audit.scope import stamp
from trueup.messages.times import format_duration, from_millis

WIDTH, HEIGHT = 900, 220

_MOST_BARS = 60
_STEP_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)
# Okabe and Ito's colours, which stay apart for colour-blind readers. The rarer reasons share the grey.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#f0e442")
_OTHER, _GREY = "other", "#8c8c8c"


class Series(Protocol):
    def span(self) -> tuple[int, int] | None: ...

    def over_time(self, start: int, width: int) -> Iterable[tuple[int, str, int]]:
        """The number of an interval of that width, a name, and a count."""


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colour: str
    title: str


class Chart(NamedTuple):
    bars: list[Bar]
    legend: dict[str, str]
    interval: str
    times: list[tuple[float, str]]
    levels: list[tuple[float, int]]


def chart(series: Series, start: int | None, end: int | None) -> Chart | None:
    if (span := series.span()) is None:
        return None
    start, end = min(span[0], start or span[0]), max(span[1], end or span[1])
    least = (end - start) // (_MOST_BARS - 1) + 1
    day = 1000 * _STEP_SECONDS[-1]
    step = next((1000 * each for each in _STEP_SECONDS if 1000 * each >= least), -(-least // day) * day)
    start -= start % step
    columns = (end - start) // step + 1

    totals: Counter[str] = Counter()
    counts = list(series.over_time(start, step))
    for _, reason, count in counts:
        totals[reason] += count
    legend = {reason: colour for (reason, _), colour in zip(totals.most_common(), _COLOURS, strict=False)}
    legend |= {_OTHER: _GREY} if len(totals) > len(legend) else {}
    stacks: list[Counter[str]] = [Counter() for _ in range(columns)]
    for column, reason, count in counts:
        stacks[column][reason if reason in legend else _OTHER] += count

    top = max(stack.total() for stack in stacks)
    top += top % 2
    width, bars = WIDTH / columns, []
    for column, stack in enumerate(stacks):
        y = float(HEIGHT)
        for reason in filter(stack.__contains__, legend):
            height = HEIGHT * stack[reason] / top
            y -= height
            title = f"{stamp(start + column * step)}: {stack[reason]:,} {reason}"
            bars.append(Bar((column + 0.08) * width, y, 0.84 * width, height, legend[reason], title))
    form = "%H:%M:%S" if step < 60_000 else "%H:%M" if end - start < day else "%b %d %H:%M"
    times = [
        (n * width, from_millis(start + n * step).strftime(form)) for n in range(0, columns, -(-columns // 7))
    ]
    levels = [(HEIGHT * (1 - level / top), level) for level in (0, top // 2, top)]
    return Chart(bars, legend, format_duration(step), times, levels)
