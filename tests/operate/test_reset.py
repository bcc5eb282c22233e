"""`trueup reset`, with a worker whose rules fail on one job for as long as a file exists."""

from tests.operate.site import POLICY, SHARDS, SYNC, intent, running
from tests.support.processes import flags
from tests.support.records import read_json
from tests.support.waiting import eventually

FAILING = """
import os
from trueup.cli.main import main
from trueup.core.rules import kills

sound = kills.not_wanted
kills.not_wanted = lambda case: 1 / 0 if case.job.job == "bad" and os.path.exists("bug") else sound(case)
main()
"""


async def test_a_reset_lets_the_commands_of_a_job_or_of_a_wild_epoch_go_again(empty_site, trueup, tmp_path):
    site = empty_site

    async def seen(topic, **fields):
        return any(fields.items() <= each.items() for each in await read_json(site.connection, topic))

    for arguments, complaint in [
        ([], "either --epoch or --job"),
        (["--epoch", -1], "epoch"),
        (["--epoch", 1], "version 1 of the rules"),
        (["--job", "bad"], "knows no job"),
    ]:
        refused = await site.cli("reset", *arguments)
        assert (refused.status, complaint in refused.err) == (2, True)

    (tmp_path / "bug").touch()
    # The compiled core would ignore the patch.
    patched = {"program": ("-c", FAILING), "env": {"TRUEUP_CORE": "plain"}}
    await trueup.start("run", *flags(site.connection), **patched).logged("Ready:")
    await site.send(POLICY, *running("bad", "a", "stopping", epoch=5), *running("good", "b", epoch=5))
    await site.send(SYNC | {"epoch": 5})
    await eventually(lambda: seen(site.topics.findings, kind="set_aside"), "the job to be set aside")
    assert "is not set aside" in (await site.cli("reset", "--job", "good")).err
    assert (await site.cli("reset", "--job", "bad")).status == 1
    (tmp_path / "bug").unlink()
    assert (await site.cli("reset", "--job", "bad")).out == "bad is taken up again.\n"
    await eventually(lambda: seen(site.topics.actions, task="a"), "its kill")

    await site.send(SYNC | {"epoch": 10**12}, intent("good", "b", epoch=10**12))
    [told] = (await site.cli("reset", "--epoch", 5, "--why", "a typo", "--json")).lines
    assert (told["result"], told["taken"], told["epoch"], told["why"]) == ("taken", SHARDS, 5, "a typo")
    await site.send(intent("good", "b", "stopping", epoch=6), SYNC | {"epoch": 6})
    await eventually(lambda: seen(site.topics.actions, task="b"), "a kill under the true epoch")
