"""A new prefix follows the newest rules, and `--policy`, from its first record."""

import asyncio

from tests.support.processes import flags
from tests.support.records import read_json, read_records
from tests.support.rig import names
from tests.worker.test_gates import held
from tests.worker.test_losses import make_anew
from tests.worker.test_refusals import refusal


async def test_events_sent_before_the_first_worker_meet_its_policy_and_the_newest_rules(rig, tmp_path):
    (tmp_path / "p.toml").write_text('approve_reasons = ["not_wanted"]\nunknown = "report"\ngrace = 0')
    notice = {"type": "notice", "job": "j", "kind": "early"}
    await rig.send([notice, {"type": "status", "job": "j", "task": "u", "state": "running"}])
    await rig.start_tasks(names(6))
    await rig.stop_tasks(names(6))
    await rig.send([{"type": "sync"}] * 2)
    policy = "--policy", tmp_path / "p.toml"
    await asyncio.gather(rig.worker("a", *policy), rig.worker("b", *policy))
    await rig.expect_kills([])

    assert sorted(each["task"] for each in await held(rig, "approval")) == names(6)
    assert "early" in {each["kind"] for each in await read_json(rig.connection, rig.topics.findings)}
    assert await read_records(rig.connection, rig.topics.dead_letters) == []
    await rig.audit()


async def test_a_worker_that_cannot_honour_shadow_reads_nothing(rig):
    await rig.start_tasks(["t"])
    await rig.stop_tasks(["t"])
    assert "need version 2" in await refusal(rig.launch("a", "--shadow", "--rules", 1))
    assert await rig.killed() == []


async def test_a_level_that_is_set_before_any_worker_runs_outlasts_the_loss_of_a_changelog(rig, trueup):
    early = await trueup.run("enforce", "repair", *flags(rig.connection))
    assert (early.returncode, "no worker is running" in early.stdout) == (1, True)
    worker = await rig.worker()
    await rig.start_tasks(names(6))
    await rig.settle()
    await worker.stop()
    await make_anew(rig, rig.topics.events_changelog)

    await rig.worker()
    await rig.stop_tasks(names(6))
    await rig.expect_kills([])
    assert sorted(each["task"] for each in await held(rig, "level")) == names(6)
    assert await read_records(rig.connection, rig.topics.dead_letters) == []
