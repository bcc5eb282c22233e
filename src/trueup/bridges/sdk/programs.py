"""A helper for a system that is reached through its programs."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

from trueup.errors import TrueupError
from trueup.messages.text import clipped

_MAX_OUTPUT_BYTES = 1 << 30
_KEPT_COMPLAINT_BYTES = 4096


class ProgramFailed(TrueupError):
    """A program did not run to a successful end. Nothing that it printed can be trusted."""


async def run_program(
    arguments: Sequence[str],
    timeout: float,
    *,
    stdin: bytes = b"",
    env: Mapping[str, str | None] | None = None,
    cwd: Path | None = None,
) -> bytes:
    """All that a program printed, if it ended with status 0 in time. There is no shell, and `env` is added to ours.

    A value of None there unsets a variable. Errors name only the program, since its arguments may hold a password.
    """
    name = arguments[0]
    try:
        process = await asyncio.create_subprocess_exec(
            *arguments,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env={key: value for key, value in {**os.environ, **(env or {})}.items() if value is not None},
            cwd=cwd,
            # So that it cannot wait at our terminal, and whatever it starts can be ended with it.
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise ProgramFailed(f"cannot run {name}: {getattr(error, 'strerror', None) or error}") from None
    assert process.stdin and process.stdout and process.stderr
    complaint = asyncio.create_task(_end_of(process.stderr))
    output, ended = bytearray(), False
    try:
        async with asyncio.timeout(timeout):
            process.stdin.write(stdin)
            process.stdin.close()
            while chunk := await process.stdout.read(1 << 20):
                output += chunk
                if len(output) > _MAX_OUTPUT_BYTES:
                    raise ProgramFailed(f"{name} printed over {_MAX_OUTPUT_BYTES >> 20} MiB")
            said, status, ended = await complaint, await process.wait(), True
    except TimeoutError:
        raise ProgramFailed(f"{name} did not finish in {timeout:g} s") from None
    finally:
        complaint.cancel()
        if not ended:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            # This ends only once the pipes are closed, and one may be held by a daemon that left the group.
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 1)
    if status:
        how = f"failed with status {status}" if status > 0 else f"was ended by signal {-status}"
        raise ProgramFailed(f"{name} {how}" + (f": {said}" if said else ""))
    return bytes(output)


async def _end_of(stream: asyncio.StreamReader) -> str:
    kept = b""
    while chunk := await stream.read(1 << 16):
        kept = (kept + chunk)[-_KEPT_COMPLAINT_BYTES:]
    return clipped(" ".join(kept.decode(errors="replace").split()), 500)
