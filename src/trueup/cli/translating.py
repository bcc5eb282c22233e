"""The flags of the commands that can read another system's records."""

from collections.abc import Callable
from typing import Any

import click

from trueup.bridges.registry import bridge_names
from trueup.cli.durations import duration

run_on_option = click.option(
    "--run-on",
    "run_for",
    metavar="DURATION",
    callback=duration,
    help="Let time and syncs go on after the files end, to show what would stay wrong.",
)


def _needs_mesos(context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    if given is not None and context.params["system"] != "mesos":
        raise click.BadParameter("it is only for --from mesos.")
    return given


def from_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add --from and --job-pattern to a command, which receives them as `system` and `job_pattern`."""
    system = click.option(
        "--from",
        "system",
        type=click.Choice(bridge_names(), case_sensitive=False),
        is_eager=True,
        help="The files hold this system's own records.",
    )
    pattern = click.option(
        "--job-pattern",
        metavar="REGEX",
        callback=_needs_mesos,
        help="For Mesos: its one group finds the job in a task's id.  [default: up to the last . or __]",
    )
    return system(pattern(function))
