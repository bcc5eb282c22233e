"""The indexes, counters and commits that make the rules cheap must make no difference to them."""

from unittest import mock

import pytest
from hypothesis import given, settings

from tests.core.lanes import Forgetful, Interrupted, Withholding
from tests.core.logs import any_logs, logs, play, rows, two_partitions
from trueup.core import JobStage, Layout, MemoryStore, Record, Table, reindex
from trueup.core.engine.context import ScanKind
from trueup.core.state.attempts import Attempt
from trueup.core.state.codec import decode_row, is_row_key
from trueup.core.state.jobs import Job, Slot
from trueup.core.state.nodes import Node
from trueup.core.state.shard import Totals
from trueup.messages import Ack

pytestmark = pytest.mark.slow


def outputs_of(log, pipeline):
    return [output for _, _, outputs in play(log, pipeline) for output in outputs]


@settings(max_examples=settings().max_examples // 3)
@given(any_logs)
def test_saving_and_restoring_anywhere_gives_the_same_output(log):
    expected, interrupted = outputs_of(log, two_partitions()), two_partitions(Interrupted)
    assert outputs_of(log, interrupted) == expected
    assert outputs_of(log, two_partitions(Forgetful)) == expected
    assert outputs_of(log, two_partitions(Withholding)) == expected
    for lane in (interrupted.cluster, *interrupted.journal):
        assert lane.standby.values == lane.store.values


@given(any_logs)
@pytest.mark.patches_core
def test_the_shortcut_for_attempts_in_order_changes_no_output(log):
    expected = outputs_of(log, two_partitions())
    with mock.patch("trueup.core.rules.attempts.is_in_order", return_value=False):
        assert outputs_of(log, two_partitions()) == expected


@given(logs)
def test_repeating_an_event_changes_nothing(log):
    def story(log):
        outputs = outputs_of([step for step in log if step[1]["type"] != "ack"], two_partitions())
        return sorted(output.model_dump_json(exclude={"id", "cause", "command"}) for output in outputs)

    # Without a seq, a second sync is not a repeat: it counts the unknown tasks anew.
    log = [(time, f | {"seq": seq} if f["type"] == "sync" else f) for seq, (time, f) in enumerate(log)]
    assert story([step for step in log for _ in range(2)]) == story(log)


@given(any_logs)
def test_the_indexes_agree_with_a_scan_of_the_rows(log):
    pipeline = two_partitions()
    for _ in play(log, pipeline):
        for lane in (pipeline.cluster, *pipeline.journal):
            lane.flush()
            stored = {key: value for key, value in lane.store.values.items() if is_row_key(key)}
            assert lane.store.values == stored | reindex(MemoryStore(), stored)


@given(any_logs)
def test_the_counters_agree_with_a_scan_of_the_rows(log):
    pipeline = two_partitions()
    for _ in play(log, pipeline):
        attempts, slots = rows(pipeline, Attempt), rows(pipeline, Slot)
        live = [attempt for attempt in attempts if attempt.found == "alive"]
        assert sum(totals.live for totals in rows(pipeline, Totals)) == len(live)
        for slot in slots:
            roles = [a.contribution.role for a in attempts if (a.job, a.slot) == (slot.job, slot.number)]
            assert (slot.active, slot.to_replace) == (roles.count("holder"), roles.count("leaver"))
        for job in rows(pipeline, Job):
            own_slots = [slot for slot in slots if slot.job == job.job]
            assert job.attempts == sum(attempt.job == job.job for attempt in attempts)
            assert job.active == sum(slot.active + slot.done for slot in own_slots)
            assert job.vacant == sum(slot.vacancy is not None for slot in own_slots)
            assert job.with_room == sum(slot.has_room for slot in own_slots)
            assert {slot.number for slot in own_slots} >= set(range(job.frontier))


@given(logs)
def test_room_and_surplus_are_as_a_plain_reading_of_the_rules_gives_them(log):
    pipeline = two_partitions()
    for event, _, _ in play(log, pipeline):
        attempts, slots = rows(pipeline, Attempt), rows(pipeline, Slot)
        shaky = {node.node for node in rows(pipeline, Node) if node.state in ("unknown", "down")}
        for job in (job for job in rows(pipeline, Job) if job.kept_count is not None):
            own = [attempt for attempt in attempts if attempt.job == job.job]
            holders = [attempt for attempt in own if attempt.contribution.role == "holder"]
            done = [slot.number for slot in slots if slot.job == job.job and slot.done]
            taken = {*done, *(attempt.slot for attempt in holders)}
            left = sorted({attempt.slot for attempt in own if attempt.contribution.role == "leaver"} - taken)
            empty = [number for number in range(job.count) if number not in taken and number not in left]
            room = max(0, job.count - len(holders) - len(done) - sum(a.contribution.takes_room for a in own))
            due = (left + empty)[:room]
            given_room = {slot.number for slot in slots if slot.job == job.job and slot.has_room}
            assert set(due) & set(left) <= given_room <= set(due)
            if event.type == "sync" and event.epoch == rows(pipeline, Totals)[0].epoch:
                assert given_room == set(due)

            def rank(attempt, holders=holders, shaky=shaky):
                doubtful = attempt.state != "running" or attempt.node in shaky
                shares = sum(other.slot == attempt.slot for other in holders) > 1
                yields = attempt.left_alone or attempt.adopted
                return yields, doubtful or yields, shares, attempt.slot, attempt.serial

            while holders and len(holders) + len(done) > job.count + job.surge:
                holders.remove(max(holders, key=rank))
            assert [a for a in own if a.contribution.role == "holder" and not a.surplus] == holders


@given(logs)
def test_looking_at_everything_again_changes_nothing(log):
    """No change may leave a row that depends on it unvisited."""
    pipeline = two_partitions()
    for _, time, _ in play(log, pipeline):
        for partition, lane in enumerate(pipeline.journal):
            lane.flush()
            table = Table(lane.store)
            stage = JobStage(table, Layout(2, lambda job: int(job == "k")), partition)
            stage.state.scan(ScanKind.REFRESH, Job.TAG)
            stage.step(Record(lane.offset, time, Ack(job="jk"[partition], command="none", result="done")))
            effects, changes = stage.take_effects(), table.flush()
            assert (effects.commands, effects.findings) == ([], [])
            for key, value in changes.rows.items():
                if key[:1] in b"ASJP":
                    assert (value and decode_row(key, value)) == decode_row(key, lane.store.values[key])
