"""What an explanation holds. Its text may quote users, so escape it for wherever it is shown."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trueup.core.inspect import Selection
from trueup.messages import Command


class Target(NamedTuple):
    """A task, a job, or a node. With `command`, one of its commands."""

    job: str | None = None
    task: str | None = None
    node: str | None = None
    command: str | None = None

    @property
    def selection(self) -> Selection:
        return Selection(self.job, self.task, self.node)

    @property
    def title(self) -> str:
        if self.job is None:
            return f"node {self.node}"
        return f"job {self.job}" if self.task is None else f"task {self.task} of job {self.job}"


class Step(NamedTuple):
    time: int
    """Unix milliseconds."""
    shard: str
    offset: int | None
    """The record in hand; None where only time passed."""
    kind: Literal["event", "timer", "known", "doubt", "finding", "command"]
    text: str


@dataclass
class Try:
    number: int
    time: int
    force: bool
    answers: list[str] = field(default_factory=list)


@dataclass
class CommandStory:
    """One command: its first try, the rule and the settings behind that, and every try."""

    command: Command
    rule: str
    settings: dict[str, str]
    tries: list[Try] = field(default_factory=list)
    closed_at: int | None = None


@dataclass
class Story:
    target: Target
    steps: list[Step]
    commands: list[CommandStory]
    now: int
    """The log time at which the story ends."""
    outlook: list[str]
    """How things stand then, and what is being waited for."""
    notes: list[str]
    """What the story cannot tell."""
