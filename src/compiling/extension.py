"""Builds the compiled core beside its source, unless that is done: `python -m compiling.extension`, from `src`."""

import os
import shutil
import tempfile
from contextlib import chdir
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from mypyc.build import mypycify
from setuptools import Distribution

from compiling.native import with_plain_classes
from compiling.structs import read_structs
from compiling.twins import encoding_module, twin_module
from trueup import compiled

_COMPILED = (
    "core/accounting/*.py",
    "core/engine/*.py",
    "core/ingest/*.py",
    "core/rules/*.py",
    "core/state/*.py",
    "core/inspect/selecting.py",
    "core/inspect/viewing.py",
    "core/settings.py",
)
# msgspec reads the annotations of the first, and the classes of the others have plain subclasses.
_LEFT_PLAIN = ("core/state/footprints.py", "core/state/store.py", "core/engine/pipeline.py")
_FIRST_STRUCTS = "core/state/base.py"
_MYPY_SETTINGS = """
[mypy]
plugins = pydantic.mypy
ignore_missing_imports = true
follow_imports = silent
"""


def is_built() -> bool:
    if compiled.fault_of_build():
        return False
    built_at = (compiled.BUILT / compiled.DIGEST).stat().st_mtime
    return all(path.stat().st_mtime < built_at for path in Path(__file__).parent.glob("*.py"))


def build() -> None:
    with tempfile.TemporaryDirectory(prefix="trueup-compiling-") as scratch, chdir(scratch):
        package = Path("trueup")
        shutil.copytree(compiled.PACKAGE, package, ignore=shutil.ignore_patterns("built", "__pycache__"))
        digest = compiled.digest(package)
        found = {path for pattern in _COMPILED for path in package.glob(pattern) if path.stem != "__init__"}
        paths = sorted(found - {package / name for name in _LEFT_PLAIN})
        built = Path("built")
        built.mkdir()
        _make_rows_native(package, paths, built)
        _compile(paths, built)
        shutil.rmtree(compiled.BUILT, ignore_errors=True)
        shutil.copytree(built, compiled.BUILT)
        # Last, so that a build that was cut short is not used.
        (compiled.BUILT / compiled.DIGEST).write_text(digest)


def _make_rows_native(package: Path, paths: list[Path], built: Path) -> None:
    state = package / "core" / "state"
    texts = {path: path.read_text() for path in (package / _FIRST_STRUCTS, *paths) if path.parent == state}
    structs = read_structs((_module(path), text) for path, text in texts.items())
    for path, text in texts.items():
        if own := [each for each in structs.values() if each.module == _module(path)]:
            path.write_text(with_plain_classes(text, own))
    stored = {name: each for name, each in structs.items() if not name.startswith("_")}
    (built / "twins.py").write_text(twin_module(stored))
    (state / "encoding.py").write_text(encoding_module(stored, f"{compiled.BUILT_PACKAGE}.twins"))


def _compile(paths: list[Path], built: Path) -> None:
    Path("mypy.ini").write_text(_MYPY_SETTINGS)
    library, *modules = mypycify(
        list(map(str, paths)),
        # Higher levels take longer and gain nothing that can be measured.
        opt_level="1",
        debug_level="0",
        group_name=f"{compiled.BUILT_PACKAGE}.core",
    )
    for extension in (library, *modules):
        # mypyc makes warnings errors, and each new compiler has new ones. Looking for them doubles the time.
        extension.extra_compile_args += ["-w", "-Wno-all"]
        # Otherwise each call within the core goes through the dynamic linker's table.
        extension.extra_compile_args += ["-fno-semantic-interposition", "-fno-plt"]
    distribution = Distribution({"ext_modules": [library, *modules]})
    command = distribution.get_command_obj("build_ext")
    command.parallel = os.cpu_count()
    distribution.run_command("build_ext")
    shutil.copy(command.get_ext_fullpath(library.name), built)
    for module in modules:
        shutil.copy(command.get_ext_fullpath(module.name), built / (module.name + EXTENSION_SUFFIXES[0]))


def _module(path: Path) -> str:
    return ".".join(path.with_suffix("").parts)


if __name__ == "__main__" and not is_built():
    build()
