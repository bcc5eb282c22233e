"""Finds and unpacks what each release wrote."""

import io
import sys
import tarfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from tests.released import internals

HERE = Path(__file__).parent
RULES = {"a160145": 1}
"""Each pinned release, and the version of its rules."""

PREFIX = "pinned"
RUNNING = [f"t{number}" for number in range(8)]
OPEN_KILLS = [f"stopped{number}" for number in range(4)]
"""The tasks that the pinned worker knew: those that were wanted, and those that it was killing."""


def unpack(release, name, directory):
    with tarfile.open(HERE / release / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


def run_here(*arguments):
    """Runs a `trueup` command in this process, since hundreds of new ones would take minutes."""
    out, err, status = io.StringIO(), io.StringIO(), None
    with (
        patch.object(sys, "argv", ["trueup", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            internals.main()
        except SystemExit as ended:
            status = ended.code
    return SimpleNamespace(status=status, stdout=out.getvalue(), stderr=err.getvalue())
