"""Which pauses and levels stand, and which jobs they cover. The rules, the worker and the receivers all ask here.

Times are Unix milliseconds by the broker's clock.
"""

from fnmatch import fnmatchcase

from msgspec import Struct

from trueup.messages.events import Enforce, Pause, Policy
from trueup.messages.reasons import LEVELS, REASONS, Level, ReasonInfo
from trueup.messages.times import to_millis

Control = Pause | Policy | Enforce
"""What must stop a command as soon as Kafka has it."""


def covers(glob: str, job: str | None) -> bool:
    """Only `*` covers a command with no job."""
    return glob == "*" or (job is not None and fnmatchcase(job, glob))


class PauseRule(Struct, frozen=True, omit_defaults=True):
    jobs: str
    paused: bool
    by: str | None = None
    why: str | None = None
    begins: int | None = None
    """None if it began as it was sent."""
    ends: int | None = None

    @classmethod
    def sent_at(cls, event: Pause, time: int | None) -> "PauseRule":
        """With no time, it has no end."""
        begins = None if event.begins is None else to_millis(event.begins)
        start = time if begins is None else begins
        ends = None if event.lasts is None or start is None else start + round(event.lasts * 1000)
        return cls(event.jobs, event.paused, event.by, event.why, begins, ends)

    def covers(self, job: str | None) -> bool:
        return covers(self.jobs, job)

    def has_begun(self, time: int) -> bool:
        return self.begins is None or self.begins <= time

    def has_ended(self, time: int) -> bool:
        return self.ends is not None and self.ends <= time


Pauses = tuple[PauseRule, ...]


def with_pause(standing: Pauses, event: Pause, time: int) -> Pauses:
    """The last rule that matches a job decides, so `*` replaces all before it.

    A pause with a time of its own replaces nothing, since the others must outlast it. One that has yet to begin
    stays last, so no resume for today's trouble undoes next week's maintenance, unless it says so.
    """
    new = PauseRule.sent_at(event, time)
    rules = [rule for rule in standing if not rule.has_ended(time) and rule != new]
    begun = [rule for rule in rules if rule.has_begun(time)]
    coming = [rule for rule in rules if not rule.has_begun(time)]
    if event.begins is None and event.lasts is None:
        begun = [rule for rule in begun if event.jobs not in ("*", rule.jobs)]
    if event.scheduled:
        coming = [rule for rule in coming if event.jobs not in ("*", rule.jobs)]
    rules = [*begun, new, *coming]
    while rules and not rules[0].paused:
        del rules[0]
    return tuple(rules)


def pause_of(rules: Pauses, job: str | None, time: int, begun_by: int = 0) -> PauseRule | None:
    """The pause that holds a job's commands. Those that begin by `begun_by` count as begun."""
    for rule in reversed(rules):
        if rule.covers(job) and rule.has_begun(max(time, begun_by)) and not rule.has_ended(time):
            return rule if rule.paused else None
    return None


class LevelRule(Struct, frozen=True, omit_defaults=True):
    jobs: str
    level: Level
    by: str | None = None
    why: str | None = None

    @classmethod
    def of(cls, event: Enforce) -> "LevelRule":
        return cls(event.jobs, event.level, event.by, event.why)

    def allows(self, reason: str) -> bool:
        """A reason from a later release needs the highest level."""
        known: dict[str, ReasonInfo] = REASONS  # type: ignore[assignment]
        return rank(known[reason].level if reason in known else "all") <= rank(self.level)


Levels = tuple[LevelRule, ...]

_DEFAULT_LEVEL = LevelRule("*", "all")
_RANKS = {level: number for number, level in enumerate(LEVELS)}


def rank(level: Level) -> int:
    return _RANKS[level]


def with_level(standing: Levels, event: Enforce) -> Levels:
    """As with pauses, the last that matches a job decides."""
    return (*(rule for rule in standing if event.jobs not in ("*", rule.jobs)), LevelRule.of(event))


def level_of(rules: Levels, job: str | None) -> LevelRule:
    return next((rule for rule in reversed(rules) if covers(rule.jobs, job)), _DEFAULT_LEVEL)
