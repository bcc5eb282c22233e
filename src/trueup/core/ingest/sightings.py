"""Takes in what the cluster stage says of witnesses, and of what they see."""

from trueup.core.accounting.contributions import job_changed, refresh_if_witnessed
from trueup.core.accounting.sightings import coverage_of
from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.rules import orphans
from trueup.core.state import footprints, keys
from trueup.core.state.footprints import stored
from trueup.core.state.jobs import Job
from trueup.core.state.keys import name
from trueup.core.state.witnesses import Coverage, Sighting, Watch, sighting_suffix, sightings_of
from trueup.messages.internal import AnyEvent, SettledSync
from trueup.messages.sightings import Covered, Sighted, WitnessReport


def receive(state: JobContext, event: AnyEvent) -> None:
    match event:
        case Sighted():
            _on_sighted(state, event)
        case WitnessReport():
            _on_report(state, event)
        case Covered():
            coverage = _begin(state)
            coverage.scope = stored(footprints.Scope, event.scope) if event.scope else None
            coverage.untraced = event.untraced
            state.table.save(coverage)
            state.scan(ScanKind.REFRESH, Watch.TAG)
        case SettledSync(epoch=int()) if (known := coverage_of(state)) is not None:
            known.synced_at = state.event_time
            state.table.save(known)


def refresh_node(state: JobContext, node: str) -> None:
    state.scan(ScanKind.REFRESH, keys.ON_NODE + name(node))
    state.scan(ScanKind.REFRESH, keys.SIGHTED_ON + name(node))


def refresh_sighting(state: JobContext, job: Job, sighting: Sighting) -> None:
    state.enqueue_review(sighting)
    _refresh_attempts(state, job, sighting.task)


def _begin(state: JobContext) -> Coverage:
    """At the first word of any witness, every record must say by which name it would be seen."""
    if (coverage := coverage_of(state)) is None:
        coverage = state.table.add(Coverage())
        state.scan(ScanKind.REFRESH, Job.TAG)
    return coverage


def _on_report(state: JobContext, event: WitnessReport) -> None:
    _begin(state)
    watch = state.table.named(Watch, event.node) or state.table.add(Watch(event.node))
    watch.state, watch.system, watch.obeys, watch.asked = event.state, event.system, event.obeys, False
    if event.looked:
        watch.looked_at = max(watch.looked_at, state.event_time)
    if event.state == "forgotten":
        state.table.delete(watch)
    else:
        state.table.save(watch)
    refresh_node(state, event.node)


def _on_sighted(state: JobContext, event: Sighted) -> None:
    _begin(state)
    job = state.job(event.job)
    key = sightings_of(job.job) + sighting_suffix(event.task, event.node, event.seen_as)
    sighting = state.table.get(Sighting, key)
    if event.seen is not None:
        seen = stored(footprints.SeenTask, event.seen)
        if sighting is None:
            sighting = state.table.add(Sighting(job.job, event.task, event.node, seen))
            job.sightings += 1
        sighting.seen, sighting.signed = seen, event.key_id is not None
        sighting.first_seen = {
            copy.id: sighting.first_seen.get(copy.id, state.log_time) for copy in seen.copies
        }
        state.enqueue_review(sighting)
    elif sighting is not None:
        orphans.close(state, sighting, "its witness no longer sees it")
        state.table.delete(sighting)
        job.sightings -= 1
    job_changed(state, job)
    _refresh_attempts(state, job, event.task)


def _refresh_attempts(state: JobContext, job: Job, task: str) -> None:
    attempt = state.highest_attempt(job.job, task)
    while attempt is not None:
        refresh_if_witnessed(state, job, attempt)
        attempt = state.highest_attempt(job.job, task, attempt.number) if attempt.number else None
