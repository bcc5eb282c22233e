"""Imports the compiled core in place of its source, if it was built from just that source."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

PACKAGE = Path(__file__).absolute().parents[1]
BUILT = PACKAGE / "compiled" / "built"
BUILT_PACKAGE = f"{__name__}.built"
# It is named for the Python that the build is for.
DIGEST = f"source{EXTENSION_SUFFIXES[0]}.digest"
CHOICE = "TRUEUP_CORE"


def digest(package: Path = PACKAGE) -> str:
    """The messages count too, since the compiler relies on their types and constants."""
    paths = sorted(path for part in ("core", "messages") for path in (package / part).rglob("*.py"))
    return blake2b(b"\0".join(path.read_bytes() for path in paths), digest_size=16).hexdigest()


def fault_of_build() -> str | None:
    if not (BUILT / DIGEST).exists():
        return "it was not compiled when trueup was installed"
    if (BUILT / DIGEST).read_text() != digest():
        return "its source has changed since it was compiled"
    return None


@cache
def why_plain() -> str | None:
    """None if the compiled core runs."""
    return f"{CHOICE} says so" if os.environ.get(CHOICE) == "plain" else fault_of_build()


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("trueup.core.") or why_plain():
            return None
        file = BUILT / (name + EXTENSION_SUFFIXES[0])
        return spec_from_file_location(name, file) if file.exists() else None


def prefer() -> None:
    sys.meta_path.insert(0, _Finder)
