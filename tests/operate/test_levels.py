"""enforce, approve, previews and timed pauses, with a worker that runs."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.operate.site import POLICY, Pondering, intent, running, status
from tests.operate.test_changes import holds, policy_of
from tests.support.records import read_json
from tests.support.waiting import eventually


@pytest.fixture
async def site(site):
    await site.send(
        {"type": "enforce", "level": "all"}, {"type": "pause", "paused": False, "scheduled": True}
    )
    return site


async def waiting(site, job, count):
    async def listed():
        found = [each for each in (await site.cli("approve", "--json")).lines if each["job"] == job]
        return len(found) == count and found

    return await eventually(listed, f"{count} commands that wait")


async def test_a_level_is_lowered_unasked_and_no_policy_raises_it(site, tmp_path):
    lowered = await site.cli("enforce", "repair", "low/*", "--by", "ana", "--why", "new team")
    assert (lowered.status, "matches no job" in lowered.err) == (0, True)
    await site.send(
        {"type": "job", "job": "low/a", "policy": {"shadow": False}}, *running("low/a", "t", "stopping")
    )
    (tmp_path / "p.json").write_text('{"grace": 0, "inventory_every": 0, "retry": 99}')
    applied = await site.cli("policy", "--apply", tmp_path / "p.json", "-y", "--by", "bo", "--why", "tidy")
    assert "The level stays repair for low/*" in applied.err
    *_, policy = (each for each in await read_json(site.connection, site.topics.cluster) if "grace" in each)
    assert (policy["by"], policy["why"]) == ("bo", "tidy")
    [hold] = holds(await site.status(lambda s: [h["withheld"] for h in holds(s, "level")] == [1]), "level")
    assert (hold["why"], hold["run"]) == (
        "the level is repair, set by ana: new team",
        "trueup enforce stop 'low/*'",
    )

    assert (await site.cli("enforce", "stop")).status == 2
    assert (await site.cli("enforce", "stop", typed=b"n\n")).status == 1
    [plan] = (await site.cli("enforce", "stop", "--dry-run", "--json")).lines
    assert [(each["job"], each["when"]) for each in plan["lets_out"]] == [("low/a", "at once")]
    assert await site.commands("low/a") == []


async def test_a_level_takes_the_place_of_the_policy_s_shadow_only_for_its_jobs(site):
    await site.cli("policy", "--set", "shadow=true", "-y")
    await site.send(*running("tried", "t", "stopping"), *running("untried", "t", "stopping"))
    await site.status(lambda s: holds(s, "shadow")[0]["withheld"] >= 2)
    raised = await site.cli("enforce", "stop", "tried", "-y")
    assert raised.rows[-1] == "trueup is in shadow, tried at level stop."
    await eventually(lambda: site.commands("tried"))
    assert "shadow" not in (await policy_of(site))["policy"]
    assert await site.commands("untried") == []


async def test_an_approval_covers_only_what_was_shown_and_is_still_called_for(site):
    await site.cli("policy", "asked", "--set", "approve_reasons=not_wanted", "-y")
    await site.send(*running("asked", "shown", "stopping"), *running("asked", "withdrawn", "stopping"))
    await waiting(site, "asked", 2)
    changes = [intent("asked", "withdrawn"), intent("asked", "withdrawn", "stopping")]
    slow = Pondering(lambda: site.send(*changes, *running("asked", "later", "stopping")))
    approved = await site.cli("approve", "--job", "asked", "--by", "ana", "--json", typed=slow)
    assert (approved.status, approved.lines[-1]["no_longer_called_for"]) == (0, 1)
    assert {each["task"] for each in await waiting(site, "asked", 2)} == {"withdrawn", "later"}
    commands = await eventually(lambda: site.commands("asked"))
    assert [(each["task"], each["approved_by"]) for each in commands] == [("shown", "ana")]


async def test_what_mass_unknown_keeps_back_can_be_approved(site):
    await site.send(POLICY | {"mass_unknown": 1, "mass_unknown_share": 0})
    await site.send(*(status("stray", task) for task in "abc"))
    await site.status(lambda s: s["tasks"]["unknown"] == 3)
    await site.status(lambda s: s["awaiting_approval"] == 3, syncing=True)
    assert await site.commands("stray") == []
    assert (await site.cli("approve", "--mass-unknown", "-y")).rows[-1].startswith("Approved 3 commands.")

    async def all_are_sent():
        return {each["task"] for each in await site.commands("stray")} == set("abc")

    await eventually(all_are_sent)


async def test_resume_shows_what_it_lets_out_and_asks_nothing(site):
    await site.cli("pause", "shown")
    await site.send(*running("shown", "t", "stopping"))
    await site.status(lambda s: holds(s, "pause")[0]["withheld"] == 1)
    assert "kill not_wanted shown t n1 at once" in (await site.cli("resume", "--dry-run")).rows
    assert await site.commands("shown") == []
    [told] = (await site.cli("resume", "--json")).lines
    assert [each["job"] for each in told["lets_out"]] == ["shown"]
    await eventually(lambda: site.commands("shown"))


async def test_a_pause_ends_by_itself(site):
    await site.send(*running("timed", "t"))
    [told] = (await site.cli("pause", "timed", "--for", "4s", "--json")).lines
    await site.send(intent("timed", "t", "stopping"))
    [kill] = await eventually(lambda: site.commands("timed"))
    sent, ends, killed = map(datetime.fromisoformat, (told["time"], told["ends"], kill["time"]))
    assert (told["result"], told["matches"], ends - sent) == ("taken", True, timedelta(seconds=4))
    assert killed >= ends
    await site.status(lambda s: not holds(s, "pause"))


async def test_a_scheduled_pause_is_listed_and_outlasts_a_plain_resume(site):
    begins = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    paused = await site.cli("pause", "--at", begins.isoformat(), "--for", "2h")
    assert paused.out.startswith(f"Paused all jobs from {begins:%Y-%m-%d %H:%M:%S}Z until ")
    resumed = await site.cli("resume")
    assert (resumed.status, "--scheduled" in resumed.out) == (0, True)
    seen = await site.status()
    [hold] = holds(seen, "pause")
    assert (datetime.fromisoformat(hold["begins"]), seen["mode"]["enforcing"]) == (begins, True)
    assert (await site.cli(*shlex.split(hold["run"])[1:])).status == 0
    assert holds(await site.status(), "pause") == []


async def test_a_pause_that_matches_no_job_says_so_and_holds_all_the_same(site):
    paused = await site.cli("pause", "wbe*")
    assert (paused.status, "wbe* matches no job" in paused.err) == (0, True)
    assert holds(await site.status(), "pause")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("enforce everything", "'shadow', 'probe'"),
        ("approve 0123", "no command '0123' waits"),
        ("approve --reject", "--reject needs"),
        ("approve 0123 --job web", "either"),
        ("pause --for 0", "longer than 0"),
        ("pause --at 2040-01-01T10:00", "a zone"),
        ("pause --at 2020-01-01T10:00Z --for 1h", "ended already"),
    ],
)
async def test_a_wrong_call_is_one_line(shared_site, call, cause):
    wrong = await shared_site.cli(*shlex.split(call))
    assert (wrong.status, wrong.out, len(wrong.err.splitlines())) == (2, "", 1)
    assert cause in wrong.err
