"""Colour. It only stresses what the words say, since `click.echo` drops it in a pipe and under NO_COLOR."""

from typing import Any, Literal

import click

Tone = Literal["good", "warning", "bad", "heading"]

_STYLES: dict[Tone, dict[str, Any]] = {
    "good": {"fg": "green"},
    "warning": {"fg": "yellow"},
    "bad": {"fg": "red"},
    "heading": {"bold": True},
}


def toned(text: str, tone: Tone | None) -> str:
    """The text must be printable already."""
    return click.style(text, **_STYLES[tone]) if tone else text
