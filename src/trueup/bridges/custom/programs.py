"""Runs the sources that are programs."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jq

from trueup.bridges.custom.events import Made, Record, make_events
from trueup.bridges.custom.model import Source
from trueup.bridges.sdk import clipped
from trueup.bridges.sdk.live import ProgramFailed, run_program

# An empty text stands for a value that was there, even if it was an empty list.
_ROWS = jq.compile('select(. != null) | "", (if type == "array" then .[] end | tojson)')
# Kafka's heartbeats share the event loop.
_ROWS_AT_ONCE = 500


class Run(NamedTuple):
    source: Source
    rows: list[tuple[Record, Made]]
    failure: str | None = None
    """Why there is no list."""


async def run_sources(sources: Sequence[Source], directory: Path) -> list[Run]:
    """Sources with the same command share one run of it, and so see the same moment."""
    by_command: dict[tuple[str, ...], list[Source]] = {}
    for source in sources:
        by_command.setdefault(source.command or (), []).append(source)
    runs = await asyncio.gather(*(_run(command, some, directory) for command, some in by_command.items()))
    return [run for some in runs for run in some]


async def _run(command: tuple[str, ...], sources: list[Source], directory: Path) -> list[Run]:
    runs, printed = [Run(source, []) for source in sources], False
    try:
        output = await run_program(command, max(source.timeout for source in sources), cwd=directory)
        for number, text in enumerate(_ROWS.input_text(output.decode(json.detect_encoding(output)))):
            printed = True
            if text and text[0] not in "{[":
                raise ValueError(f"{clipped(text, 60)} is not an object")
            for run in runs if text else ():
                record = Record(text.encode())
                run.rows.append((record, make_events(run.source, record)))
            if not number % _ROWS_AT_ONCE:
                await asyncio.sleep(0)
    except ProgramFailed as error:
        return [Run(source, [], str(error)) for source in sources]
    except ValueError as error:
        cause = f"its output is not a whole list in JSON ({clipped(str(error))})"
        return [Run(source, [], cause) for source in sources]
    silence = "it printed nothing; for an empty list have it print [], or set may_print_nothing = true"
    return [run if printed or run.source.may_print_nothing else Run(run.source, [], silence) for run in runs]
