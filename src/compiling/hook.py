"""Hatchling's build hook. If the core cannot be compiled, the package is built all the same."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SOURCE = Path(__file__).absolute().parents[1]
_BUILT = "trueup/compiled/built"


class CompileCore(BuildHookInterface[Any]):
    def dependencies(self) -> list[str]:
        return [] if _obstacle() else list(self.config["compiler-needs"])

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if obstacle := _obstacle() or _compile():
            if os.environ.get("TRUEUP_CORE") == "compiled":
                raise RuntimeError(f"TRUEUP_CORE asks for the compiled core, but {obstacle}")
            self.app.display_warning(f"trueup's core stays plain Python, since {obstacle}")
        elif version != "editable":
            build_data["force_include"][str(_SOURCE / _BUILT)] = _BUILT
            build_data |= {"pure_python": False, "infer_tag": True}


def _obstacle() -> str | None:
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
    if os.environ.get("TRUEUP_CORE") == "plain":
        return "TRUEUP_CORE says so"
    if not shutil.which(compiler):
        return f"there is no C compiler {compiler}"
    return (
        None if Path(sysconfig.get_path("include"), "Python.h").exists() else "Python's headers are missing"
    )


def _compile() -> str | None:
    """In a process of its own, since mypyc exits on an error."""
    done = subprocess.run([sys.executable, "-m", "compiling.extension"], cwd=_SOURCE, check=False)
    return "compiling it failed" if done.returncode else None
