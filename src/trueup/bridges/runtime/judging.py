"""Asks the rules what they would still call for at one moment. The bridges touch the core nowhere else."""

from collections.abc import Iterable
from typing import NamedTuple

from trueup.bridges.runtime.run_on import SYNC_EVERY
from trueup.core import Pipeline
from trueup.messages import Command, Event, Finding, Pause, Policy, Sync, Tick
from trueup.messages.limits import MAX_DURATION_SECONDS, MAX_INTEGER

_NEVER = float(MAX_DURATION_SECONDS)
# Nobody is going to act, so nothing is retried, rationed or forgotten. And heartbeats end with a recording.
_SETTINGS = {
    "retry": _NEVER,
    "max_retry": _NEVER,
    "heartbeat_timeout": _NEVER,
    "task_retention": _NEVER,
    "inventory_every": 0.0,
    "max_kills_per_minute": MAX_INTEGER // 1000,
    "mass_unknown": MAX_INTEGER,
    "seq": None,
    "at": None,
}
# Longer than the default `grace` and `exit_grace` together.
_SETTLING = 60_000


class Verdict(NamedTuple):
    commands: list[Command]
    """Those that are called for now, each once."""
    findings: list[Finding]
    """All that there were up to now."""
    too_recent: list[Command]
    """Those that would be called for soon, if nothing changed."""


def judge(timeline: Iterable[tuple[Event, int]], now: int, patience: float, sync: Sync | None) -> Verdict:
    """The timeline runs in `shadow`, which is then lifted: the rules send exactly what they still call for.

    With `sync`, the scheduler's side is taken to be whole from the start. Otherwise the timeline's last sync goes on.
    """
    pipeline, policy, findings = Pipeline(), Policy(), list[Finding]()
    # A doubt that this confirms has just outlasted the patience by `now`.
    last_chance: int | None = now - round(patience * 1000)
    started = False

    def feed(event: Event, time: int) -> list[Command]:
        outputs = pipeline.feed(event, time)
        if time <= now:
            findings.extend(output for output in outputs if isinstance(output, Finding))
        return [output for output in outputs if isinstance(output, Command) and output.action != "probe"]

    def set_policy(time: int, shadow: bool) -> list[Command]:
        waits = patience if policy.patience is None else policy.patience
        return feed(policy.model_copy(update=_SETTINGS | {"shadow": shadow, "patience": waits}), time)

    for event, time in timeline:
        time = min(time, now)
        if not started:
            started = True
            set_policy(time, shadow=True)
        elif last_chance is not None and time > last_chance and sync is not None:
            feed(sync, last_chance)
        if last_chance is not None and time > last_chance:
            last_chance = None
        if isinstance(event, Policy):
            policy = event
            set_policy(time, shadow=True)
        elif not isinstance(event, Pause):
            feed(event, time)
            sync = Sync(epoch=event.epoch, scope=event.scope) if isinstance(event, Sync) else sync
    if not started:
        return Verdict([], [], [])
    beat = sync or Tick()
    if last_chance is not None:
        feed(beat, last_chance)
    feed(beat, now)
    commands = [*set_policy(now, shadow=False), *feed(beat, now)]
    later = (now + _SETTLING, now + _SETTLING + round(patience * 1000) + SYNC_EVERY)
    return Verdict(commands, findings, [command for time in later for command in feed(beat, time)])
