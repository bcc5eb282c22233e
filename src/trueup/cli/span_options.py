"""The arguments of the commands that replay a span of the log."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_OPTIONS = [
    click.argument("export", required=False),
    click.option(
        "--since", metavar="WHEN", help="A time such as 2026-01-31T09:00Z, or a duration such as 7d."
    ),
    click.option("--until", metavar="WHEN", help="Likewise. A time with no zone is UTC."),
    click.option("--job", metavar="GLOB", help="Count only these jobs."),
    click.option(
        "--html", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path), help="Also write a page."
    ),
]


def span_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
