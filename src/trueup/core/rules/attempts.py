"""Puts one attempt before every rule, and settles what follows when several apply."""

from typing import Final

from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import Decision
from trueup.core.rules import counts, ghosts, groups, holds, kills, nodes, repairs, signed, starts
from trueup.core.rules.case import Case
from trueup.core.state.attempts import TO_REPLACE, Attempt
from trueup.core.state.jobs import Job
from trueup.messages.fields import Action

# A command is left out when one of these is called for too.
_OVERRULED_BY: Final[dict[Action, tuple[Action, ...]]] = {
    "release": ("kill", "cancel"),
    "requeue": ("cancel", "finalize"),
    "cancel": ("finalize",),
}


def decide(state: JobContext, case: Case) -> list[Decision]:
    """At most one decision for each action."""
    attempt, review = case.attempt, case.review
    release = probe = None
    free_since: int | None = 0
    if starts.has_not_started(case):
        if attempt.after is not None:
            release = starts.predecessor_ended(case) if starts.may_release(case) else None
            free_since = review.since("free") if release else None
        probe = starts.unseen(case, waiting=free_since is None)
        if case.node is None:
            nodes.note_unheard(state, case)
    if case.node is not None and case.node.state == "down":
        nodes.note_not_fenced(case)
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
        if decision is not None and decision.action == "kill" and attempt.witnessed:
            decision = ghosts.addressed(state, case.job, attempt, decision)
        if decision is not None and decision.action == "kill" and attempt.rests_on_its_node:
            decision = signed.only_on_its_node(decision)
        if decision is not None and decision.action not in first:
            first[decision.action] = holds.if_in_doubt(state, decision, case.job, attempt, case.group)
    return [each for action, each in first.items() if first.keys().isdisjoint(_OVERRULED_BY.get(action, ()))]


def is_in_order(state: JobContext, job: Job, attempt: Attempt) -> bool:
    """A shortcut for the commonest cases, in which no rule applies. A test checks that it changes no output."""
    if attempt.conditions or attempt.commands or attempt.group or attempt.after or attempt.hold:
        return False
    if (
        job.stopped
        or attempt.surplus
        or attempt.witnessed == "absent"
        or attempt.contribution.role == TO_REPLACE
        or attempt.epoch < state.totals.epoch
    ):
        return False
    if attempt.found == "unseen":
        return attempt.want == "queued"
    running = (
        attempt.found == "alive" and attempt.state == "running" and not state.settings_of(job).max_runtime
    )
    return running and attempt.want in ("assigned", "running") and not state.totals.down_nodes
