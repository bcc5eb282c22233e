"""Which pause and which settings apply to a job, by the functions that the rules use."""

from typing import Any, NamedTuple, cast

from msgspec import structs

from trueup.core.rules.controls import by_operator
from trueup.core.settings import DURATIONS, SECOND, Settings, cluster_settings, job_layers, job_settings
from trueup.core.state.codec import decode_row
from trueup.core.state.shard import Controls
from trueup.messages import Command, Enforce, Pause
from trueup.messages.controls import (
    Control,
    Levels,
    PauseRule,
    Pauses,
    level_of,
    pause_of,
    with_level,
    with_pause,
)
from trueup.messages.reasons import Level
from trueup.messages.text import clipped

CONTROLS_KEY = Controls.TAG

_MOST_NAMED = 3
_PARTLY = (
    (("shadow", "shadow_reasons", "protect"), "the policy holds some commands"),
    (("approve_reasons",), "some commands need approval"),
)

Written = dict[str, Any]
"""A policy as it is stored: only what is set, with durations in seconds."""


class Setting(NamedTuple):
    value: Any
    """As a policy would have it."""
    source: str
    """`default`, `cluster`, `job`, or `jobs` and a glob."""


class Mode(NamedTuple):
    """Whether trueup is enforcing."""

    enforcing: bool
    """Some job's commands can be sent now."""
    level: Level
    """That of the jobs that have none of their own. It is `shadow` under the policy's `shadow` too."""
    words: str


class ControlsView(NamedTuple):
    """Where a method takes `own`, that is the job's own policy."""

    policy: Written
    pauses: Pauses = ()
    levels: Levels = ()

    def after(self, control: Control, time: int) -> "ControlsView":
        """Times are the broker's, here and below."""
        if isinstance(control, Pause):
            return self._replace(pauses=with_pause(self.pauses, control, time))
        if isinstance(control, Enforce):
            return self._replace(levels=with_level(self.levels, control))
        return self._replace(policy=control.written())

    def pauses_at(self, time: int) -> list[PauseRule]:
        """Those in force."""
        return [
            rule for rule in self.pauses if rule.paused and rule.has_begun(time) and not rule.has_ended(time)
        ]

    def would_hold(self, command: Command, time: int) -> str | None:
        """The hold that a command would meet at that time, leaving its job's own policy aside."""
        job, settings = command.job, self._in_force(command.job, None)
        level, pause = level_of(self.levels, job), pause_of(self.pauses, job, time)
        if held := by_operator(command.action, command.reason, settings, level, pause):
            return held[0]
        return "approval" if command.reason in settings.approve_reasons and not command.approved_by else None

    def mode(self, time: int) -> Mode:
        settings, level = cluster_settings(self.policy), level_of(self.levels, None).level
        others = [rule for rule in self.levels if rule.jobs != "*"]
        if settings.shadow or {level, *(rule.level for rule in others)} == {"shadow"}:
            return Mode(False, "shadow", "in shadow: not enforcing")
        if pause_of(self.pauses, None, time) and all(rule.paused for rule in self.pauses):
            return Mode(False, level, f"paused at level {level}: not enforcing")
        words = ["in shadow" if level == "shadow" else f"enforcing at level {level}"]
        words += [f"{clipped(rule.jobs, 40)} at level {rule.level}" for rule in others[:_MOST_NAMED]]
        words += [f"{len(others) - _MOST_NAMED} more levels"] * (len(others) > _MOST_NAMED)
        words += ["some jobs are paused"] * bool(self.pauses_at(time))
        tables = [self.policy, *self.policy.get("jobs", {}).values()]
        words += [phrase for names, phrase in _PARTLY if any(table.get(n) for table in tables for n in names)]
        return Mode(True, level, ", ".join(words))

    def settings(self, job: str | None = None, own: Written | None = None) -> dict[str, Setting]:
        values = structs.asdict(self._in_force(job, own))
        return {name: self._traced(name, value, job, own) for name, value in values.items()}

    def setting(self, name: str, job: str | None = None, own: Written | None = None) -> Setting:
        return self._traced(name, getattr(self._in_force(job, own), name), job, own)

    def _in_force(self, job: str | None, own: Written | None) -> Settings:
        settings = cluster_settings(self.policy)
        return settings if job is None else job_settings(settings, self.policy.get("jobs", {}), job, own)

    def _traced(self, name: str, value: Any, job: str | None, own: Written | None) -> Setting:
        source = "cluster" if name in self.policy else "default"
        layers = [] if job is None else job_layers(self.policy.get("jobs", {}), job, own)
        setting = [glob for glob, layer in layers if name in layer]
        # The cluster's `shadow` is the one setting that a job cannot override.
        if setting and not (name == "shadow" and self.policy.get(name)):
            source = "job" if setting[-1] is None else f"jobs {setting[-1]}"
        if name in DURATIONS:
            return Setting(value / SECOND, source)
        return Setting(list(value) if isinstance(value, tuple) else value, source)


def read_controls(key: bytes, value: bytes) -> ControlsView:
    row = cast(Controls, decode_row(key, value))
    return ControlsView(row.policy, row.pauses, row.levels)
