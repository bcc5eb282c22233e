"""Wanted against found: a verdict on each attempt, and their sums for a job."""

import sys
from collections import Counter
from typing import Literal, NamedTuple

from msgspec import Struct

from trueup.core.state.attempts import Attempt, Found
from trueup.core.state.jobs import Job

Verdict = Literal["agreed", "waiting", "missing", "unwanted", "unknown", "exempt", "closing"]


class Task(Struct, frozen=True, gc=False):
    """What is kept of an attempt that is not over."""

    job: str
    task: str
    attempt: int
    node: str | None
    want: str | None
    found: Found
    zombie: bool
    verdict: Verdict


class Drift(NamedTuple):
    wanted: int = 0
    found: int = 0
    agreed: int = 0
    """Wanted, and alive."""
    waiting: int = 0
    """Wanted, and not yet reported."""
    missing: int = 0
    unwanted: int = 0
    """Alive against its record, or surplus, or a zombie."""
    unknown: int = 0
    """Alive with no record."""
    exempt: int = 0
    """Alive, and left alone because its record cannot be trusted."""

    @property
    def astray(self) -> int:
        return self.missing + self.unwanted + self.unknown + self.exempt


def task_of(attempt: Attempt) -> Task | None:
    verdict = _verdict(attempt)
    if verdict is None:
        return None
    job, node = sys.intern(attempt.job), attempt.node and sys.intern(attempt.node)
    return Task(job, attempt.task, attempt.number, node, attempt.want, attempt.found, attempt.zombie, verdict)


def drift_of(job: Job | None, tally: Counter[str]) -> Drift:
    """`tally` counts the job's verdicts, its `done` slots, and the `unplaced` nodes of its groups."""
    agreed, waiting, unwanted = tally["agreed"], tally["waiting"], tally["unwanted"]
    if job is not None and job.stopped:
        wanted = missing = waiting = 0
        agreed, unwanted = 0, unwanted + agreed
    elif job is not None and job.count is not None:
        wanted = max(0, job.count - tally["done"])
        missing = max(0, wanted - agreed - waiting - tally["exempt"])
    else:
        missing = tally["missing"] + tally["unplaced"]
        wanted = agreed + waiting + missing
    found = agreed + unwanted + tally["unknown"] + tally["exempt"]
    return Drift(wanted, found, agreed, waiting, missing, unwanted, tally["unknown"], tally["exempt"])


def _verdict(attempt: Attempt) -> Verdict | None:
    if attempt.found == "alive" or attempt.zombie:
        if attempt.left_alone:
            return "exempt"
        if attempt.zombie or attempt.surplus:
            return "unwanted"
        if attempt.want is None:
            return "unknown"
        return "agreed" if attempt.wanted and attempt.want != "queued" else "unwanted"
    if attempt.wanted:
        return "waiting" if attempt.found == "unseen" else "missing"
    unsettled = (
        attempt.want not in (None, "finished") or attempt.commands or attempt.contribution.may_be_running
    )
    return "closing" if unsettled or "not_fenced" in attempt.conditions else None
