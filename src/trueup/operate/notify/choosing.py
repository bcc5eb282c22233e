"""Which commands and findings are worth a message."""

from typing import NamedTuple, get_args

from trueup.audit.scope import Scope
from trueup.errors import TrueupError
from trueup.messages import Command, Finding
from trueup.messages.fields import Action
from trueup.messages.reasons import FINDINGS, HOLDS, REASONS
from trueup.messages.settings import nearest_name
from trueup.messages.text import clipped

# What trueup deals with by itself, or does because it was told to. A kind from a later release is not routine.
ROUTINE = frozenset(
    ("unknown_task", "node_unknown", "orphan_ended", "shadow", "level", "rejected", "pause", "protect",
     "kill_budget", "disruption_budget", "catching_up", "log_gap", "new_policy")
)  # fmt: skip


class Choice(NamedTuple):
    commands: frozenset[str]
    findings: frozenset[str]
    job: str | None

    @classmethod
    def read(cls, commands: str, findings: str, job: str | None) -> "Choice":
        return cls(
            _names("--commands", commands, [*get_args(Action), *REASONS]),
            _names("--findings", findings, [*FINDINGS, *HOLDS, "unusual"]),
            job,
        )

    def has(self, output: Command | Finding) -> bool:
        if not Scope(job=self.job).has_job(output.job):
            return False
        if isinstance(output, Command):
            every = "all" in self.commands and output.action != "probe"
            return output.try_ == 1 and (
                every or not self.commands.isdisjoint((output.action, output.reason))
            )
        unusual = "unusual" in self.findings and (output.by or output.kind) not in ROUTINE
        return unusual or not self.findings.isdisjoint(("all", output.kind, output.by))

    def __str__(self) -> str:
        commands, findings = (", ".join(sorted(each)) for each in (self.commands, self.findings))
        return f"commands: {commands}; findings: {findings}" + (f"; jobs: {self.job}" if self.job else "")


def _names(flag: str, given: str, known: list[str]) -> frozenset[str]:
    known = [*known, "all", "none"]
    names = [name.strip().lower() for name in given.split(",")]
    for name in names:
        if name not in known:
            hint = f"the nearest is {nearest_name(name, known, cutoff=0)}"
            raise TrueupError(f"{flag} has no {clipped(name, 60)!r}; {hint}")
    return frozenset(names)
