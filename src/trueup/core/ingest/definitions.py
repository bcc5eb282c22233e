"""Takes in the scheduler's jobs and groups."""

from trueup.core.accounting.contributions import job_changed
from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.state import keys
from trueup.core.state.attempts import attempts_of
from trueup.core.state.base import order_of
from trueup.core.state.jobs import Group, Job, Placement, Spec, slots_of
from trueup.core.state.keys import after_prefix, name
from trueup.core.state.nodes import Node
from trueup.messages import events


def apply_job(state: JobContext, event: events.Job) -> None:
    job, order = state.job(event.job), order_of(event, state.event_time, event.epoch)
    if order.is_stale(job.order):
        return
    job.order = order
    if event.deleted:
        _undeclare(state, job, ScanKind.CLOSE)
        return
    shape, size = _shape(job), (job.count, job.surge)
    job.declared, job.batch, job.stopped = True, event.kind == "batch", event.stopped
    job.count, job.surge = event.count, event.surge
    job.policy = (event.policy.written() or None) if event.policy else None
    if _set_spec(state, job, event.spec) or shape != _shape(job) or size != (job.count, job.surge):
        job.changed_at, job.conditions = state.event_time, {}
    if shape != _shape(job):
        refresh_job(state, job)
    job_changed(state, job)
    state.enqueue_review(job)


def refresh_job(
    state: JobContext, job: Job, attempts: ScanKind = ScanKind.REFRESH, slots: ScanKind = ScanKind.REFRESH
) -> None:
    """Look again at all that a job has."""
    _scan_placements(state, job)
    state.scan(slots, slots_of(job.job))
    state.scan(attempts, attempts_of(job.job))
    job_changed(state, job)
    state.enqueue_review(job)


def expire_job(state: JobContext, job: Job) -> None:
    """At a sync: remove a definition that the scheduler left out of its new epoch."""
    epoch = state.progress.sync_epoch
    if epoch is not None and job.declared and job.order is not None and job.order.epoch < epoch:
        _undeclare(state, job, ScanKind.REFRESH)


def apply_group(state: JobContext, event: events.Group) -> None:
    group, order = state.find_group(event.group), order_of(event, state.event_time, event.epoch)
    if group is None:
        group = state.table.add(Group(event.group, order, deleted=True))
        state.scan(ScanKind.REVIEW, keys.IN_GROUP + name(group.group))
    elif order.is_stale(group.order):
        return
    group.order = order
    if event.deleted:
        _define_group(state, group, None, None)
    else:
        _define_group(state, group, event.job, tuple(event.selector))


def expire_group(state: JobContext, group: Group) -> None:
    epoch = state.progress.sync_epoch
    if epoch is not None and group.order.epoch < epoch:
        _define_group(state, group, None, None)


def _shape(job: Job) -> tuple[object, ...]:
    """The parts of a definition that bear on each attempt. The size of the count bears only on the balance."""
    return job.declared, job.batch, job.stopped, job.count is None, job.policy


def _set_spec(state: JobContext, job: Job, spec: object) -> bool:
    stored = state.spec(job)
    if spec == (stored.spec if stored else None):
        return False
    if stored is not None:
        state.table.delete(stored)
    job.has_spec = spec is not None
    if job.has_spec:
        state.table.add(Spec(job.job, spec))
    return True


def _undeclare(state: JobContext, job: Job, attempts: ScanKind) -> None:
    """Its policy stays, so that `protect` still covers the tasks that outlive it."""
    job.declared, job.batch, job.stopped, job.count, job.surge, job.frontier = False, False, False, None, 0, 0
    job.conditions = {}
    _set_spec(state, job, None)
    refresh_job(state, job, attempts, ScanKind.CLEAR)


def _define_group(
    state: JobContext, group: Group, job_name: str | None, selector: tuple[str, ...] | None
) -> None:
    state.enqueue_review(group)
    definition = job_name, selector or (), selector is None
    if definition != (group.job, group.selector, group.deleted):
        state.scan(ScanKind.REVIEW, keys.IN_GROUP + name(group.group))
        _attach(state, group, -1)
        group.job, group.selector, group.deleted = definition
        group.job_is_here = job_name is not None and state.is_home_of(job_name)
        state.table.save(group)
        _attach(state, group, 1)


def _attach(state: JobContext, group: Group, sign: int) -> None:
    if group.job_is_here and group.job is not None:
        job = state.job(group.job)
        job.groups += sign
        job_changed(state, job)
        _scan_placements(state, job)


def _scan_placements(state: JobContext, job: Job) -> None:
    state.scan(ScanKind.REVIEW, Placement.TAG, name(job.job), after_prefix(name(job.job)))
    if job.groups:
        state.scan(ScanKind.PLACE, Node.TAG, about=job.job)
