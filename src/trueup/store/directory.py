"""The directory that holds a worker's stores."""

import logging
import re
import shutil
from pathlib import Path

from trueup.errors import TrueupError
from trueup.log.changelog import FIRST_FORMAT, FORMATS, unknown_format

log = logging.getLogger(__name__)


def discard(store: Path) -> None:
    """Renamed first, so that a crash cannot leave part of a store in its place."""
    discarded = store.with_suffix(".discarded")
    shutil.rmtree(discarded, ignore_errors=True)
    try:
        if store.exists():
            shutil.rmtree(store.rename(discarded))
    except OSError as error:
        raise TrueupError(f"cannot remove {store}: {error.strerror}") from None


def record_format(directory: Path, version: bytes) -> None:
    draft = directory / "format.new"
    try:
        draft.write_bytes(version + b"\n")
        draft.replace(directory / "format")
    except OSError as error:
        raise TrueupError(f"cannot write to {directory}: {error.strerror}") from None


def check_directory(directory: Path) -> None:
    """The version is a file beside the stores, since merely opening one rewrites some of it."""
    path = directory / "format"
    try:
        if path.exists() and not re.fullmatch(rb"\d+(\.\d+)+\s*", path.read_bytes()):
            log.warning("%s is damaged, so the stores beside it will be rebuilt", path)
            for store in directory.glob("*.db"):
                discard(store)
            path.unlink()
        if not path.exists() and not any(directory.glob("*.db")):
            record_format(directory, FIRST_FORMAT)
        found = path.read_bytes().strip() if path.exists() else None
    except OSError as error:
        raise TrueupError(f"cannot use {path}: {error.strerror}") from None
    if found not in FORMATS:
        raise unknown_format(f"the state in {directory}", found)
