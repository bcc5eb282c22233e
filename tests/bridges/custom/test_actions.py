"""Actions that run a program."""

import json

import pytest

from tests.bridges.custom.site import BIG, EXAMPLES, program
from tests.support.commands import command
from trueup.bridges.custom.actions import ToProgram, plan_all
from trueup.bridges.custom.loading import Loaded
from trueup.bridges.custom.model import Response
from trueup.client import Refused, TrueupError


def action(directory, args, **more):
    return ToProgram(Response(on=["kill"], command=["./stop", "fixed word"], args=args, **more), directory)


async def test_a_program_gets_its_arguments_its_input_and_the_command(tmp_path):
    program(tmp_path / "stop", 'printf "%s\\n" "$@" "$(cat)" "$COMMAND_JSON" > got')
    args = '["--id=\\(.task)", "-n", .job, "it is $fixed", (.task | tonumber), (select(.force) | "-9")]'
    kill = command("kill", job="web/a", task=str(BIG), node="any name; at all", force=True)
    passed_over = action(tmp_path, 'select(.job == "db") | ["never"]')
    await (await plan_all([action(tmp_path, args, stdin="some SQL"), passed_over], kill)).call()
    *words, whole = (tmp_path / "got").read_text().splitlines()
    assert words == ["fixed word", f"--id={BIG}", "-n", "web/a", "it is $fixed", str(BIG), "-9", "some SQL"]
    assert json.loads(whole)["node"] == "any name; at all"


@pytest.mark.parametrize(
    ("args", "task"),
    [
        ("[.task]", "--all"),
        ("[.task]", "-9"),
        ("[.task]", "@file"),
        ("[.task]", "a\n"),
        ("[.task]", "a; b"),
        ('["--force", .task]', "--force"),
        ('.task | split(",")', "a,-b"),
        ('["--\\(.task)"]', "all"),
        ('["--name=\\(.task)"]', "a' or true"),
        ('["jobs/\\(.task)/stop"]', "../all"),
        ('["-c", "delete from jobs where id = \\(.task)"]', "id"),
    ],
)
async def test_a_name_never_becomes_an_option_or_sql(tmp_path, args, task):
    with pytest.raises(Refused, match="depends on the command's names"):
        await action(tmp_path, args).plan(command("kill", job="web", task=task))


async def test_a_command_that_cannot_be_carried_out_says_why(tmp_path):
    with pytest.raises(Refused, match="no action for this requeue"):
        await plan_all([action(tmp_path, "[]")], command("requeue", job="web", task="1"))
    with pytest.raises(TrueupError, match="not null"):
        await action(tmp_path, "[.node]").plan(command("kill", job="web", task="1"))


async def test_the_ci_recipes_calls(tmp_path):
    actions = [ToProgram(each, tmp_path) for each in Loaded(EXAMPLES / "gitlab.toml").file.action]
    names = {"job": "7", "task": "12", "node": "runner-x-project-7-concurrent-0"}
    assert (await plan_all(actions, command("kill", **names))).words == f"run kubectl … {names['node']}"
    assert (
        await plan_all(actions, command("cancel", **names))
    ).words == "run glab … projects/7/jobs/12/cancel"
