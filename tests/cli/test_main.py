import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from trueup.cli.main import COMMANDS


async def test_help_lists_every_command_without_importing_faust(trueup):
    shown = await trueup.run("--help", program=("-X", "importtime", "-m", "trueup"))
    assert shown.returncode == 0
    assert all(f"\n  {name} " in shown.stdout for name in COMMANDS)
    imported = [line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()]
    assert "click" in imported
    assert "faust" not in imported


async def test_a_wrong_call_is_one_line_and_exit_status_2(trueup):
    wrong = await trueup.run("replay", "--no-such-flag")
    assert (wrong.returncode, wrong.stdout, len(wrong.stderr.splitlines())) == (2, "", 1)
    assert "--no-such-flag" in wrong.stderr


async def test_help_groups_the_commands(trueup):
    shown = (await trueup.run("--help")).stdout
    sections = {each.partition(":\n")[0]: each for each in shown.split("\n\n")}
    assert "\n  pause " in sections["Steer it"]
    assert "\n  audit " in sections["Look back"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(["stauts"], "status"), (["dead"], "dead-letters"), (["bridge", "nomda"], "nomad"), (["qqq"], None)],
)
async def test_a_mistyped_command_gets_a_suggestion(trueup, typed, meant):
    wrong = await trueup.run(*typed)
    assert wrong.returncode == 2
    assert re.findall(r"Did you mean (.*)\?", wrong.stderr) == ([meant] if meant else [])


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(no_color, coloured):
    ours, theirs = pty.openpty()
    command, environment = [sys.executable, "-m", "trueup", "--help"], os.environ | {"NO_COLOR": no_color}
    with subprocess.Popen(command, stdout=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    assert b"Look back" in shown
    assert (b"\x1b[" in shown) == coloured


@pytest.mark.parametrize(("typed", "offered"), [("trueup sta", "status"), ("trueup tail fi", "findings")])
async def test_a_shell_can_complete_commands_and_arguments(trueup, typed, offered):
    asking = {"_TRUEUP_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert (await trueup.run(env=asking)).stdout == f"plain,{offered}\n"
