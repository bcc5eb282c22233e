"""Has a release write the fixtures that every later commit must open: `python -m tests.released.pin COMMIT`.

Run it when the release is made, while `internals.py` and the `pin_*.py` modules still match its private names,
and add the commit to `fixtures.RULES`. An archive that exists is never written again.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.released import REPOSITORY, checkout


def main(commit):
    release = checkout(commit)
    if os.environ.get("PYTHONPATH") != release.env["PYTHONPATH"]:
        again = [sys.executable, "-m", "tests.released.pin", commit]
        sys.exit(subprocess.call(again, cwd=REPOSITORY, env=os.environ | release.env))

    from tests.released import pin_rules, pin_stored

    target = Path(__file__).with_name(commit)
    target.mkdir(exist_ok=True)
    transcripts = release.directory / "tests" / "core" / "transcripts"
    _pin(target, ["events", "exports"], lambda *directories: pin_rules.write(*directories, transcripts))
    _pin(target, ["stored"], pin_stored.write)


def _pin(target, names, write):
    if all((target / f"{name}.tar.xz").exists() for name in names):
        return
    with tempfile.TemporaryDirectory() as scratch:
        directories = [Path(scratch, name) for name in names]
        for directory in directories:
            directory.mkdir()
        write(*directories)
        for directory in directories:
            _pack(directory, target / f"{directory.name}.tar.xz")


def _pack(directory, target):
    files = sorted(
        (path for path in directory.rglob("*") if path.is_file()), key=lambda path: (path.suffix, path)
    )
    for path in files:
        for local in (tempfile.gettempdir(), REPOSITORY, sys.prefix):
            assert os.fsencode(local) not in path.read_bytes(), f"{path} names {local}"
    with tarfile.open(target, "w:xz", preset=9) as archive:
        for path in files:
            entry = tarfile.TarInfo(path.relative_to(directory).as_posix())
            entry.size = path.stat().st_size
            with path.open("rb") as content:
                archive.addfile(entry, content)


if __name__ == "__main__":
    main(*sys.argv[1:])
