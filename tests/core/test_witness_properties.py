"""What holds for every log that has witnesses in it."""

import random
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.lanes import Forgetful, Interrupted
from tests.core.logs import play, random_log, rows, two_partitions, with_witnesses, witnessed_logs
from tests.core.transcript import START
from trueup.core import JobStage, Layout, Record, Table
from trueup.core.engine.context import ScanKind
from trueup.core.state.attempts import Attempt
from trueup.core.state.jobs import Job
from trueup.core.state.shard import Totals
from trueup.core.state.witnesses import Sighting
from trueup.messages import Ack

pytestmark = pytest.mark.slow

few = settings(max_examples=settings().max_examples // 5)
GRACE = 30


def outputs_of(log, pipeline):
    return [output for _, _, outputs in play(log, pipeline) for output in outputs]


def churn(seed, left_running=None):
    """A healthy cluster, in which each side may be late by under `grace`, and witnesses and the bridge restart.

    The task numbered `left_running` never ends on its node.
    """
    dice, log, lives, records, end = random.Random(seed), [], [], [], 400

    def late():
        return dice.uniform(0, GRACE / 2 - 1)

    for number in range(12):
        begins, node = dice.uniform(0, 200), dice.choice(["n1", "n2", "unwatched"] if number else ["n1"])
        ends, names = (
            begins + dice.uniform(20, 100),
            {"job": dice.choice("jk"), "task": f"t{number}", "node": node},
        )
        footprint = {"footprint": {"seen_as": f"uid-{number}"}}
        records.append((begins + late(), names | footprint | {"want": "running"}, "running"))
        records.append((ends + late(), names | footprint | {"want": "finished"}, "complete"))
        appears, restarts = begins + late(), dice.uniform(begins, ends)
        leaves = end if number == left_running else ends + late()
        lives += [
            (node, number, "first", appears, restarts),
            (node, number, "second", restarts + late(), leaves),
        ]

    records.sort(key=lambda each: each[0])
    relisted = dice.uniform(50, 300)
    for second, record, state in records:
        log.append((second, record | {"type": "intent", "epoch": int(second > relisted)}))
        log.append((second, record | {"type": "status", "state": state}))
    known = {record["task"]: record for second, record, _ in records if second <= relisted}
    log += [
        (relisted, each | {"type": "intent", "epoch": 1})
        for each in known.values()
        if each["want"] == "running"
    ]
    for second in range(0, end, 2):
        if not relisted - 40 < second <= relisted:
            log.append((second, {"type": "sync", "epoch": int(second > relisted), "scope": {"system": "s"}}))
    for node in ("n1", "n2"):
        log += [
            (0, {"type": "inventory", "node": node, "tasks": []}),
            (0, {"type": "node", "node": node, "state": "up"}),
        ]
        restarts, told, witness = dice.uniform(0, 300), None, {"witness": True, "node": node}
        for second in range(dice.randrange(60), end, 3):
            if restarts < second < restarts + 10:
                told = None
                continue
            seen = {
                f"uid-{number}": {"task": f"uid-{number}", "copies": [{"id": copy, "part": "main"}]}
                for on, number, copy, first, last in lives
                if on == node and first <= second < last
            }
            if told is None:
                log.append(
                    (second, witness | {"type": "inventory", "system": "s", "tasks": list(seen.values())})
                )
            for task in sorted(seen | told) if told is not None else ():
                if seen.get(task) != told.get(task):
                    log.append(
                        (
                            second,
                            witness | {"type": "status"} | seen.get(task, {"task": task, "state": "lost"}),
                        )
                    )
            log.append((second, witness | {"type": "heartbeat"}))
            told = seen
    log += [
        (0, {"type": "job", "job": job, "policy": {"patience": 120, "unknown": "report"}}) for job in "jk"
    ]
    return [
        (START + round(second * 1000), fields) for second, fields in sorted(log, key=lambda each: each[0])
    ]


@few
@given(st.integers(0, 2**32))
def test_healthy_churn_gives_no_command_and_no_finding(seed):
    assert outputs_of(churn(seed), two_partitions()) == []


@pytest.mark.parametrize("seed", range(3))
def test_amid_that_churn_a_task_that_is_left_running_is_killed(seed):
    log = churn(seed, left_running=0)
    scope, witness = {"system": "s"}, {"witness": True, "node": "n1"}
    for second in range(400, 600, 5):
        beats = {"type": "sync", "epoch": 1, "scope": scope}, witness | {"type": "heartbeat"}
        log += [(START + second * 1000, fields) for fields in beats]
    kills = [each for each in outputs_of(log, two_partitions()) if each.type == "command"]
    assert {(each.action, each.node, each.seen_as, *each.copies) for each in kills} == {
        ("kill", "n1", "uid-0", "second")
    }


@few
@given(witnessed_logs)
def test_restores_do_not_change_the_output(log):
    expected = outputs_of(log, two_partitions())
    assert outputs_of(log, two_partitions(Interrupted)) == expected
    assert outputs_of(log, two_partitions(Forgetful)) == expected
    assert "set_aside" not in [getattr(each, "kind", None) for each in expected]


@pytest.mark.patches_core
@few
@given(witnessed_logs)
def test_the_shortcut_does_not_change_the_output(log):
    expected = outputs_of(log, two_partitions())
    with mock.patch("trueup.core.rules.attempts.is_in_order", return_value=False):
        assert outputs_of(log, two_partitions()) == expected


@few
@given(witnessed_logs)
def test_a_witness_is_told_to_kill_only_what_it_last_said_that_it_sees(log):
    seen = {}
    for event, _, outputs in play(log, two_partitions()):
        # A timer that fires just before an event rests on what was known until then.
        before = dict(seen)
        if getattr(event, "witness", False) and event.type == "status":
            seen[event.node, event.task] = {each.id for each in event.copies if event.state == "running"}
        elif getattr(event, "witness", False) and event.type == "inventory" and not event.partial:
            seen = {key: copies for key, copies in seen.items() if key[0] != event.node}
            seen |= {(event.node, task.task): {each.id for each in task.copies} for task in event.tasks}
        for kill in (each for each in outputs if getattr(each, "copies", None) is not None):
            key = kill.node, kill.seen_as
            assert kill.copies
            assert set(kill.copies) <= seen.get(key, set()) | before.get(key, set())


@few
@given(witnessed_logs)
def test_the_counters_are_true_and_looking_at_everything_again_changes_nothing(log):
    # An attempt on several nodes learns of the others' witnesses only at its next review.
    log = [
        (time, f | {"footprint": f["footprint"] | {"nodes": []}} if "footprint" in f else f)
        for time, f in log
    ]
    pipeline = two_partitions()
    for _, time, _ in play(log, pipeline):
        attempts, sightings = rows(pipeline, Attempt), rows(pipeline, Sighting)
        unknown = sum(each.contribution.unknown for each in attempts) + sum(
            each.counts_as_unknown for each in sightings
        )
        assert sum(totals.unknown for totals in rows(pipeline, Totals)) == unknown
        for job in rows(pipeline, Job):
            assert job.sightings == sum(each.job == job.job for each in sightings)
        for partition, lane in enumerate(pipeline.journal):
            stage = JobStage(Table(lane.store), Layout(2, lambda job: int(job == "k")), partition)
            stage.state.scan(ScanKind.REFRESH, Job.TAG)
            stage.step(Record(lane.offset, time, Ack(job="jk"[partition], command="none", result="done")))
            effects = stage.take_effects()
            # Which hold stands in a command's way is noticed only when a try is due.
            findings = [each for each in effects.findings if each.kind != "held"]
            assert (effects.commands, findings, effects.forwards) == ([], [], []), effects
            for attempt in (each for each in attempts if (each.job == "k") == partition):
                again = stage.state.find_attempt(attempt.job, attempt.task, attempt.number)
                assert again.witnessed == attempt.witnessed, (again.witnessed, attempt)


def test_the_random_logs_reach_every_kind_of_drift():
    wanted, seed = {"orphan", "orphan_ended", "duplicate", "ghost", "witness_silent", "witness_blind"}, 0
    while wanted and seed < 300:
        outputs = outputs_of(with_witnesses(random_log(seed, 120), seed), two_partitions())
        wanted -= {each.kind for each in outputs if each.type == "finding" and (each.since or not each.task)}
        seed += 1
    assert not wanted
