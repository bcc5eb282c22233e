"""Runs a released commit from the git history, with the libraries of the current environment.

release = checkout()
trueup.start("run", ..., env=release.env)    # or subprocess.run([*release.command, ...], env=os.environ | release.env)
"""

import io
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FIRST_RELEASE = "a160145"
REPOSITORY = Path(__file__).parents[2]


class Release(NamedTuple):
    directory: Path
    command = (sys.executable, "-m", "trueup")

    @property
    def env(self):
        """What to add to a process's environment, so that `import trueup` finds the release."""
        return {"PYTHONPATH": str(self.directory / "src")}


def checkout(commit=FIRST_RELEASE):
    """Extracts the commit's `src` and `tests` into `build/`, once."""
    directory = REPOSITORY / "build" / "releases" / commit
    if not directory.exists():
        archive = subprocess.run(
            ["git", "archive", commit, "src", "tests"], cwd=REPOSITORY, capture_output=True
        )
        assert archive.returncode == 0, (
            f"this needs commit {commit} from the git history (in a shallow clone, run `git fetch --unshallow`): "
            f"{archive.stderr.decode(errors='replace').strip()}"
        )
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
                files.extractall(Path(scratch, commit), filter="data")
            # Another test runner may have got there first.
            with suppress(OSError):
                Path(scratch, commit).rename(directory)
    assert (directory / "src" / "trueup").is_dir(), f"{directory} is incomplete: remove it"
    return Release(directory)
