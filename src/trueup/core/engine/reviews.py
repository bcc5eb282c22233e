"""Puts each kind of row before the rules."""

from typing import Any

from trueup.core.accounting import slots
from trueup.core.accounting.contributions import forget_attempt, job_changed
from trueup.core.accounting.placements import placing_group
from trueup.core.engine.commands import update_commands
from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import Decision, Review
from trueup.core.rules import counts, groups, kills, reaping, repairs, starts
from trueup.core.rules.case import Case
from trueup.core.rules.evidence import may_be_running
from trueup.core.state import keys
from trueup.core.state.attempts import Attempt
from trueup.core.state.jobs import Group, Job, Placement, Slot
from trueup.core.state.shard import GivenFinding
from trueup.messages.fields import Action

# A command is left out when one of these is called for too.
_OVERRULED_BY: dict[Action, tuple[Action, ...]] = {
    "release": ("kill", "cancel"),
    "requeue": ("cancel", "finalize"),
    "cancel": ("finalize",),
}


def review_attempt(state: JobContext, job: Job, attempt: Attempt) -> None:
    if attempt.due is None and attempt.sync_due is None and is_in_order(state, job, attempt):
        return
    review = Review(state, attempt, state.settings_of(job))
    disowned = attempt.want in (None, "finished") and not attempt.exempt
    at_rest = disowned and not may_be_running(attempt, review.settings) and not attempt.zombie
    # A record that has only just come is remembered in full, however long ago the task was lost.
    rest = "stray_at_rest" if attempt.finished_at is None else "at_rest"
    if at_rest and review.lasted(rest, review.settings.task_retention):
        forget_attempt(state, job, attempt)
        return
    if attempt.epoch < state.totals.epoch and (attempt.want is not None or attempt.exempt):
        review.await_sync(0)
    update_commands(
        review, () if at_rest or attempt.left_alone else _decisions(state, _case(state, review, job, attempt))
    )
    for command in attempt.commands:
        attempt.kill_sent |= command.action == "kill" and command.tries > 0
        if (
            command.reason == "start_timeout"
            and attempt.failure is None
            and attempt.contribution.slot is not None
        ):
            slots.count_failure(state, job, attempt, slots.slot_of(state, job, attempt.contribution.slot))
            job_changed(state, job)
            state.table.save(attempt)


def is_in_order(state: JobContext, job: Job, attempt: Attempt) -> bool:
    """A shortcut for the commonest cases, in which no rule applies. A test checks that it changes no output."""
    if (
        attempt.conditions
        or attempt.commands
        or attempt.group
        or attempt.after
        or attempt.hold
        or attempt.surplus
    ):
        return False
    if job.stopped or attempt.contribution.role == "leaver" or attempt.epoch < state.totals.epoch:
        return False
    if attempt.found == "unseen":
        return attempt.want == "queued"
    running = attempt.found == "alive" and attempt.state == "running"
    return running and attempt.want in ("assigned", "running") and not state.totals.down_nodes


def review_slot(state: JobContext, job: Job, slot: Slot) -> None:
    if slots.is_blank(job, slot):
        slots.drop_slot(state, job, slot)
        return
    review = Review(state, slot, state.settings_of(job))
    decision = counts.place(review, job, slot, lambda: _spec(state, job))
    update_commands(review, [decision] if decision else [])


def review_placement(state: JobContext, job: Job, placement: Placement) -> None:
    group = placing_group(state, job, placement.node)
    if group is None:
        state.table.delete(placement)
        return
    review = Review(state, placement, state.settings_of(job))
    decision = groups.place(review, group, lambda: _spec(state, job))
    update_commands(review, [decision] if decision else [])


def review_job(state: JobContext, job: Job) -> None:
    review = Review(state, job, state.settings_of(job))
    # The extra millisecond lets its slots and placements go first.
    if job.quiet and not job.declared and review.lasted("empty", review.settings.task_retention + 1):
        state.table.delete(job)
        return
    if job.declared and job.order is not None and job.order.epoch < state.totals.epoch:
        review.await_sync(0)
    decision = reaping.reap(review, job) if job.quiet and job.declared else None
    update_commands(review, [decision] if decision else [])


def review_leftover(state: JobContext, row: Group | GivenFinding) -> None:
    """Deleted groups and notices are only remembered for a time."""
    review = Review(state, row, state.settings)
    if isinstance(row, Group) and not row.deleted:
        if row.order.epoch < state.totals.epoch:
            review.await_sync(0)
    elif review.lasted("left_over", state.settings.task_retention):
        state.table.delete(row)
        if isinstance(row, Group):
            state.scan(ScanKind.REVIEW, keys.IN_GROUP + keys.name(row.group))
        return
    review.finish()


def _case(state: JobContext, review: Review, job: Job, attempt: Attempt) -> Case:
    case = Case(review, job, attempt, state.find_node(attempt.node))
    if attempt.contribution.slot is not None:
        case.slot = state.find_slot(job.job, attempt.contribution.slot)
    if attempt.group is not None:
        case.group = state.find_group(attempt.group)
    if attempt.contribution.successor and attempt.after is not None:
        below = attempt.number if attempt.after == attempt.task else None
        case.predecessor = state.highest_attempt(job.job, attempt.after, below)
    return case


def _decisions(state: JobContext, case: Case) -> list[Decision]:
    attempt, review = case.attempt, case.review
    release = probe = None
    free_since: int | None = 0
    if starts.has_not_started(case):
        if attempt.after is not None:
            release = starts.predecessor_ended(case) if starts.may_release(case) else None
            free_since = review.since("free") if release else None
        probe = starts.unseen(case, waiting=free_since is None)
    if case.node is not None and case.node.state == "down":
        _note_not_fenced(case)
    decided = (
        kills.kill(case, free_since),
        repairs.repair(case),
        counts.keep_count(case),
        groups.not_in_group(case),
        probe,
        release,
    )
    if not any(decided):
        return []
    first: dict[Action, Decision] = {}
    for decision in decided:
        if decision is not None and decision.action not in first:
            first[decision.action] = _with_hold(state, attempt, decision)
    return [
        decision
        for action, decision in first.items()
        if not any(a in first for a in _OVERRULED_BY.get(action, ()))
    ]


def _note_not_fenced(case: Case) -> None:
    attempt = case.attempt
    if may_be_running(attempt, case.settings) and case.review.is_new("not_fenced"):
        why = f"{attempt.node} is down but not proved off, and with at_most_one its work is not started elsewhere"
        case.review.report_held("not_fenced", why)


def _with_hold(state: JobContext, attempt: Attempt, decision: Decision) -> Decision:
    totals = state.totals
    if decision.action != "kill" or not attempt.contribution.unknown or not totals.mass_unknown:
        return decision
    why = f"{totals.cluster_unknown} of the cluster's {totals.cluster_live} live tasks are unknown, so none is killed"
    return decision._replace(hold=("mass_unknown", why))


def _spec(state: JobContext, job: Job) -> dict[str, Any]:
    spec = state.spec(job)
    return {"spec": spec.spec} if spec else {}
