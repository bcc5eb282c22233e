"""Budgets: so many first tries in any minute, and a queue for the rest."""

from trueup.core.engine import gates
from trueup.core.engine.context import Context
from trueup.core.engine.review import Held
from trueup.core.rules.holds import Limit
from trueup.core.settings import MINUTE
from trueup.core.state import keys
from trueup.core.state.base import OpenCommand, Subject
from trueup.core.state.shard import Budget


def spend(context: Context, row: Subject, command: OpenCommand, limits: list[Limit]) -> Held | None:
    """Take one from each budget, or else put the command in the queue of the first that has none for it."""
    budgets = [_current(context, limit.job) for limit in limits]
    for limit, budget in zip(limits, budgets, strict=True):
        # Having queued for one budget, it does not queue for another that has room, or it would never get both.
        queued_elsewhere = command.queue_place is not None and command.in_job_queue != (limit.job is not None)
        if budget.total >= limit.most or not (queued_elsewhere or _is_next(context, budget, row)):
            if command.queue_place is None or queued_elsewhere:
                command.queue_place, command.in_job_queue = context.next_serial(), limit.job is not None
            _set_timer(context, budget, limit.most)
            return limit.held
    for budget in budgets:
        earlier = budget.spent.pop()[1] if budget.spent and budget.spent[-1][0] == context.log_time else 0
        budget.spent.append((context.log_time, earlier + 1))
        budget.total += 1
        if budget.job is not None:
            context.review_at(budget, context.log_time + MINUTE)
    return None


def next_to_serve(context: Context, job: str | None, most: int) -> Subject | None:
    """When a budget's timer fires: the subject whose command may now go."""
    budget = _current(context, job)
    budget.due = None
    waiting = _next_in_line(context, budget)
    if waiting is None and job is not None:
        if budget.spent:
            context.review_at(budget, budget.spent[-1][0] + MINUTE)
        else:
            context.table.delete(budget)
    if waiting is None or gates.is_behind(context):
        return None
    _set_timer(context, budget, most)
    return waiting if budget.total < most else None


def _is_next(context: Context, budget: Budget, row: Subject) -> bool:
    waiting = _next_in_line(context, budget)
    return waiting is None or waiting is row


def _next_in_line(context: Context, budget: Budget) -> Subject | None:
    return context.table.first_row(Subject, keys.budget_queue(budget.job))


def _current(context: Context, job: str | None) -> Budget:
    budget = context.only_row(Budget(job=job))
    while budget.spent and budget.spent[0][0] + MINUTE <= context.log_time:
        budget.total -= budget.spent.pop(0)[1]
    context.table.save(budget)
    return budget


def _set_timer(context: Context, budget: Budget, most: int) -> None:
    if budget.total < most:
        context.review_at(budget, context.log_time)
    elif budget.spent:
        context.review_at(budget, budget.spent[0][0] + MINUTE)
