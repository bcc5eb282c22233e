"""A bridge in someone else's package, installed with pip, adds its own commands."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import open_log
from tests.support.processes import flags

EXAMPLE = Path(__file__).parents[2] / "examples" / "spool_bridge"
STUCK = {
    "queue": "mail",
    "id": "7",
    "want": "stopping",
    "state": "running",
    "changed": "2020-01-01T00:00:00Z",
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The variables under which it is found. A second entry point in it is broken."""
    directory = tmp_path_factory.mktemp("outside")
    source = shutil.copytree(EXAMPLE, directory / "source")
    project = source / "pyproject.toml"
    project.write_text(project.read_text().replace("spool = ", 'broken = "missing:Bridge"\nspool = '))
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", directory / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return {"PYTHONPATH": str(directory / "site")}


async def test_it_adds_a_check(installed, trueup, tmp_path):
    (tmp_path / "spool.json").write_text(json.dumps({"tasks": [STUCK]}))
    table = ",".join(STUCK) + "\n" + ",".join(STUCK.values())
    live, text, listing, broken = processes = [
        trueup.start("check", *arguments, env=installed, stdin=stdin)
        for arguments, stdin in ((["spool"], ""), (["spool"], table), (["--help"], ""), (["broken"], ""))
    ]
    assert [await process.wait() for process in processes] == [1, 1, 0, 2]
    for process in (live, text):
        assert process.stdout.startswith("not_wanted  mail 7  since 2020-01-01 00:00:00Z")
    assert "A queue in a JSON file." in listing.stdout
    assert broken.stderr.startswith("trueup: cannot load the bridge broken from missing:Bridge")


async def test_it_adds_a_bridge_that_keeps_to_its_prefix(installed, connection, trueup, tmp_path):
    for name in ("spool.json", "other.json"):
        (tmp_path / name).write_text(json.dumps({"tasks": [STUCK]}))
    arguments = "bridge", "spool", *flags(connection)
    async with open_log(connection) as log:
        bridge = trueup.start(*arguments, "--apply", env=installed)
        await log.heard("sync")
        assert (await log.ask("kill", job="mail", task="7"))["result"] == "done"
        assert json.loads((tmp_path / "spool.cancel").read_text()) == ["mail", "7"]

        elsewhere = trueup.start(
            *arguments, "--spool", "other.json", "--data-dir", "elsewhere", env=installed
        )
        (tmp_path / "next").write_text('{"tasks": []}')
        (tmp_path / "next").replace(tmp_path / "spool.json")
        await log.heard("status", task="7", state="lost")
        assert await elsewhere.wait() == 2
        assert f"belongs to spool at {tmp_path / 'spool.json'}" in elsewhere.stderr
        assert await bridge.stop() == 0
