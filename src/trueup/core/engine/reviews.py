"""Puts each kind of row before the rules."""

from typing import Any

from trueup.core.accounting import slots
from trueup.core.accounting.contributions import forget_attempt, job_changed, refresh_attempt
from trueup.core.accounting.placements import placing_group
from trueup.core.engine.commands import update_commands
from trueup.core.engine.context import Context, ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import Review
from trueup.core.ingest.nodes import forget_node
from trueup.core.rules import attempts, counts, ghosts, groups, holds, nodes, reaping, signed
from trueup.core.rules.case import Case
from trueup.core.state import keys
from trueup.core.state.attempts import Attempt
from trueup.core.state.jobs import Group, Job, Placement, Slot
from trueup.core.state.nodes import Node
from trueup.core.state.shard import GivenFinding


def review_attempt(state: JobContext, job: Job, attempt: Attempt) -> None:
    waits = attempt.due is not None or attempt.sync_due is not None or attempt.claims
    if not waits and attempts.is_in_order(state, job, attempt):
        return
    review = Review(state, attempt, state.settings_of(job))
    if attempt.witnessed in ("absent", "ghost"):
        _settle_absence(state, review, job, attempt)
    at_rest = reaping.is_at_rest(review, attempt)
    # Its record names the job of what a witness still sees, and so decides which brakes apply.
    if at_rest and attempt.witnessed is None and reaping.may_forget(review, attempt):
        forget_attempt(state, job, attempt)
        return
    signed.note_claims(review, attempt)
    if attempt.epoch < state.totals.epoch and (attempt.want is not None or attempt.exempt):
        review.await_sync(0)
    decisions = (
        [] if at_rest or attempt.left_alone else attempts.decide(state, _case(state, review, job, attempt))
    )
    update_commands(review, decisions)
    for command in attempt.commands:
        attempt.kill_sent |= command.action == "kill" and command.tries > 0
        slot = attempt.contribution.slot
        has_failed = command.reason == "start_timeout" or (command.reason == "deadline" and command.tries > 0)
        if has_failed and attempt.failure is None and slot is not None:
            slots.count_failure(state, job, attempt, slots.slot_of(state, job, slot))
            job_changed(state, job)
            state.table.save(attempt)


def review_slot(state: JobContext, job: Job, slot: Slot) -> None:
    if slots.is_blank(state, job, slot):
        slots.drop_slot(state, job, slot)
        return
    review = Review(state, slot, state.settings_of(job))
    decision = counts.place(review, job, slot, lambda: _spec(state, job))
    update_commands(review, [holds.if_in_doubt(state, decision, job)] if decision else [])


def review_placement(state: JobContext, job: Job, placement: Placement) -> None:
    group = placing_group(state, job, placement.node)
    if group is None:
        state.table.delete(placement)
        return
    review = Review(state, placement, state.settings_of(job))
    decision = groups.place(review, group, lambda: _spec(state, job))
    update_commands(review, [holds.if_in_doubt(state, decision, job, group=group)] if decision else [])


def review_job(state: JobContext, job: Job) -> None:
    review = Review(state, job, state.settings_of(job))
    if reaping.may_forget_job(review, job):
        state.table.delete(job)
        return
    if job.declared and job.order is not None and job.order.epoch < state.totals.epoch:
        review.await_sync(0)
    decision = reaping.reap(review, job) if job.quiet and job.declared else None
    update_commands(review, [holds.if_in_doubt(state, decision, job)] if decision else [])


def review_node(state: JobContext, node: Node) -> None:
    review = Review(state, node, state.settings)
    if nodes.may_forget(state, review, node):
        forget_node(state, node)
        return
    nodes.note_idle(state, review, node)
    review.finish()


def review_group(state: JobContext, group: Group) -> None:
    review = Review(state, group, state.settings)
    if group.deleted and reaping.is_left_over(review):
        state.table.delete(group)
        state.scan(ScanKind.REVIEW, keys.IN_GROUP + keys.name(group.group))
        return
    if not group.deleted and group.order.epoch < state.totals.epoch:
        review.await_sync(0)
    review.finish()


def review_given_finding(state: Context, given: GivenFinding) -> None:
    review = Review(state, given, state.settings)
    if reaping.is_left_over(review):
        state.table.delete(given)
    else:
        review.finish()


def _settle_absence(state: JobContext, review: Review, job: Job, attempt: Attempt) -> None:
    is_ghost = ghosts.is_ghost(state, review, attempt)
    if is_ghost != (attempt.witnessed == "ghost"):
        attempt.witnessed = "ghost" if is_ghost else "absent"
        refresh_attempt(state, job, attempt)


def _case(state: JobContext, review: Review, job: Job, attempt: Attempt) -> Case:
    case = Case(review, job, attempt, state.find_node(attempt.node))
    if attempt.contribution.slot is not None:
        case.slot = state.find_slot(job.job, attempt.contribution.slot)
    if attempt.group is not None:
        case.group = state.find_group(attempt.group)
    if attempt.contribution.successor and attempt.after is not None:
        case.predecessor = _predecessor(state, job, attempt.after, attempt)
    return case


def _predecessor(state: JobContext, job: Job, task: str, successor: Attempt) -> Attempt | None:
    found = state.highest_attempt(job.job, task, successor.number if task == successor.task else None)
    # An attempt that only some node has heard of must not end the wait for one that is recorded.
    while found is not None and found.hearsay and found.intent is None and found.found != "alive":
        found = state.attempt_before(found)
    return found


def _spec(state: JobContext, job: Job) -> dict[str, Any]:
    spec = state.spec(job)
    return {"spec": spec.spec} if spec else {}
