"""Which settings had a part in one command. Its rule may read others, which made no difference this time."""

from collections.abc import Container

from trueup.core.engine.job_context import JobContext
from trueup.core.engine.stage import Stage
from trueup.core.settings import doubled
from trueup.messages.outputs import Command
from trueup.messages.reasons import REASONS
from trueup.messages.settings import Settings

_BEHIND_HOLDS = {
    "shadow": ("shadow", "shadow_reasons"),
    "protect": ("protect",),
    "approval": ("approve_reasons",),
    "mass_unknown": ("mass_unknown", "mass_unknown_share"),
    "kill_budget": ("max_kills_per_minute",),
    "disruption_budget": ("max_disruptions_per_minute",),
}


def settings_of_hold(hold: str, settings: Settings) -> list[str]:
    """A switch that is off, or an empty list, is not what held it."""
    values = {name: getattr(settings, name, False) for name in _BEHIND_HOLDS.get(hold, ())}
    return [name for name, value in values.items() if value is not False and value != ()]


def settings_of_try(stage: Stage, command: Command, settings: Settings, silent: Container[str]) -> list[str]:
    """Ask just after it is sent. `silent` has the nodes whose silence, and not an event, made them down."""
    if command.try_ > 1:
        capped = doubled(settings.retry, command.try_ - 2, settings.max_retry) >= settings.max_retry
        return ["retry", *["max_retry"] * capped, *["force_after"] * bool(command.force)]
    applied = {
        "patience": settings.patience > 0,
        "force_after": bool(command.force),
        "at_most_one": settings.at_most_one,
        "max_attempts": command.reason == "gave_up",
        "mass_unknown": False,
        "mass_unknown_share": False,
    } | _by_rows(stage, command, settings, silent)
    read = next((about.settings for reason, about in REASONS.items() if reason == command.reason), ())
    names = dict.fromkeys(
        (*read, *["start_timeout"] * ("start_timeout" in applied), "patience", "force_after")
    )
    return [name for name in names if applied.get(name, True)]


def _by_rows(stage: Stage, command: Command, settings: Settings, silent: Container[str]) -> dict[str, bool]:
    state = stage.context
    if not isinstance(state, JobContext) or command.job is None:
        return {}
    slot = None if command.slot is None else state.find_slot(command.job, command.slot)
    failures = slot.failures_in_a_row if slot else 0
    capped = (
        failures > 0 and doubled(settings.backoff, failures - 1, settings.max_backoff) >= settings.max_backoff
    )
    applied = {"backoff": failures > 0, "max_backoff": capped}
    attempt = state.find_attempt(command.job, command.task, command.attempt or 0) if command.task else None
    if attempt is None:
        return applied
    timed_out = attempt.found == "lost" and not attempt.missing and attempt.node in silent
    died_running = attempt.wanted and attempt.want == "running" and command.action in ("requeue", "cancel")
    applied |= {
        "exit_grace": attempt.want == "finished",
        "superseded": attempt.superseded,
        "heartbeat_timeout": timed_out,
        "lost_after": timed_out,
        "rerun": died_running and state.job(command.job).count is None,
    }
    if command.reason in ("lost", "exited", "predecessor_ended"):
        omitted = attempt.found == "lost" and attempt.missing
        unstarted = omitted and attempt.state is None and attempt.want == "assigned"
        doubted = any(each.phase == "confirmed" for each in attempt.conditions.values())
        applied |= {"grace": doubted or (omitted and not unstarted), "start_timeout": unstarted}
    return applied
