"""Gates hold commands from the point at which an owner closes them, and a replay does exactly the same."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.logs import any_logs, play
from tests.core.transcript import START, describe, event_from, events
from trueup.core import Layout, MemoryStore, Pipeline, Record, Table, open_stage
from trueup.core.engine.pipeline import MemoryShard
from trueup.errors import TrueupError
from trueup.messages import Pause, Policy
from trueup.messages.internal import Gate, Origin, Upgrade


class Owner:
    """One job shard. It starts afresh from its store after each slice of work."""

    def __init__(self, store=None):
        self.store, self.outputs, self.position = store or MemoryStore(), [], 0
        self._open()

    def _open(self):
        self.table = Table(self.store)
        self.stage = open_stage(self.table, Layout(1, lambda _: 0), "events", 0)

    def step(self, record, limit=10**9):
        done = self.stage.step(record, limit)
        effects = self.stage.take_effects()
        self.outputs += [*effects.findings, *effects.commands]
        self.position = record.offset + done
        self.store.write(*self.table.flush())
        return done

    def restart(self):
        self.store.write(*self.table.flush())
        self._open()

    def feed(self, second, *given, cluster_offset=None):
        """Events, or lines of a transcript. Returns what they lead to."""
        self.outputs, time = [], START + second * 1000
        for each in given:
            for event in map(event_from, events(each.split())) if isinstance(each, str) else [each]:
                origin = None if cluster_offset is None else Origin("cluster", 0, cluster_offset, 0, time)
                self.step(Record(self.position, time, event, origin))
        return [describe(output) for output in self.outputs]

    def close(self, *control):
        return self.stage.close_gate(self.position, *control)


@pytest.fixture
def owner():
    owner = Owner()
    owner.feed(0, Upgrade(rules=2), "run a n1", "run b n1", "run k/a n1")
    return owner


def test_a_shard_that_is_behind_sends_only_what_is_still_called_for_as_try_1(owner):
    gate = owner.close()
    assert owner.feed(1, "intent a stopping", "intent b stopping") == ["1 ! held catching_up"]
    assert owner.feed(900, "intent a running n1") == []
    assert owner.feed(901, gate) == ["901 kill not_wanted b"]


def test_only_the_latest_gate_lets_them_go(owner):
    first, second = owner.close(), owner.close()
    assert owner.feed(1, "intent a stopping", first) == ["1 ! held catching_up"]
    assert owner.feed(2, second) == ["2 kill not_wanted a"]


def test_a_gate_that_closes_as_another_opens_costs_no_pass_over_the_held_commands(owner):
    first = owner.close()
    owner.feed(1, *(line for n in range(50) for line in (f"run t{n} n1", f"intent t{n} stopping")))
    opening = Record(owner.position, START + 2000, first, None)
    owner.outputs = []
    assert not owner.step(opening, 3)
    assert len(owner.outputs) == 3
    second = owner.close()
    assert owner.step(opening, 5)
    assert len(owner.feed(3, second)) == 47


def test_commands_keep_their_turn_in_a_budget_through_a_gate(owner):
    owner.feed(0, Policy(max_disruptions_per_minute=1), cluster_offset=0)
    owner.feed(
        1, "run c n1", "intent c stopping", "intent b stopping", "intent a stopping", "status c killed n1"
    )
    gate = owner.close()
    assert owner.feed(200, "intent b stopping") == []
    assert owner.feed(201, gate) == ["201 kill not_wanted b"]


def test_a_pause_holds_from_when_the_owner_sees_it_until_its_resume(owner):
    pause = Pause(paused=True, jobs="j")
    assert owner.close(pause, 7)
    assert owner.close(pause, 7) is None
    assert owner.feed(1, "intent a stopping", "intent k/a stopping") == [
        "1 ! held pause kill a",
        "1 kill not_wanted k/a",
    ]
    # An older resume, and a timer's forward from the pause's own offset.
    assert owner.feed(2, Pause(paused=False), cluster_offset=6) == []
    assert owner.feed(2, "tick", cluster_offset=7) == []
    assert owner.feed(3, Pause(paused=True, jobs="j"), cluster_offset=8) == []
    assert owner.feed(4, Pause(paused=False), cluster_offset=9) == ["4 kill not_wanted a"]


@pytest.mark.parametrize(
    ("policy", "hold"),
    [
        ({"shadow": True}, "shadow"),
        ({"shadow_reasons": ["not_wanted"]}, "shadow"),
        ({"jobs": {"j": {"protect": True}}}, "protect"),
    ],
)
def test_a_policy_holds_until_the_cluster_stage_has_passed_it_over(owner, policy, hold):
    owner.close(Policy(**policy), 7)
    assert owner.feed(1, "intent a stopping") == [f"1 ! held {hold} kill a"]
    assert owner.feed(2, "tick", cluster_offset=8) == ["2 kill not_wanted a"]


def test_what_lies_ahead_never_lifts_a_hold(owner):
    owner.feed(0, Policy(shadow=True), cluster_offset=0)
    owner.close(Policy(), 7)
    assert owner.feed(1, "intent a stopping") == ["1 ! held shadow kill a"]


def test_too_many_controls_to_keep_apart_hold_everything(owner):
    for offset in range(100):
        owner.close(Pause(paused=True, jobs=f"other-{offset}"), offset)
    assert owner.feed(1, "intent a stopping") == ["1 ! held pause kill a"]
    assert len(owner.store.get(b"H")) < 2000


def test_the_switch_reviews_what_is_stored_under_the_new_rules():
    owner = Owner()
    assert owner.feed(0, "policy", "intent a running old") == []
    assert owner.stage.rules.version == 1
    owner.feed(0, Policy(task_retention=10), cluster_offset=0)
    owner.feed(0, "intent x frozen", "status x complete n1")
    owner.feed(100, Upgrade(rules=2))
    owner.restart()
    assert owner.stage.rules.version == 2
    assert any(b"x" in key for key in owner.store.values if key.startswith(b"A"))
    owner.feed(110, "tick")
    assert not any(b"x" in key for key in owner.store.values if key.startswith(b"A"))


def test_a_version_that_this_release_lacks_is_refused():
    with pytest.raises(TrueupError, match="not 3"):
        Owner().feed(0, Upgrade(rules=3))


def journal_of(log):
    records = []

    class Recording(MemoryShard):
        def process(self, record):
            if self.stage.state.topic == "events":
                records.append(record._replace(offset=record.offset * 100))
            super().process(record)

    for _ in play(log, Pipeline(shard=Recording)):
        pass
    return records


@pytest.mark.slow
@given(any_logs, st.integers(0, 2**32))
def test_a_replay_closes_each_gate_at_the_same_point_from_any_checkpoint(log, seed):
    dice, waiting, journal, live = random.Random(seed), journal_of(log), [], Owner()
    checkpoints = [({}, 0, 0)]

    def append(event):
        place = dice.randrange(min(len(waiting), 20))
        while place + 1 < len(waiting) and waiting[place + 1].offset == waiting[place].offset + 1:
            place += 1
        waiting.insert(place + 1, Record(waiting[place].offset + 1, waiting[place].time, event))

    append(Upgrade(rules=2))
    while waiting:
        if dice.random() < 0.05 and live.stage.can_gate(live.position):
            control = dice.choice([None, None, Pause(paused=True, jobs="j"), Policy(protect=True)])
            if gate := live.close(control, live.stage.controls_seen + dice.randrange(1, 30)):
                append(gate)
        was_gated, before = live.stage.is_gated, len(live.outputs)
        if live.step(waiting[0], dice.choice([1, 2, 50])):
            journal.append(waiting.pop(0))
        if was_gated and live.stage.is_gated:
            assert all(output.type == "finding" for output in live.outputs[before:])
        live.restart()
        if dice.random() < 0.02:
            checkpoints.append((dict(live.store.values), live.position, len(live.outputs)))

    for values, position, earlier in (checkpoints[0], checkpoints[-1]):
        store = MemoryStore()
        store.write(values)
        replay = Owner(store)
        gates = [record.event for record in journal if isinstance(record.event, Gate)]
        replay.stage.expect_gates(sorted(gates, key=lambda gate: gate.number))
        for record in (record for record in journal if record.offset >= position):
            replay.step(record)
        assert sorted(map(repr, replay.outputs)) == sorted(map(repr, live.outputs[earlier:]))
        assert replay.store.values == live.store.values
