"""Approvals, controls that are still on their way, new shards, and how much a change of policy reviews."""

import re
from datetime import timedelta

import pytest

from tests.core.test_gates import Owner
from tests.core.transcript import START, describe
from tests.messages.test_tables import table
from trueup.core import Layout
from trueup.core.inspect import preview
from trueup.messages import Approval, Command, Enforce, Pause, Policy, Tick
from trueup.messages.codec import Unreadable, encode, read_fields
from trueup.messages.internal import SettledSync, Upgrade
from trueup.messages.reasons import LEVELS, REASONS
from trueup.messages.times import from_millis
from trueup.messages.versions import rules_of


def at(second):
    return from_millis(START + second * 1000)


class Shard(Owner):
    told = 0

    def tell(self, second, event):
        """As a forward from the cluster stage."""
        self.told += 1
        return self.feed(second, event, cluster_offset=self.told)

    def wait(self, until):
        """With ticks, since a long silence is a gap in the log."""
        for second in range((self.stage.context.log_time - START) // 1000, until, 5):
            self.tell(second, Tick())

    def held_ids(self):
        return {each.task: each.command for each in self.outputs if getattr(each, "by", None)}

    def decide(self, second, *ids, approved=True):
        return self.feed(second, Approval(job="j", commands=list(ids), approved=approved, by="ana"))

    def preview(self, *change):
        found = preview(self.store.values, Layout(1, lambda _: 0), "events", 0, [], change)
        return [(each.when, each.reason, each.task) for each in found]


@pytest.fixture
def shard():
    shard = Shard()
    shard.feed(0, Upgrade(rules=2), "run a n1", "run b n1")
    return shard


@pytest.fixture
def waiting(shard):
    """The ids of two kills that wait for a person."""
    shard.tell(0, Policy(approve_reasons=["not_wanted", "job_stopped"]))
    shard.feed(1, "intent a stopping", "intent b stopping")
    return shard.held_ids()


def test_an_approval_lets_go_only_what_it_names(shard, waiting):
    assert shard.decide(2, waiting["a"]) == ["2 kill not_wanted a"]
    assert (shard.outputs[0].id, shard.outputs[0].approved_by) == (waiting["a"], "ana")
    assert shard.feed(33, "intent b stopping") == ["32 kill not_wanted a try2"]


@pytest.mark.parametrize("approved_first", [False, True])
def test_it_does_not_cover_the_same_kill_called_for_again(shard, waiting, approved_first):
    if approved_first:
        shard.decide(2, waiting["a"])
    assert shard.feed(3, "intent a running n1", "intent a stopping") == ["3 ! held approval kill a"]
    assert shard.decide(4, waiting["a"]) == []
    assert shard.stage.health().stale == {"approval": 1}


def test_it_does_not_cover_another_reason(shard, waiting):
    shard.feed(2, "job stopped=true", "intent a running n1")
    assert shard.decide(3, waiting["a"]) == []


def test_it_lifts_no_pause(shard, waiting):
    shard.tell(2, Pause(paused=True))
    assert shard.decide(3, waiting["a"]) == []
    assert shard.tell(4, Pause(paused=False)) == ["4 ! held approval kill b", "4 kill not_wanted a"]


def test_a_rejection_outlasts_the_policy_until_it_is_taken_back(shard, waiting):
    assert shard.decide(2, waiting["a"], approved=False) == ["2 ! held rejected kill a"]
    assert shard.tell(3, Policy()) == ["3 kill not_wanted b"]
    assert shard.decide(4, waiting["a"]) == ["4 kill not_wanted a"]


def test_an_approval_lets_go_only_the_unknown_tasks_that_were_shown(shard):
    shard.feed(1, "status u running n1")
    shard.wait(40)
    shard.tell(40, SettledSync(live=20, unknown=18))
    shown = shard.held_ids()
    shard.feed(41, "status v running n1")
    shard.wait(72)
    assert shard.tell(72, SettledSync(live=21, unknown=19)) == ["72 ! held mass_unknown kill v"]
    assert shard.decide(73, *shown.values()) == ["73 kill unknown_task u"]


@pytest.mark.parametrize(
    ("control", "hold"),
    [
        (Enforce(level="repair"), "level"),
        (Enforce(level="shadow", jobs="j"), "shadow"),
        (Policy(approve_reasons=["not_wanted"]), "approval"),
        (Pause(paused=True, begins=at(1)), "pause"),
    ],
)
def test_a_control_holds_while_it_is_on_its_way(shard, control, hold):
    shard.close(control, 1)
    assert shard.feed(1, "intent a stopping") == [f"1 ! held {hold} kill a"]
    assert shard.tell(2, control) == []


def test_a_pause_that_is_still_on_its_way_ends_by_itself(shard):
    shard.close(Pause(paused=True, lasts=10, time=at(5)), 1)
    shard.feed(1, "intent a stopping")
    assert shard.feed(20, "intent b running n1") == ["15 kill not_wanted a"]


def test_a_try_expires_when_a_scheduled_pause_of_its_job_begins(shard):
    shard.tell(0, Pause(paused=True, jobs="j", begins=at(20)))
    shard.feed(1, "intent a stopping", "run k/a n1", "intent k/a stopping")
    assert [each.expires - each.time for each in shard.outputs] == [timedelta(seconds=s) for s in (19, 300)]


def test_a_shard_whose_log_time_lags_is_told_that_a_pause_has_begun(shard):
    shard.tell(0, Pause(paused=True, begins=at(20), lasts=10))
    assert shard.stage.missed_beginning(START, START + 19_999) is None
    shard.stage.begin_pauses(shard.position, shard.stage.missed_beginning(START, START + 21_000))
    assert shard.stage.missed_beginning(START, START + 21_000) is None
    assert shard.feed(1, "intent a stopping") == ["1 ! held pause kill a"]
    assert shard.feed(31, "intent b running n1") == ["30 kill not_wanted a"]


def test_a_new_shard_and_its_replay_read_the_first_record_under_the_opening_controls():
    worker, replay = Shard(), Shard()
    gate = worker.stage.begin_with(0, 2, [Policy(max_runtime=5), Enforce(level="stop")])
    replay.stage.expect_gates([read_fields(gate.model_dump(mode="json", exclude_none=True), signed=True)])
    for each in (worker, replay):
        assert each.stage.rules.version == 2
        each.feed(0, "run a n1")
        assert each.feed(9, gate) == ["5 ! held level kill a"]
    assert worker.store.values == replay.store.values


@pytest.mark.parametrize(
    ("change", "reviewed"),
    [
        (Enforce(level="probe"), ["a"]),
        (Policy(shadow=True), ["a"]),
        (Policy(jobs={"j": {"protect": True}}), ["a"]),
        (Policy(approve_reasons=["lost"]), ["a"]),
        ('job policy={"protect":true}', ["a"]),
        (Policy(inventory_every=5, mass_silence_share=0.9), []),
        (Policy(grace=5), ["a"]),
        (Policy(at_most_one=True), ["a", "b"]),
    ],
    ids=str,
)
def test_a_change_reviews_only_what_it_bears_on(shard, change, reviewed, monkeypatch):
    shard.feed(1, "job", "intent a stopping")
    written, write = set(), shard.store.write
    monkeypatch.setattr(shard.store, "write", lambda rows, index: (written.update(rows), write(rows, index)))
    (shard.feed if isinstance(change, str) else shard.tell)(2, change)
    assert sorted(key.split(b"\xff")[1].decode() for key in written if key.startswith(b"A")) == reviewed


def test_a_preview_is_what_the_change_then_sends(shard):
    shard.tell(0, Enforce(level="shadow"))
    shard.feed(1, "intent a stopping", "status u running n1")
    shard.tell(40, SettledSync(live=3, unknown=1))
    before = dict(shard.store.values)
    assert shard.preview(Enforce(level="repair")) == []
    assert shard.preview(Enforce(level="stop")) == [("at once", "not_wanted", "a")]
    assert shard.store.values == before
    shard.tell(41, Enforce(level="stop"))
    assert [describe(each) for each in shard.outputs if isinstance(each, Command)] == ["41 kill not_wanted a"]


def test_a_preview_has_the_commands_that_a_policy_newly_calls_for(shard):
    shard.tell(0, Policy(unknown="report"))
    shard.wait(100)
    shard.feed(100, "status u running n1")
    assert shard.preview(Policy()) == [("after a sync", "unknown_task", "u")]
    assert shard.preview(Policy(unknown="report", max_runtime=60, max_kills_per_minute=1)) == [
        ("at once", "deadline", "a"),
        ("in its turn", "deadline", "b"),
    ]


def test_version_1_ignores_the_new_fields_and_refuses_the_new_types():
    def read(**fields):
        return encode(read_fields(fields, rules=rules_of(1)))

    assert read(type="pause", paused=True, begins=[], lasts="x", scheduled=7) == read(
        type="pause", paused=True
    )
    assert read(type="policy", by=[], why=1, max_runtime="x", approve_reasons=1) == read(type="policy")
    for fields in ({"type": "enforce", "level": "all"}, {"type": "approval", "job": "j"}):
        with pytest.raises(Unreadable, match="no event type"):
            read(**fields)


def test_the_docs_have_each_level_with_its_reasons():
    documented = {
        level: set(re.findall(r"`(\w+)`", row)) for level, row in table("rules.md", "Levels").items()
    }
    assert list(documented) == list(LEVELS)
    assert documented == {
        level: {name for name in REASONS if REASONS[name].level == level} for level in LEVELS
    }
