"""What a measure reports."""

from statistics import median
from typing import NamedTuple


class Row(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None
    figure: float | None = None
    """What is set against the first release's."""

    def beside(self, released):
        verdict = {None: "", True: ": met", False: ": **missed**"}[self.met]
        earlier = f"{released.result}" if released else ""
        times = (
            f"{self.figure / released.figure:.2g}×" if released and self.figure and released.figure else ""
        )
        return f"| {self.measure} | {self.result} | {self.target}{verdict} | {earlier} | {times} |"


HEADER = "| Measure | Median (least to most) | Target | The first release | Ratio |\n|---|---|---|---|---|"


def spread(values, unit, digits=0):
    values = list(values)
    middle, least, most = (f"{each(values):,.{digits}f}" for each in (median, min, max))
    return f"{middle}{unit}" + f" ({least} to {most})" * (len(values) > 1)


def timing(measure, seconds, most=None):
    target, met = ("", None) if most is None else (f"At most {most} s", median(seconds) <= most)
    return Row(measure, spread(seconds, " s", 1), target, met, median(seconds))


def throughput(measure, runs, least=None):
    rate = median(run.rate for run in runs)
    target, met = ("", None) if least is None else (f"At least {least:,}", rate >= least)
    return Row(measure, speed(runs), target, met, rate)


def speed(runs):
    return f"{spread((run.rate for run in runs), '/s')}; {cost(runs)} of CPU each"


def cost(runs):
    return f"{median(run.cost for run in runs):,.0f} µs"


def ratio(runs, others, of):
    return median(getattr(run, of) for run in runs) / median(getattr(run, of) for run in others)
