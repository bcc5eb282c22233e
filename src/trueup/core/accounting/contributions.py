"""Classifies an attempt, and keeps every counter and index that depends on it true."""

from trueup.core.accounting import sightings, slots
from trueup.core.accounting.placements import check_placement
from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.rules import counts, evidence, reaping
from trueup.core.settings import Settings
from trueup.core.state import keys
from trueup.core.state.attempts import (
    ACTIVE,
    HEALTHY,
    NO_CONTRIBUTION,
    TO_REPLACE,
    Attempt,
    Contribution,
    Role,
)
from trueup.core.state.jobs import Job
from trueup.core.state.keys import name
from trueup.messages.fields import NodeState


def refresh_attempt(state: JobContext, job: Job, attempt: Attempt) -> None:
    settings, node_name = state.settings_of(job), attempt.node
    node = state.find_node(node_name)
    node_state = None if node is None else node.state
    node_is_off = evidence.is_off(node_state, settings)
    if (
        attempt.former_node
        and (attempt.missing or node_is_off)
        and evidence.is_former_node(attempt, attempt.reported_node)
    ):
        # It has left the node that its record left. Nothing is known yet of the new one.
        attempt.reported_node = attempt.state = attempt.report = None
        attempt.missing, attempt.placed_at = False, state.event_time
        refresh_attempt(state, job, attempt)
        return
    if (coverage := sightings.coverage_of(state)) is not None:
        attempt.witnessed = sightings.witnessed(state, coverage, job, attempt, node_is_off)
        sightings.tell_name(state, coverage, attempt)
    attempt.found = evidence.found(attempt, node_is_off)
    attempt.zombie = attempt.alive_after_end and not node_is_off
    # One that was finished while it was queued is on no node, and must not keep every silent node from being idle.
    never_ran = attempt.want == "finished" and attempt.found == "unseen" and not attempt.sent_to_node
    may_be_anywhere = node_name is None and not (never_ran and state.rules.idle_nodes_leave)
    attempt.nodeless = _nodeless(attempt, settings) if may_be_anywhere else None
    if attempt.adopted and not counts.may_adopt(job, attempt, settings):
        attempt.adopted = False
    state.table.save(attempt)
    role, needs_slot = (None, False) if job.count is None else _assign_slot(state, job, attempt, node_state)
    health = counts.health(attempt, node_state, state.rules) if role == ACTIVE else HEALTHY
    _apply_contribution(state, job, attempt, _contribution(job, attempt, settings, health, role, needs_slot))
    sightings.review_sightings(state, job, attempt.task)


def refresh_if_witnessed(state: JobContext, job: Job, attempt: Attempt) -> None:
    """After a change of what is seen. A task may be seen on thousands of nodes, and a refresh reviews each."""
    coverage, node = sightings.coverage_of(state), state.find_node(attempt.node)
    node_is_off = evidence.is_off(node.state if node else None, state.settings_of(job))
    if coverage and attempt.witnessed != sightings.witnessed(state, coverage, job, attempt, node_is_off):
        refresh_attempt(state, job, attempt)
        state.enqueue_review(attempt)


def _assign_slot(
    state: JobContext, job: Job, attempt: Attempt, node_state: NodeState | None
) -> tuple[Role | None, bool]:
    """Its role in a counted job, and whether it must wait for a slot."""
    role, completes = counts.role(job, attempt, node_state), counts.completes_its_slot(job, attempt)
    if attempt.slot is None and (role is not None or completes):
        # Attempts that name their slots are counted first, and the rest then get one, oldest first.
        if state.progress.scans:
            return None, True
        attempt.slot = slots.free_slot(state, job)
    if attempt.slot is not None and not attempt.job_deleted:
        if attempt.outcome is not None:
            _record_ending(state, job, attempt, attempt.slot, completes)
        if role is not None and job.batch and slots.slot_of(state, job, attempt.slot).completed:
            role = None if attempt.left_alone or attempt.adopted else TO_REPLACE
            attempt.adopted = False
    return role, False


def forget_attempt(state: JobContext, job: Job, attempt: Attempt) -> None:
    job.attempts -= 1
    _apply_contribution(state, job, attempt, NO_CONTRIBUTION)
    if (coverage := sightings.coverage_of(state)) is not None:
        sightings.tell_name(state, coverage, attempt, forgotten=True)
    state.table.delete(attempt)
    sightings.review_sightings(state, job, attempt.task)
    if job.task_rows and state.highest_attempt(job.job, attempt.task) is None:
        state.drop_task(job, attempt.task)
    job_changed(state, job)


def job_changed(state: JobContext, job: Job) -> None:
    """After a change of its counters or definition: queue whatever that may call for."""
    state.table.save(job)
    if (job.count is not None or job.surplus or job.needs_slot) and _needs_balance(state, job):
        job.unbalanced, state.soonest = True, 0
    quiet = reaping.is_unused(job) if job.declared else not (job.attempts or job.groups or job.sightings)
    if quiet != job.quiet:
        job.quiet, job.conditions = quiet, {}
        state.enqueue_review(job)


def _needs_balance(state: JobContext, job: Job) -> bool:
    room = counts.room(job)
    if job.needs_slot or job.surplus or counts.excess(job) or (job.with_room and job.vacant > room):
        return True
    if job.with_room == room and not counts.can_adopt(job):
        return False
    job.balance_at_sync = True
    return job.vacated_without_room > 0 or state.progress.sync_time is not None


def _nodeless(attempt: Attempt, settings: Settings) -> tuple[bool, int] | None:
    counts_from = evidence.omission_counts_from(attempt, settings)
    if counts_from is None:
        return None
    return settings.at_most_one, max(counts_from, attempt.report.time if attempt.report else 0)


def _record_ending(state: JobContext, job: Job, attempt: Attempt, number: int, completes: bool) -> None:
    """A slot remembers completion and failures, since its attempts are forgotten."""
    if completes and not (filled := slots.slot_of(state, job, number)).completed:
        filled.completed = True
        slots.refresh_slot(state, job, filled)
        job_changed(state, job)
    if attempt.ending_counted or (attempt.want is None and not attempt.adopted):
        return
    attempt.ending_counted = True
    slot = state.find_slot(job.job, number)
    ran_for = -1 if attempt.running_since is None else attempt.ended_at - attempt.running_since
    if slot is not None and slot.failures_in_a_row and ran_for >= state.settings_of(job).max_backoff:
        slot.failures_in_a_row = 0
        slots.refresh_slot(state, job, slot)
    if attempt.failure == "uncounted" and not completes:
        slots.count_failure(state, job, attempt, slots.slot_of(state, job, number))
        job_changed(state, job)


def _contribution(
    job: Job,
    attempt: Attempt,
    settings: Settings,
    health: int,
    role: Role | None,
    needs_slot: bool,
) -> Contribution:
    alive, left_alone = attempt.found == "alive", attempt.left_alone
    running = alive and attempt.state != "pending"
    unknown = alive and attempt.want is None and not attempt.exempt
    in_use = alive or attempt.zombie or attempt.finished_at is None or left_alone
    takes_room = unknown and not attempt.adopted
    if attempt.rests_on_its_node:
        # They must neither crowd out real work nor dilute `mass_unknown`.
        alive, takes_room = unknown, takes_room and settings.at_most_one
    adoptable = takes_room and counts.is_adoptable(job, attempt, settings)
    successor = attempt.after is not None and attempt.found in ("unseen", "alive") and not running
    wanted_on = attempt.node if left_alone or attempt.wanted else None
    may_be_running = settings.at_most_one and (attempt.zombie or evidence.may_be_running(attempt, settings))
    in_slot = job.count is not None and attempt.slot is not None and (role is not None or may_be_running)
    slot = attempt.slot if in_slot else None
    # By position, which is several times as quick as by name.
    return Contribution(
        alive, unknown, in_use, takes_room, adoptable, successor, needs_slot, wanted_on, slot, role, health,
        running and role == ACTIVE, may_be_running and in_slot,
    )  # fmt: skip


def _apply_contribution(state: JobContext, job: Job, attempt: Attempt, after: Contribution) -> None:
    before, totals = attempt.contribution, state.totals
    if after != before or after == NO_CONTRIBUTION:
        attempt.contribution = after
        state.table.save(attempt)
        if after.alive != before.alive or after.unknown != before.unknown:
            totals.live += after.alive - before.alive
            totals.unknown += after.unknown - before.unknown
            state.table.save(totals)
        job.in_use += after.in_use - before.in_use
        job.taking_room += after.takes_room - before.takes_room
        job.adoptable += after.adoptable - before.adoptable
        job.successors += after.successor - before.successor
        job.needs_slot += after.needs_slot - before.needs_slot
        job.active += (after.role == ACTIVE) - (before.role == ACTIVE)
        if attempt.surplus and after.role != ACTIVE:
            attempt.surplus = False
            job.surplus -= 1
        if before.slot is not None or after.slot is not None:
            slots.move(state, job, attempt, before)
        if job.groups and before.wanted_on != after.wanted_on:
            check_placement(state, job, before.wanted_on)
            check_placement(state, job, after.wanted_on)
        job_changed(state, job)
    if job.successors:
        state.scan(ScanKind.REVIEW, keys.SUCCESSORS + name(job.job) + name(attempt.task))
