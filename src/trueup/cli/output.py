"""Messages, tables and progress as text for a terminal."""

import json
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

import click
import orjson
from pydantic import BaseModel
from tabulate import tabulate
from tqdm import tqdm

from trueup.messages import Command, Finding, encode, printable
from trueup.messages.text import clipped

TERMINAL_SECONDS, LOG_SECONDS = 0.25, 2.0


def format_line(message: BaseModel, as_json: bool) -> str:
    return json_line(encode(message)) if as_json else render(message)


def json_line(encoded: bytes) -> str:
    """JSON escapes only some control characters; this escapes the rest, and keeps the meaning."""
    text = encoded.decode()
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def render(message: BaseModel) -> str:
    if isinstance(message, Command):
        notes = [message.reason, *([f"try {message.try_}"] if message.try_ > 1 else [])]
        notes += ["force"] if message.force else []
        line = f"{message.action} {subject(message)} ({', '.join(notes)}): {message.why} [{message.id}]"
    elif isinstance(message, Finding):
        kind = f"held by {message.by}" if message.by else message.kind
        line = f"! {kind} {subject(message)}".rstrip() + f": {message.why}"
    else:
        fields = message.model_dump(mode="json", exclude_defaults=True, exclude={"time"})
        shown = (f"{name}={clipped(_plain(value))}" for name, value in fields.items())
        line = " ".join([getattr(message, "type", ""), *shown])
    moment = getattr(message, "time", None)
    return printable(f"{clock_time(moment)}  {line}" if moment else line)


def subject(message: Command | Finding) -> str:
    parts = [message.job, message.task]
    parts += [f"attempt {message.attempt}"] if message.attempt else []
    parts += [f"slot {message.slot}"] if message.slot is not None else []
    parts += [f"on {message.node}" if message.job or message.task else message.node] if message.node else []
    return " ".join(part for part in parts if part)


def clock_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%SZ")


def say_table(rows: Sequence[Sequence[str | int]]) -> None:
    """The first row is the header."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row] for row in rows]
    aligns = ["right" if isinstance(cell, int) else "left" for cell in rows[-1]]
    click.echo(tabulate(cells, tablefmt="plain", colalign=aligns, disable_numparse=True))


def progress_bar(what: str, total: float) -> "tqdm[Any]":
    """On standard error, once the work has taken a while: a bar on a terminal, and plain lines in a log."""
    terminal = sys.stderr.isatty()
    seconds = TERMINAL_SECONDS if terminal else LOG_SECONDS
    stream: Any = sys.stderr if terminal else SimpleNamespace(write=_log_line)
    layout = "{percentage:.0f}% of {desc}, {remaining} left" + (" |{bar}|" if terminal else "")
    return tqdm(
        desc=what,
        total=total,
        leave=False,
        file=stream,
        bar_format=layout,
        delay=seconds,
        mininterval=seconds,
    )


def _log_line(text: str) -> None:
    if text.strip():
        click.echo(text.strip(), err=True)


def _plain(value: object) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()
