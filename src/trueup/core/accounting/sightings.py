"""Ties attempts to what witnesses see of them, and tells the cluster stage by which names they would be seen."""

from collections.abc import Iterator
from typing import Final

from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.rules import drift
from trueup.core.rules.evidence import MAY_HAVE_STARTED
from trueup.core.state.attempts import Attempt, Witnessed
from trueup.core.state.jobs import Job
from trueup.core.state.keys import after_prefix, name
from trueup.core.state.witnesses import Coverage, Sighting, Watch, sightings_of
from trueup.messages.sightings import KnownAs, Untraced

# In place of a name, for an open record with no footprint.
_UNTRACED: Final = ("", True)


def coverage_of(state: JobContext) -> Coverage | None:
    """None until a witness has spoken, so that nobody pays for witnesses who has none."""
    return state.table.get(Coverage, Coverage.TAG)


def watch_of(state: JobContext, coverage: Coverage, node: str) -> Watch | None:
    """The node's witness, if its word counts now."""
    watch = state.table.named(Watch, node)
    return watch if watch and watch.state == "watching" and watch.system == coverage.system else None


def record_of(state: JobContext, job: str, task: str) -> Attempt | None:
    """The highest attempt that the scheduler has spoken of, or else the highest."""
    attempt = highest = state.highest_attempt(job, task)
    while attempt is not None and attempt.want is None and not (attempt.exempt or attempt.adopted):
        attempt = state.attempt_before(attempt)
    return attempt or highest


def sightings_of_task(state: JobContext, job: Job, task: str) -> Iterator[Sighting]:
    bucket, start = sightings_of(job.job), name(task)
    while job.sightings and (row := state.table.first_row(Sighting, bucket, start)) and row.task == task:
        start = row.suffix() + b"\0"
        yield row


def review_sightings(state: JobContext, job: Job, task: str) -> None:
    if job.sightings:
        # A refresh, since another of the task's attempts may have become its record.
        state.scan(ScanKind.REFRESH, sightings_of(job.job), name(task), after_prefix(name(task)))


def witnessed(
    state: JobContext, coverage: Coverage, job: Job, attempt: Attempt, node_is_off: bool
) -> Witnessed | None:
    """What the witnesses make of an attempt. None leaves it to the executors' reports."""
    footprint = attempt.footprint
    if attempt.left_alone or (footprint is not None and footprint.spare):
        return None
    elsewhere = False
    for sighting in sightings_of_task(state, job, attempt.task):
        watch = watch_of(state, coverage, sighting.node)
        if watch is None or all(copy.helper and not copy.owned for copy in sighting.seen.copies):
            continue
        if sighting.signed and not drift.nodes_of(attempt):
            # Any node could say this of work that has no node yet.
            continue
        if record_of(state, job.job, attempt.task) is not attempt:
            return None
        found = drift.drift_of(sighting, job, attempt, coverage, state.settings.grace)
        if not drift.is_at_home(sighting, attempt):
            elsewhere |= found is None or not found.is_orphan
        elif found is not None and found.is_orphan:
            reported_alive = attempt.alive_after_end or not (attempt.state is None or attempt.outcome)
            # Unless the witness obeys kills, the executor that also has it alive gets one too.
            return "condemned" if watch.obeys or node_is_off or not reported_alive else "seen"
        else:
            return "seen"
    # With no footprint, it may be a kind of task that the witness cannot recognise.
    expected = not footprint.may_idle if footprint else attempt.witnessed is not None
    if elsewhere or not expected or attempt.want != "running" or attempt.outcome is not None:
        return None
    node = attempt.node
    if node is None or node not in drift.nodes_of(attempt) or watch_of(state, coverage, node) is None:
        return None
    return "ghost" if attempt.witnessed == "ghost" else "absent"


def tell_name(state: JobContext, coverage: Coverage, attempt: Attempt, forgotten: bool = False) -> None:
    is_open = attempt.exempt or attempt.want == "queued" or attempt.want in MAY_HAVE_STARTED
    known_as = (attempt.footprint.seen_as, is_open) if attempt.footprint else _UNTRACED if is_open else None
    before, after = attempt.known_as, None if forgotten else known_as
    if before == after:
        return
    attempt.known_as = after
    state.table.save(attempt)
    if change := (after == _UNTRACED) - (before == _UNTRACED):
        coverage.own_untraced += change
        state.table.save(coverage)
        if coverage.own_untraced == (change > 0):
            state.forward("cluster", 0, Untraced(some=change > 0))
    record = {"job": attempt.job, "task": attempt.task, "attempt": attempt.number}
    if after is not None and after != _UNTRACED:
        state.forward("cluster", 0, KnownAs(seen_as=after[0], live=after[1], **record))
    if before is not None and before != _UNTRACED and (after is None or after[0] != before[0]):
        state.forward("cluster", 0, KnownAs(seen_as=before[0], **record))
