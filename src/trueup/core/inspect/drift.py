"""Wanted against found, for a job."""

from collections import Counter
from typing import NamedTuple

from trueup.core.inspect.views import JobView, PlacementView, SightingView, SlotView, TaskView, View

DRIFTS = ("missing", "unwanted", "unknown", "exempt", "duplicate", "stranded")
"""The verdicts that count as drift."""


class Drift(NamedTuple):
    wanted: int = 0
    found: int = 0
    agreed: int = 0
    """Wanted, and alive."""
    waiting: int = 0
    """Wanted, and not yet reported."""
    missing: int = 0
    unwanted: int = 0
    """Alive, though its record or a rule says that it should not be."""
    unknown: int = 0
    """Alive with no record."""
    exempt: int = 0
    """Alive, and left alone because its record cannot be trusted."""
    duplicate: int = 0
    """Wanted once, and reported alive on several nodes."""
    stranded: int = 0
    """On a node that is down, and not run elsewhere until that node is fenced."""

    @property
    def drifted(self) -> int:
        return self.missing + self.unwanted + self.unknown + self.exempt + self.duplicate + self.stranded


def tally_of(view: View) -> str | None:
    """What this adds to its job's tally."""
    if isinstance(view, TaskView):
        return None if view.verdict == "over" else view.verdict
    if isinstance(view, SightingView):
        return view.trouble
    if isinstance(view, SlotView):
        return "done" if view.done else None
    return "missing" if isinstance(view, PlacementView) else None


def drift_of(job: JobView | None, tally: Counter[str]) -> Drift:
    agreed, waiting, missing = tally["agreed"], tally["waiting"], tally["missing"]
    placed = agreed + waiting + tally["duplicate"] + tally["stranded"]
    if job is not None and job.stopped:
        wanted = waiting = 0
    elif job is not None and job.count is not None:
        wanted = max(0, job.count - tally["done"])
        # A record of a task that is not there is drift even if the count is met without it.
        missing = max(missing, wanted - placed - tally["exempt"])
    else:
        wanted = placed + missing
    alive = tally["unwanted"], tally["unknown"], tally["exempt"], tally["duplicate"]
    return Drift(wanted, agreed + sum(alive), agreed, waiting, missing, *alive, tally["stranded"])
