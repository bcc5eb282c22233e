"""Every setting: how it is written, its default and its meaning, and the form in which the rules read it."""

from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from msgspec import Struct
from pydantic import ConfigDict, Field, ValidationInfo, model_validator

from trueup.messages import limits
from trueup.messages.fields import Duration, Interval, Model, Natural
from trueup.messages.reasons import Reason
from trueup.messages.text import clipped
from trueup.messages.versions import NEWEST, Rules

Share = Annotated[float, Field(ge=0, le=1)]
AtLeastOne = Annotated[Natural, Field(ge=1)]
Reasons = Annotated[list[Reason], Field(max_length=100)]


@dataclass(frozen=True)
class Setting:
    default: Any
    meaning: str
    restrains: bool = False
    """It can hold back a kill that the scheduler itself has asked for."""
    since: int = 1
    """The first version of the rules that has it."""
    bears_on: Literal["tasks", "commands", "nodes"] = "tasks"
    """What a change of it calls to be reviewed: everything, only open commands, or only the cluster stage's nodes."""

    @property
    def is_duration(self) -> bool:
        return isinstance(self.default, str) and self.default[0].isdigit()


def nearest_name(name: str, known: Collection[str], cutoff: float = 0.75) -> str | None:
    plain = clipped(name, 60).lower().replace("-", "_")
    return next(iter(get_close_matches(plain, known, n=1, cutoff=cutoff)), None)


class JobSettings(Model):
    """What may be set for one job, as well as for the cluster."""

    # Unknown names travel on, without their values, so that the rules can report them.
    model_config = ConfigDict(extra="allow")

    patience: Annotated[
        Duration | None,
        Setting("0s", "How long the scheduler has to repair a thing itself", restrains=True),
    ] = None
    unknown: Annotated[
        Literal["adopt", "kill", "report"] | None, Setting("adopt", "What an unknown task gets")
    ] = None
    rerun: Annotated[bool | None, Setting(False, "Requeue work that died running")] = None
    at_most_one: Annotated[bool | None, Setting(False, "Start no replacement while the old task may run")] = (
        None
    )
    start_timeout: Annotated[Duration | None, Setting("10m", "How long a task may stay pending")] = None
    exit_grace: Annotated[
        Duration | None, Setting("10s", "How long a finished task may take to exit", restrains=True)
    ] = None
    force_after: Annotated[
        Duration | None, Setting("90s", "When a kill's tries turn to force", bears_on="commands")
    ] = None
    backoff: Annotated[Duration | None, Setting("5s", "A slot's first wait after a failure")] = None
    max_backoff: Annotated[Duration | None, Setting("5m", "A slot's longest wait after a failure")] = None
    max_attempts: Annotated[AtLeastOne | None, Setting(10, "When to give up on failing work")] = None
    shadow: Annotated[
        bool | None, Setting(False, "Report commands, and send none", restrains=True, bears_on="commands")
    ] = None
    protect: Annotated[bool | None, Setting(False, "Send no kill", restrains=True, bears_on="commands")] = (
        None
    )
    shadow_reasons: Annotated[
        Reasons | None, Setting((), "Shadow for these reasons", restrains=True, bears_on="commands")
    ] = None
    job_retention: Annotated[Duration | None, Setting("7d", "How long an unused job stays")] = None
    superseded: Annotated[
        Literal["kill", "report"] | None,
        Setting("kill", "What a live attempt gets when a higher one replaces it", restrains=True, since=2),
    ] = None
    max_disruptions_per_minute: Annotated[
        Natural | None,
        Setting(
            None,
            "Each job's budget for kills, requeues and cancels",
            restrains=True,
            since=2,
            bears_on="commands",
        ),
    ] = None
    approve_reasons: Annotated[
        Reasons | None,
        Setting((), "These reasons wait for a person", restrains=True, since=2, bears_on="commands"),
    ] = None
    max_runtime: Annotated[Duration | None, Setting("0s", "How long a task may run", since=2)] = None

    def written(self) -> dict[str, Any]:
        """The settings that were given, with durations in seconds."""
        return {
            name: value
            for name in SETTINGS
            if name in self.__dict__ and (value := self.__dict__[name]) is not None
        }

    def ignored(self) -> list[str]:
        """The names that were given and are no settings."""
        return list(self.model_extra or ())

    @classmethod
    def unknown_names(cls, given: Any, rules: Rules = NEWEST) -> list[Any]:
        if not isinstance(given, dict):
            return []
        known = cls.model_fields
        return [name for name in given if name not in known or _is_later(name, rules)]

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, given: Any, info: ValidationInfo) -> Any:
        # Unknown fields are ignored everywhere else, but ignoring `shadwo` would let kills through.
        rules: Rules = info.context or NEWEST
        if not (unknown := cls.unknown_names(given, rules)):
            return given
        if len(unknown) > limits.MAX_UNKNOWN_SETTINGS:
            raise ValueError(f"{len(unknown)} fields are not settings")
        names = [name for name in {**SETTINGS, **cls.model_fields} if not _is_later(name, rules)]
        for name in unknown:
            if name in SETTINGS and name in names:
                raise ValueError(f"{name} can be set only for the cluster, not for a job")
            if nearest := nearest_name(str(name), names):
                raise ValueError(f"there is no setting {clipped(str(name), 60)!r}; the nearest is {nearest}")
        known = {name: value for name, value in given.items() if name not in unknown}
        if not rules.strict_policies:
            return known
        if not any(known.get(name) is not None for name in (*SETTINGS, "jobs")):
            raise ValueError(
                f"there is no setting {clipped(str(unknown[0]), 60)!r}, and nothing else is set; "
                "write settings such as shadow directly in the policy"
            )
        return known | {clipped(str(name), 60): True for name in unknown}


class ClusterSettings(JobSettings):
    """Every setting."""

    grace: Annotated[Duration | None, Setting("30s", "How long a doubt lasts before a sync confirms it")] = (
        None
    )
    require_sync: Annotated[
        bool | None, Setting(True, "If false, every tick is a sync", bears_on="commands")
    ] = None
    heartbeat_timeout: Annotated[Interval | None, Setting("30s", "Silence before a node is unknown")] = None
    lost_after: Annotated[Duration | None, Setting("60s", "Further silence before it is down")] = None
    inventory_every: Annotated[
        Duration | None, Setting("10m", "How old an inventory may be", bears_on="nodes")
    ] = None
    mass_silence_share: Annotated[
        Share | None, Setting(0.5, "The share of nodes that is mass silence", bears_on="nodes")
    ] = None
    retry: Annotated[
        Interval | None, Setting("30s", "The wait before a command's second try", bears_on="commands")
    ] = None
    max_retry: Annotated[
        Interval | None, Setting("5m", "The longest wait between tries", bears_on="commands")
    ] = None
    max_tries: Annotated[
        AtLeastOne | None, Setting(10, "Tries before a command is stuck", bears_on="commands")
    ] = None
    start_over: Annotated[
        Interval | None, Setting("1h", "The wait before a failed command begins again", bears_on="commands")
    ] = None
    max_kills_per_minute: Annotated[
        Natural | None, Setting(600, "The budget for kills on a doubt", bears_on="commands")
    ] = None
    mass_unknown: Annotated[
        Natural | None, Setting(10, "How many unknown tasks are too many to kill", bears_on="commands")
    ] = None
    mass_unknown_share: Annotated[
        Share | None, Setting(0.2, "Their share of all live tasks", bears_on="commands")
    ] = None
    task_retention: Annotated[Duration | None, Setting("24h", "How long what is over is remembered")] = None


SETTINGS: dict[str, Setting] = {
    name: field.metadata[-1] for name, field in ClusterSettings.model_fields.items()
}


def _is_later(name: str, rules: Rules) -> bool:
    if name in ("by", "why"):
        return not rules.levels
    return name in SETTINGS and SETTINGS[name].since > rules.version


class Settings(Struct, frozen=True):
    """The settings in force. Durations are milliseconds."""

    patience: int
    unknown: str
    rerun: bool
    at_most_one: bool
    start_timeout: int
    exit_grace: int
    force_after: int
    backoff: int
    max_backoff: int
    max_attempts: int
    shadow: bool
    protect: bool
    shadow_reasons: tuple[str, ...]
    job_retention: int
    superseded: str
    max_disruptions_per_minute: int | None
    approve_reasons: tuple[str, ...]
    max_runtime: int

    grace: int
    require_sync: bool
    heartbeat_timeout: int
    lost_after: int
    inventory_every: int
    mass_silence_share: float
    retry: int
    max_retry: int
    max_tries: int
    start_over: int
    max_kills_per_minute: int
    mass_unknown: int
    mass_unknown_share: float
    task_retention: int
