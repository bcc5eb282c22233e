"""The kill budget: so many first tries in any minute, and a queue for the rest."""

from trueup.core.engine import gates
from trueup.core.engine.context import Context
from trueup.core.settings import MINUTE
from trueup.core.state import keys
from trueup.core.state.base import OpenCommand, Subject
from trueup.core.state.shard import Budget


def share(context: Context) -> int:
    """This partition's part of `max_kills_per_minute`."""
    return -(-context.settings.max_kills_per_minute // context.layout.partitions)


def spend(context: Context, row: Subject, command: OpenCommand) -> bool:
    """Take one kill from the budget, or else put the command in the queue."""
    budget = _current(context)
    if budget.total < share(context) and _next_in_line(context) in (None, row):
        earlier = budget.spent.pop()[1] if budget.spent and budget.spent[-1][0] == context.log_time else 0
        budget.spent.append((context.log_time, earlier + 1))
        budget.total += 1
        return True
    if command.queue_place is None:
        command.queue_place = context.next_serial()
    _set_timer(context, budget)
    return False


def next_to_serve(context: Context) -> Subject | None:
    """When the budget's timer fires: the subject whose kill may now go."""
    budget = _current(context)
    budget.due = None
    waiting = _next_in_line(context)
    if waiting is None or gates.is_behind(context):
        return None
    _set_timer(context, budget)
    return waiting if budget.total < share(context) else None


def _next_in_line(context: Context) -> Subject | None:
    return context.table.first_row(Subject, keys.BUDGET_QUEUE)


def _current(context: Context) -> Budget:
    budget = context.only_row(Budget())
    while budget.spent and budget.spent[0][0] + MINUTE <= context.log_time:
        budget.total -= budget.spent.pop(0)[1]
    context.table.save(budget)
    return budget


def _set_timer(context: Context, budget: Budget) -> None:
    if budget.total < share(context):
        context.review_at(budget, context.log_time)
    elif budget.spent:
        context.review_at(budget, budget.spent[0][0] + MINUTE)
