"""The kit's way to run a program. It signals processes, so it is tested in a box."""

import psutil
import pytest

from tests.support.waiting import eventually
from trueup.bridges.sdk.live import ProgramFailed, run_program

pytestmark = [pytest.mark.live, pytest.mark.boxed]


async def test_a_whole_run_gives_its_output(tmp_path):
    script = 'cat; echo "$1 $WORD"; pwd; echo a warning >&2'
    command = ["sh", "-c", script, "sh", "$(id);"]
    output = await run_program(command, 30, stdin=b"x" * 300_000, env={"WORD": "two"}, cwd=tmp_path)
    assert output == b"x" * 300_000 + f"$(id); two\n{tmp_path}\n".encode()


async def test_a_variable_can_be_unset(monkeypatch):
    monkeypatch.setenv("WORD", "one")
    assert await run_program(["sh", "-c", 'echo "${WORD-unset}"'], 30, env={"WORD": None}) == b"unset\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["sh", "-c", "echo []; echo no route >&2; exit 3"], "sh failed with status 3: no route"),
        (["sh", "-c", "echo []; kill -9 $$"], "sh was ended by signal 9"),
        (["no-such-program", "secret"], "cannot run no-such-program: No such file or directory"),
    ],
)
async def test_any_other_run_gives_only_its_cause(command, cause):
    with pytest.raises(ProgramFailed) as failure:
        await run_program(command, 30)
    assert str(failure.value) == cause


@pytest.mark.parametrize("ending", ["wait", "exit 0"])
async def test_a_program_that_hangs_is_ended_with_its_children(tmp_path, ending):
    with pytest.raises(ProgramFailed, match="did not finish in 2 s"):
        await run_program(["sh", "-c", f"echo []; sleep 600 & echo $! > child; {ending}"], 2, cwd=tmp_path)
    child = int((tmp_path / "child").read_text())

    def ended():
        try:
            return psutil.Process(child).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await eventually(ended, "the child to end")
