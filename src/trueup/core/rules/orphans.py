"""When drift that a witness sees is reported and killed, and what holds such a kill."""

from typing import Any, Final

from msgspec import structs

from trueup.core.accounting.sightings import coverage_of, record_of, watch_of
from trueup.core.engine.commands import update_commands
from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import Decision, Held, Review
from trueup.core.rules import holds
from trueup.core.rules.drift import Drift, drift_of, is_at_home, namespace_of
from trueup.core.rules.looks import has_looked
from trueup.core.settings import SECOND, Settings, job_settings
from trueup.core.state.attempts import Attempt
from trueup.core.state.footprints import Resources, resources_of
from trueup.core.state.jobs import Job
from trueup.core.state.witnesses import Coverage, Sighting, Watch
from trueup.messages import fields
from trueup.messages.times import format_duration

# A bridge syncs every few seconds.
_SCHEDULER_IS_AWAY: Final = 30 * SECOND


def review_sighting(state: JobContext, job: Job, sighting: Sighting) -> None:
    coverage, record = coverage_of(state), record_of(state, job.job, sighting.task)
    assert coverage is not None
    watch = watch_of(state, coverage, sighting.node)
    drift = drift_of(sighting, job, record, coverage, state.settings.grace) if watch else None
    sighting.attempt = record.number if record else 0
    if watch is None or drift is None:
        why = "it agrees with the scheduler's records again" if watch else "its witness no longer watches"
        close(state, sighting, why)
        sighting.verdict = "agreed" if watch and record and record.wanted else "unjudged"
        update_commands(Review(state, sighting, state.settings), [])
        return
    sighting.verdict, sighting.fault = "orphan" if drift.is_orphan else "duplicate", drift.why
    sighting.reason, sighting.in_question = drift.reason, tuple(copy.id for copy in drift.copies)
    sighting.attempt_is_alive = (
        record is not None
        and drift.is_orphan
        and is_at_home(sighting, record)
        and (record.found == "alive" or record.zombie)
    )
    # Records that vanish together, as after a restore, are the likelier fault. Each that a bridge misses is finished.
    vanished = drift.is_orphan and (
        record is None or (record.want in (None, "finished") and not record.outcome)
    )
    counted = record.contribution if record else None
    _count(
        state,
        sighting,
        vanished and not (counted and counted.alive),
        vanished and not (counted and counted.unknown),
    )
    settings = _settings(state, job, coverage)
    # The patience is spent before the last look and sync, and not after them.
    review = Review(state, sighting, structs.replace(settings, patience=0))
    kill = _decide(state, review, sighting, watch, record, drift, settings.patience)
    if kill is not None:
        held = _hold(state, review, sighting, coverage, kill)
        kill = holds.if_in_doubt(state, kill, job, record)
        kill = kill._replace(hold=held or kill.hold or holds.for_witness(state, vanished))
        kill = kill._replace(job_prefix=sighting.job_prefix)
    sighting.doubted_by = kill.hold[0] if kill and kill.hold else None
    update_commands(review, [kill] if kill else [])


def close(state: JobContext, sighting: Sighting, why: str) -> None:
    """It is no longer drift, as far as trueup knows."""
    _count(state, sighting, False, False)
    _report_end(state, sighting, why, state.log_time)
    sighting.reported = sighting.reason = sighting.doubted_by = None
    sighting.fault, sighting.in_question, sighting.attempt_is_alive = "", (), False


def _report_end(state: JobContext, sighting: Sighting, why: str, time: int) -> None:
    if sighting.reported is not None:
        since, resources = sighting.reported
        why = f"after {format_duration(time - since)}, {why}"
        state.report("orphan_ended", why, **_measures(state, since, resources), **sighting.names())


def _decide(
    state: JobContext,
    review: Review,
    sighting: Sighting,
    watch: Watch,
    record: Attempt | None,
    drift: Drift,
    patience: int,
) -> Decision | None:
    settings, doubt = review.settings, "orphan" if drift.is_orphan else "extra_copy"
    # A copy that has only just appeared may belong to a record that is still on its way.
    copies = tuple(
        copy for copy in drift.copies if review.reached(sighting.first_seen[copy.id] + settings.grace)
    )
    oldest = min(sighting.first_seen[copy.id] for copy in drift.copies)
    why = f"its witness has seen it on {sighting.node} for {format_duration(review.log_time - oldest)}, but {drift.why}"
    # The task's sandbox goes with it.
    whole = drift.is_orphan and len(copies) == sum(not copy.helper for copy in sighting.seen.copies)
    doomed = sighting.seen.copies if whole else copies
    extras = {"witness": True, "seen_as": sighting.seen.task, "copies": [copy.id for copy in doomed]}
    kill = Decision(
        "kill", drift.reason or "surplus", why, lambda: extras, copies=tuple(copy.id for copy in doomed)
    )

    since = review.since(f"{doubt}_since")
    confirmed = review.once_confirmed(doubt, kill) is not None
    due = _due(review, record, since, patience)
    synced, looked = review.begun(f"{doubt}_patience", due, "kill"), has_looked(state, review, watch, due)
    if not (confirmed and synced and looked and copies):
        return None
    resources = resources_of(doomed)
    if sighting.reported is None or sighting.reported[0] != since:
        _report_end(state, sighting, "it has become another kind of drift", since)
        measures = _measures(state, since, resources) | sighting.names()
        state.report("orphan" if drift.is_orphan else "duplicate", why, reason=drift.reason, **measures)
    sighting.reported = since, resources
    replaced = (
        drift.reason in ("surplus", "not_assigned")
        and record is not None
        and any(copy.attempt is not None and copy.attempt < record.number for copy in copies)
    )
    only_report = (drift.reason == "unknown_task" and settings.unknown == "report") or (
        replaced and settings.superseded == "report"
    )
    return None if drift.reason is None or only_report else kill


def _due(review: Review, record: Attempt | None, since: int, patience: int) -> int:
    """A scheduler often closes a record before the process exits."""
    settings = review.settings
    exited = record.finished_at + settings.exit_grace if record and record.finished_at is not None else 0
    return max(since + settings.grace, exited) + patience


def _measures(state: JobContext, since: int, resources: Resources) -> dict[str, Any]:
    held = fields.Resources.model_validate(resources, from_attributes=True)
    return {"since": state.to_datetime(since), "resources": held}


def _count(state: JobContext, sighting: Sighting, live: bool, unknown: bool) -> None:
    if live != sighting.counts_as_live or unknown != sighting.counts_as_unknown:
        state.totals.live += live - sighting.counts_as_live
        state.totals.unknown += unknown - sighting.counts_as_unknown
        sighting.counts_as_live, sighting.counts_as_unknown = live, unknown
        state.table.save(state.totals)


def _settings(state: JobContext, job: Job, coverage: Coverage) -> Settings:
    """A bridge sets `unknown` to report for its own view, in which only a gap can make a task look unknown."""
    if (scope := coverage.scope) is None:
        return state.settings_of(job)
    own = {} if scope.patience is None else {"patience": scope.patience}
    own |= {name: value for name, value in (job.policy or {}).items() if name != "unknown"}
    return job_settings(state.settings, state.controls.policy.get("jobs") or {}, job.job, own)


def _hold(
    state: JobContext, review: Review, sighting: Sighting, coverage: Coverage, kill: Decision
) -> Held | None:
    if (scope := coverage.scope) is None:
        return None
    if review.log_time > coverage.synced_at + _SCHEDULER_IS_AWAY:
        review.await_sync(review.log_time)
        return (
            "no_sync",
            f"the scheduler has sent no sync for {format_duration(review.log_time - coverage.synced_at)}",
        )
    if scope.system is not None and state.find_node(sighting.node) is None:
        review.reached(review.log_time + _SCHEDULER_IS_AWAY)
        return "out_of_scope", f"the scheduler has not named a node {sighting.node}"
    if kill.reason == "unknown_task" and scope.namespaces is not None and namespace_of(sighting) is None:
        return "out_of_scope", "its namespace is not known, and the bridge may not follow it"
    return None
