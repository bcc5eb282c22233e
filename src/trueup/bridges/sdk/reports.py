"""What a translation tells people, rather than the rules."""

from collections.abc import Sequence
from typing import NamedTuple


class Problem(NamedTuple):
    """One thing that is wrong: a line of `trueup check`, and a finding of the live bridge."""

    kind: str
    why: str
    fix: str
    since: int | None = None
    """By the system's own records, in Unix milliseconds."""
    job: str | None = None
    task: str | None = None
    node: str | None = None


class Advice(NamedTuple):
    """One of trueup's commands in the system's own words: what is wrong, and what a person can do."""

    why: str
    fix: str


class Summary(NamedTuple):
    """What was read, as `{"pod": 1, "node": 0}`, and a sentence for each thing that could not be checked."""

    read: dict[str, int]
    unchecked: Sequence[str] = ()

    def __str__(self) -> str:
        return (
            ", ".join(counted(number, noun) for noun, number in self.read.items())
            or "nothing that can be checked"
        )


def counted(number: int, noun: str) -> str:
    """`no pods`, `1 pod`, `2,000 pods`."""
    return f"1 {noun}" if number == 1 else f"{f'{number:,}' if number else 'no'} {noun}s"
