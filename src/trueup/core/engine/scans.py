"""What each kind of scan does to a row."""

from trueup.core.accounting import slots
from trueup.core.accounting.contributions import job_changed, refresh_attempt
from trueup.core.accounting.placements import check_placement
from trueup.core.engine import commands
from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import confirm_doubts
from trueup.core.ingest import definitions, intents, reports, resets, sightings
from trueup.core.state.attempts import Attempt, attempts_of
from trueup.core.state.base import Subject
from trueup.core.state.jobs import Group, Job, Slot
from trueup.core.state.nodes import Node
from trueup.core.state.shard import Scan
from trueup.core.state.witnesses import Sighting, Watch


def visit(state: JobContext, scan: Scan, row: Subject) -> None:
    kind = scan.visit
    if kind == ScanKind.SYNC:
        confirm_doubts(row, state.event_time, state.settings.grace)
    if kind in (ScanKind.REVIEW, ScanKind.SYNC):
        state.enqueue_review(row)
    if kind == ScanKind.RESTART:
        commands.restart_expired(state, row)
    elif kind == ScanKind.PLACE:
        _visit_for_placing(state, scan.about, row)
    elif kind == ScanKind.REVIEW:
        return
    elif kind == ScanKind.TRIM and isinstance(row, Job):
        definitions.forget_spare_slots(state, row)
    elif kind == ScanKind.UNCOUNT:
        resets.uncount(state, row)
    elif kind == ScanKind.RESET_EPOCH and isinstance(row, Job | Group):
        resets.lower_definition(state, row)
    elif kind == ScanKind.OMIT_COPY and isinstance(row, Attempt):
        reports.omit_second_copy(state, row, scan.about)
    elif isinstance(row, Attempt):
        _visit_attempt(state, kind, state.job(row.job), row)
    elif isinstance(row, Slot) and kind != ScanKind.SYNC:
        job = state.job(row.job)
        (slots.clear_slot if kind == ScanKind.CLEAR else slots.refresh_slot)(state, job, row)
        job_changed(state, job)
    elif isinstance(row, Job):
        _visit_job(state, kind, row)
    elif isinstance(row, Sighting) and kind == ScanKind.REFRESH:
        sightings.refresh_sighting(state, state.job(row.job), row)
    elif isinstance(row, Watch):
        sightings.refresh_node(state, row.node)
    elif isinstance(row, Group):
        definitions.expire_group(state, row)


def _visit_attempt(state: JobContext, kind: str, job: Job, attempt: Attempt) -> None:
    changed = True
    if kind == ScanKind.SYNC:
        intents.expire_record(state, job, attempt)
    elif kind == ScanKind.EXPIRE:
        changed = intents.expire_record(state, job, attempt)
    elif kind == ScanKind.RESET_EPOCH:
        changed = resets.lower_record(state, job, attempt)
    elif kind == ScanKind.OMIT:
        changed = reports.apply_omission(state, job, attempt)
    elif kind == ScanKind.LOSE:
        reports.lose(attempt)
    elif kind == ScanKind.EXEMPT:
        intents.exempt(state, attempt)
    elif kind == ScanKind.SUPERSEDE:
        epoch = state.task(job, attempt.task).epoch
        # A late intent from before a restore says nothing of the record that the restore brought back.
        if changed := attempt.epoch <= epoch:
            intents.supersede(state, attempt, epoch)
    elif kind == ScanKind.CLOSE:
        epoch = job.order.epoch if job.order else 0
        # A deposed scheduler's deletion can come before its successor's first sync.
        if attempt.epoch <= epoch or not state.rules.guarded_epochs:
            state.drop_task(job, attempt.task)
            attempt.job_deleted, attempt.superseded = True, False
            if attempt.want is not None or attempt.exempt or attempt.adopted:
                intents.finish(state, attempt, epoch)
    if changed:
        refresh_attempt(state, job, attempt)
        state.enqueue_review(attempt)


def _visit_job(state: JobContext, kind: str, job: Job) -> None:
    if kind == ScanKind.REFRESH:
        definitions.refresh_job(state, job)
        return
    definitions.expire_job(state, job)
    if kind == ScanKind.EXPIRE:
        state.scan(ScanKind.EXPIRE, attempts_of(job.job))
    elif job.balance_at_sync:
        job.unbalanced, state.soonest = True, 0
        state.table.save(job)


def _visit_for_placing(state: JobContext, about: str, row: Subject) -> None:
    """Either a job's groups have changed and this is a node, or a node has changed and this is a group."""
    if isinstance(row, Node):
        check_placement(state, state.job(about), row.node)
    elif isinstance(row, Group) and row.job is not None:
        check_placement(state, state.job(row.job), about)
