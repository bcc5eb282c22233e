"""A new user follows the page on enforcing, one command after another."""

import re
import shlex
from pathlib import Path

from tests.operate.site import POLICY, Site, node, running, status
from tests.support.processes import flags
from tests.support.records import read_json
from tests.support.waiting import eventually
from trueup.messages.reasons import LEVELS, REASONS

PAGE = (Path(__file__).parents[2] / "docs" / "guides" / "enforcing.md").read_text()
STEPS = [
    shlex.split(line)[1:]
    for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    for line in block.splitlines()
]
SHOWN_IDS = dict(re.findall(r"^([0-9a-f]{16}) +\w+ +\w+ +\w+ +(\S+)", PAGE, re.MULTILINE))

DRIFT = [
    POLICY | {"inventory_every": 3600, "require_sync": False, "retry": 3600, "max_retry": 3600},
    node("n1", "up"),
    node("n2", "down"),
    *running("web", "healthy"),
    *running("etl", "etl-1"),
    status("etl", "etl-1", "complete"),
    *running("batch/a", "a-1", "stopping"),
    *running("web", "web-1", "stopping"),
    *running("train", "gpu-7", node="n2"),
    status("db", "backup"),
    status("web", "web-4"),
    status("cron", "cron-1"),
]


def test_the_page_names_every_level_and_asks_approval_for_all_of_the_last_two():
    assert re.findall(r"^\| `(\w+)` \|", PAGE, re.MULTILINE) == list(LEVELS)
    [reasons] = re.findall(r"approve_reasons=(\S+)", PAGE)
    assert set(reasons.split(",")) == {name for name in REASONS if REASONS[name].level in ("replace", "all")}


async def test_the_page_leads_from_shadow_to_full_enforcement(connection, trueup):
    site, steps, expected = await Site(connection, trueup).create(), iter(STEPS), set()

    async def sent():
        commands = await read_json(connection, site.topics.actions)
        # A grace of 0 brings a task's probe before its status is read.
        return {each.get("task", each.get("node")): each for each in commands if each["reason"] != "unseen"}

    async def follow(begins, lets_out=(), ids=None):
        """The next command of the page. It shows just what it lets out, and then just that is sent."""
        arguments = next(steps)
        assert shlex.join(arguments).startswith(begins)
        answer = await site.cli(*(ids.get(each, each) if ids else each for each in arguments), typed=b"y\n")
        assert answer.status == 0, answer
        if arguments[0] != "approve":
            assert answer.out.count("at once") == len(lets_out), answer.out
        assert all(each in answer.out for each in lets_out), answer.out
        expected.update(lets_out)

        async def all_are_sent():
            return (await sent()).keys() >= expected

        await eventually(all_are_sent, f"the commands for {expected}")
        assert (await sent()).keys() == expected
        return answer

    await site.send(*DRIFT)
    run = [*next(steps), *flags(connection), "--session-timeout", 6]
    worker = trueup.start(*run)
    await worker.logged("(in shadow: not enforcing)")
    seen = await site.status(lambda seen: seen["commands"]["held"] == 8)
    assert [(each["by"], each["withheld"], each["run"]) for each in seen["holds"]] == [
        ("shadow", 8, "trueup enforce probe")
    ]
    assert (await site.cli("status")).rows[0] == "Mode in shadow: not enforcing"
    assert "would have" in (await follow("report")).out

    await follow("enforce probe", ["n1"])
    repair = await follow("enforce repair", ["etl-1"])
    shown = re.search(r"```\n(The level of.*?)Set the level", PAGE, re.DOTALL)[1]
    assert repair.out.split()[: len(shown.split())] == shown.split()
    await follow("enforce stop 'batch/*'", ["a-1"])
    await follow("enforce stop", ["web-1"])

    assert "The level stays stop" in (await follow("policy --set approve_reasons")).err
    assert (await follow("enforce replace")).out.count("if approved") == 1
    assert (await follow("enforce all")).out.count("if approved") == 3
    await site.status(lambda seen: seen["awaiting_approval"] == 4)
    listed = {row.split()[4]: row.split()[0] for row in (await follow("approve")).rows[1:]}
    ids = {shown: listed[task] for shown, task in SHOWN_IDS.items()}
    await follow("approve", ["gpu-7"], ids)
    await follow("approve --reject", [], ids)
    await follow("approve --job web", ["web-4"])
    assert [task for task, each in sorted((await sent()).items()) if "approved_by" in each] == [
        "gpu-7",
        "web-4",
    ]

    # The flag stays in the manifest.
    await worker.stop()
    await trueup.start(*run).logged("(enforcing at level all, some commands need approval)")
    await follow("policy --unset", ["cron-1"])
    assert (await follow("enforce")).rows[0] == "trueup is enforcing at level all."
    await follow("audit")
    assert next(steps, None) is None
    for task, told in ("gpu-7", r'approves \w+ \("n2 has burnt out"\)'), ("backup", r"rejects \w+ .*needed"):
        # Where a line wraps depends on the length of the user's and the host's names.
        story = " ".join((await site.cli("explain", task)).out.split())
        assert re.search(told, story), story
