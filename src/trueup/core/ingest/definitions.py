"""Takes in the scheduler's jobs and groups."""

from trueup.core.accounting.contributions import job_changed
from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.settings import affected_by
from trueup.core.state import keys
from trueup.core.state.attempts import attempts_of
from trueup.core.state.base import EventOrder, order_of
from trueup.core.state.jobs import Group, Job, Placement, Spec, slots_of
from trueup.core.state.keys import after_prefix, name
from trueup.core.state.nodes import Node
from trueup.core.state.shard import Budget
from trueup.core.state.witnesses import sightings_of
from trueup.messages import events
from trueup.messages.internal import DamagedGroup, DamagedJob


def apply_job(state: JobContext, event: events.Job) -> None:
    if _is_of_old_epoch(state, event):
        return
    job, order = state.job(event.job), order_of(event, state.event_time, event.epoch)
    if state.drops_as_stale("job", order, job.order, job=job.job):
        return
    if job.unreadable and not _precedes(order, job.unreadable_order):
        job.unreadable, job.unreadable_may_restrain, job.unreadable_order = False, False, None
        refresh_job(state, job)
    job.order = order
    if event.deleted:
        _undeclare(state, job, ScanKind.CLOSE)
        return
    shape, size, policy = _shape(job), (job.count, job.surge), job.policy
    job.declared, job.batch, job.stopped = True, event.kind == "batch", event.stopped
    job.count, job.surge = event.count, event.surge
    job.policy = (event.policy.written() or None) if event.policy else None
    if event.policy:
        state.report_ignored(event.policy, job.job)
    if state.rules.forget_slots and (job.count or 0) < (size[0] or 0):
        forget_spare_slots(state, job)
    if _set_spec(state, job, event.spec) or shape != _shape(job) or size != (job.count, job.surge):
        job.changed_at, job.conditions = state.event_time, {}
    if shape != _shape(job):
        only_policy = state.rules.narrow_reviews and shape[:-1] == _shape(job)[:-1]
        if only_policy and "tasks" not in affected_by(policy or {}, job.policy or {}):
            _review_commands(state, job)
        else:
            refresh_job(state, job)
    job_changed(state, job)
    state.enqueue_review(job)


def apply_damaged_job(state: JobContext, event: DamagedJob) -> None:
    job = state.job(event.job)
    if not _note_damage(state, job, event):
        return
    if not job.unreadable:
        why = f"its definition is unreadable ({event.cause}); what rests on it is held until a good one comes"
        state.report("unexpected_state", why, job=job.job)
    job.unreadable = True
    job.unreadable_may_restrain |= event.may_restrain
    refresh_job(state, job)


def forget_spare_slots(state: JobContext, job: Job) -> None:
    """Their reviews drop those that are blank."""
    state.scan(ScanKind.REFRESH, slots_of(job.job), keys.rising(job.count or 0))


def refresh_job(
    state: JobContext, job: Job, attempts: ScanKind = ScanKind.REFRESH, slots: ScanKind = ScanKind.REFRESH
) -> None:
    """Look again at all that a job has."""
    if state.rules.disruption_budget:
        _review_budget(state, job)
    _scan_placements(state, job)
    if job.sightings:
        state.scan(ScanKind.REVIEW, sightings_of(job.job))
    state.scan(slots, slots_of(job.job))
    state.scan(attempts, attempts_of(job.job))
    job_changed(state, job)
    state.enqueue_review(job)


def expire_job(state: JobContext, job: Job) -> None:
    """At a sync: remove a definition that the scheduler left out of its new epoch."""
    epoch = state.progress.sync_epoch
    if (
        epoch is not None
        and job.declared
        and job.order is not None
        and job.order.epoch < epoch
        and not _is_spared(state, job, epoch)
    ):
        _undeclare(state, job, ScanKind.REFRESH)


def apply_group(state: JobContext, event: events.Group) -> None:
    if _is_of_old_epoch(state, event):
        return
    group, order = state.find_group(event.group), order_of(event, state.event_time, event.epoch)
    if group is None:
        group = state.table.add(Group(event.group, order, deleted=True))
        state.scan(ScanKind.REVIEW, keys.IN_GROUP + name(group.group))
    elif state.drops_as_stale("group", order, group.order, group=group.group):
        return
    group.order = order
    if not _precedes(order, group.unreadable_order):
        group.unreadable_order = None
        _mark_unreadable(state, group, False)
    if event.deleted:
        _define_group(state, group, None, None)
    else:
        _define_group(state, group, event.job, tuple(event.selector))


def apply_damaged_group(state: JobContext, event: DamagedGroup) -> None:
    group = state.find_group(event.group)
    if group is None:
        group = state.table.add(Group(event.group, EventOrder(0, state.totals.epoch), deleted=True))
    if not _note_damage(state, group, event):
        return
    if group.deleted:
        # It matches no node, and keeps the job that it names from being reaped.
        _define_group(state, group, event.job, ())
    if not group.unreadable and state.partition == 0:
        why = f"its definition is unreadable ({event.cause}); what rests on it is held until a good one comes"
        state.report("unexpected_state", why, group=group.group)
    _mark_unreadable(state, group, True)


def expire_group(state: JobContext, group: Group) -> None:
    epoch = state.progress.sync_epoch
    if epoch is not None and group.order.epoch < epoch and not _is_spared(state, group, epoch):
        _define_group(state, group, None, None)


def _review_budget(state: JobContext, job: Job) -> None:
    state.scan(ScanKind.REVIEW, Budget.TAG, name(job.job), after_prefix(name(job.job)))


def _review_commands(state: JobContext, job: Job) -> None:
    _review_budget(state, job)
    for rows in (
        Placement.TAG + name(job.job),
        slots_of(job.job),
        attempts_of(job.job),
        sightings_of(job.job),
    ):
        state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS, rows, after_prefix(rows))


def _is_of_old_epoch(state: JobContext, event: events.Job | events.Group) -> bool:
    """A deposed scheduler's definition would govern its successor's tasks until the next sync."""
    if old := state.rules.guarded_epochs and event.epoch < state.totals.epoch:
        state.count_stale(event.type, event.epoch, state.totals.epoch, **{event.type: event.key})
    return old


def _is_spared(state: JobContext, row: Job | Group, epoch: int) -> bool:
    """An unreadable definition may have been part of this very epoch."""
    if row.unreadable:
        row.order = EventOrder(0, epoch)
        state.table.save(row)
    return row.unreadable


def _note_damage(state: JobContext, row: Job | Group, event: DamagedJob | DamagedGroup) -> bool:
    """Returns False if a good definition has already replaced the unreadable one."""
    order = None if event.epoch is None else order_of(event, state.event_time, event.epoch)
    if _precedes(order, row.order):
        state.count_stale(event.type)
        return False
    if not _precedes(order, row.unreadable_order):
        row.unreadable_order = order
        state.table.save(row)
    return True


def _precedes(one: EventOrder | None, other: EventOrder | None) -> bool:
    """By their sender's word alone. A correction may keep the `seq` of the mistake."""
    return one is not None and other is not None and other.senders_order(one) is True


def _mark_unreadable(state: JobContext, group: Group, unreadable: bool) -> None:
    if group.unreadable != unreadable:
        group.unreadable = unreadable
        state.table.save(group)
        state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)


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
