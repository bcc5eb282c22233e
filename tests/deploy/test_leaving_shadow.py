import re
import shlex
from pathlib import Path
from typing import get_args

from tests.support.processes import flags
from tests.support.records import read_json
from tests.support.rig import names
from trueup.messages.reasons import Reason

GUIDE = (
    (Path(__file__).parents[2] / "docs" / "guides" / "deploying.md")
    .read_text()
    .partition("## From shadow")[2]
)
SHADOW, TRADE = (
    shlex.split(text.replace("\\\n", "")) for text in re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
)
REASONS = TRADE[-1].removeprefix("shadow_reasons=").split(",")


def test_the_guide_leaves_no_reason_out():
    assert {*REASONS, "unseen", "inventory", "deadline"} == set(get_args(Reason))
    assert re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", GUIDE, re.MULTILINE))) == REASONS


async def test_a_kill_waits_until_its_reason_is_taken_off_the_list(rig, trueup):
    async def change(_trueup, *arguments):
        assert (await trueup.run(*arguments, *flags(rig.connection))).returncode == 0

    await rig.worker()
    await change(*SHADOW)
    await rig.start_tasks(names(1))
    await rig.stop_tasks(names(1))
    await change(*TRADE)
    await rig.expect_kills([])
    assert [each["by"] for each in await read_json(rig.connection, rig.topics.findings)] == ["shadow"]

    await change(*TRADE[:-1], "shadow_reasons=" + ",".join(REASONS[REASONS.index("not_wanted") + 1 :]))
    await rig.expect_kills(names(1))
