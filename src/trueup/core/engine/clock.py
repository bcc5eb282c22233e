"""Log time: the broker's clock, made never to go back and never to stand still for long."""

from typing import Final

from trueup.core.engine.context import Context
from trueup.core.settings import SECOND
from trueup.messages.times import format_duration

# After a smaller step back, such as a new leader's, log time simply waits for the clock.
_TOLERANCE: Final = 10 * SECOND


def log_time_at(context: Context, broker_time: int) -> int:
    """Takes note of a record's time. Asking again for the same time changes nothing."""
    progress = context.progress
    step = broker_time - progress.broker_time
    if step > 0:
        # A clock that was behind has been put right, and that much time has not really passed.
        if step >= progress.latest_step > 0:
            progress.put_right_at = progress.clock
        if step >= progress.skew:
            progress.skew = progress.latest_step = 0
        elif step >= progress.latest_step:
            progress.skew, progress.latest_step = progress.skew - progress.latest_step, 0
        progress.broker_time = broker_time
        if step > _TOLERANCE and progress.has_ticks:
            _note_gap(context, broker_time + progress.skew)
    elif step < -_TOLERANCE:
        progress.skew, progress.latest_step = progress.skew - step, -step
        progress.broker_time = progress.stepped_at = broker_time
        where = f"partition {context.partition} of the {context.topic} topic"
        context.report(
            "clock_stepped", f"the broker's clock stepped back by {format_duration(-step)} in {where}"
        )
    return broker_time + progress.skew


def entered_at(context: Context, broker_time: int) -> int:
    """The log time at which a forward first entered Kafka. One from before a step must not look fresh."""
    progress = context.progress
    if progress.stepped_at - _TOLERANCE <= broker_time <= progress.broker_time + _TOLERANCE:
        broker_time += progress.skew
    return min(broker_time, progress.clock)


def _note_gap(context: Context, ended_at: int) -> None:
    progress = context.progress
    length = ended_at - progress.clock
    if length > max(_TOLERANCE, context.settings.grace):
        not_made_up = max(progress.gap_ended_at + progress.gap - progress.clock, 0)
        progress.gap, progress.gap_ended_at = not_made_up + length, ended_at
