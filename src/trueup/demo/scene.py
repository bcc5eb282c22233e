"""One failure from its cause to its repair: what is shown of it, and how the repair is checked."""

import asyncio
import shutil
import textwrap
from collections import Counter
from collections.abc import Callable

import click
from tabulate import tabulate

from trueup.demo.cluster import Cluster, Failed
from trueup.messages import Command, printable

# Longer than `grace` and a sync, so that a command too many would have come.
_HOLD_SECONDS = 2.5
_LABEL_WIDTH = 10
_MAX_WIDTH = 110


def say(label: str, text: str, colour: str | None = None) -> None:
    margin = _LABEL_WIDTH + 2
    width = max(40, min(shutil.get_terminal_size((_MAX_WIDTH, 0)).columns, _MAX_WIDTH)) - margin
    lines = textwrap.wrap(printable(text), width, break_on_hyphens=False)
    click.echo("  " + click.style(label.ljust(_LABEL_WIDTH), fg=colour) + f"\n{' ' * margin}".join(lines))


class Scene:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._jobs: tuple[str, ...] = ()
        self._before: dict[str, str] = {}
        self._first = self._shown = 0

    async def failure_caused(self, story: str, *jobs: str) -> None:
        """Tell what has gone wrong with these jobs, and lift the pause."""
        say("wrong", story, "red")
        self._jobs, self._first = jobs, len(self._cluster.commands)
        self._before = self._view()
        await self._cluster.pause(False)

    async def expect(self, claim: str, holds: Callable[[], object], *commands: str) -> None:
        """Wait for `holds` and for just these commands, as "action reason", and see that it stays so."""

        def repaired() -> bool:
            sent = self._show_commands()
            if extra := sent - Counter(commands):
                raise Failed(f"trueup should not have sent: {', '.join(extra.elements())}")
            return sent == Counter(commands) and bool(holds())

        await self._cluster.until(claim, repaired)
        await asyncio.sleep(_HOLD_SECONDS)
        if not repaired():
            raise Failed(f"it did not stay true that {claim}")

    async def repaired(self, claim: str, holds: Callable[[], object], *commands: str) -> None:
        try:
            await self.expect(claim, holds, *commands)
        finally:
            self._show_table()
        say("ok", claim, "green")

    def _show_commands(self) -> Counter[str]:
        by_id: dict[str, Command] = {}
        for command in self._cluster.commands[self._first :]:
            if command.job in self._jobs and command.action != "probe":
                by_id.setdefault(command.id, command)
        for command in list(by_id.values())[self._shown :]:
            place = f" on {command.node}" if command.node and not command.task else ""
            say(command.action, f"{command.task or command.job}{place}: {command.why}", "cyan")
        self._shown = len(by_id)
        return Counter(f"{command.action} {command.reason}" for command in by_id.values())

    def _show_table(self) -> None:
        after = self._view()
        rows = [("", "before", "after")]
        rows += [
            (name, self._before.get(name, "-"), after.get(name, "-")) for name in sorted(self._before | after)
        ]
        for number, line in enumerate(tabulate(rows, tablefmt="plain", disable_numparse=True).splitlines()):
            click.secho(" " * (_LABEL_WIDTH + 2) + line, dim=number == 0)

    def _view(self) -> dict[str, str]:
        """For each task, the dispatcher's record and the operating system's process."""
        records, view = self._cluster.records(), {}
        for job in self._jobs:
            wants = {task.name: task.outcome or task.want for task in records.tasks_of(job)}
            pids = {r.task: f"pid {r.process.pid} on {r.node}" for r in self._cluster.machine.tasks(job)}
            if not wants or f"job {job}" in self._before:
                view[f"job {job}"] = "defined" if records.job(job) else "deleted"
            for task in wants | pids:
                view[task] = f"{wants.get(task, 'no record')}, {pids.get(task, 'no process')}"
        return view
