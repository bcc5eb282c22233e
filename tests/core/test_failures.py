"""The rules come to an end, and one that fails costs one job."""

import pytest
from hypothesis import example, given

from tests.core import transcript
from tests.core.logs import any_logs, play, random_log, rows, two_partitions
from tests.core.search import check_ending
from trueup.core import Pipeline, StoreError
from trueup.core.accounting import balance, slots
from trueup.core.engine import failures
from trueup.core.rules import kills
from trueup.core.state.jobs import Job, Slot
from trueup.core.state.shard import Budget, Totals
from trueup.messages import Reset


def lines(script, pipeline=None):
    (case,) = transcript.parse(f"== case\nshow set_aside\n{script}")
    return case.lines(case.play(pipeline or Pipeline()))


def failing_for_j(monkeypatch, module, name, error, until=lambda: False):
    sound = getattr(module, name)

    def broken(*args):
        job = args[0].job if module is kills else args[1]
        if job.job == "j" and not until():
            raise error
        return sound(*args)

    monkeypatch.setattr(module, name, broken)


@given(any_logs)
@example(random_log(287, 120))
def test_the_work_of_every_record_ends(log):
    check_ending(log, 2)


def test_it_ends_under_the_first_version_too():
    check_ending(random_log(287, 120), 1)


BOTH_STOP = "0 run a n1\n0 run k/a n1\n10 intent a stopping\n20 intent k/a stopping\n30 inventory n1 a k/a\n"


@pytest.mark.patches_core
def test_a_rule_that_raises_sets_its_job_aside_and_no_other(monkeypatch):
    failing_for_j(monkeypatch, kills, "not_wanted", ZeroDivisionError())
    pipeline = Pipeline()
    assert lines(BOTH_STOP, pipeline) == ["0 ! set_aside j", "20 kill not_wanted k/a"]
    assert pipeline.journal[0].stage.health().set_aside == 1


@pytest.mark.patches_core
def test_a_reset_takes_the_job_up_with_counters_that_the_failure_had_left_wrong(monkeypatch):
    pipeline = Pipeline()
    state = pipeline.journal[0].stage.state
    failing_for_j(monkeypatch, slots, "move", KeyError(), until=lambda: state.log_time > transcript.START)
    script = "0 job count=2\n0 run a n1 slot=0\n0 run b n1 slot=1\n10 intent b stopping\n50 reset job=j"
    assert lines(script, pipeline) == ["0 ! set_aside j", "50 kill not_wanted b", "55 place missing slot1"]
    assert pipeline.journal[0].stage.health().set_aside == 0


@pytest.mark.patches_core
def test_a_rule_that_never_ends_sets_its_job_aside(monkeypatch):
    monkeypatch.setattr(failures, "MUCH_WORK", 100)
    monkeypatch.setattr(balance, "_adopt", lambda state, job: job.job == "j")
    assert lines(f"1 job count=2\n{BOTH_STOP}") == ["1 ! set_aside j", "20 kill not_wanted k/a"]


@pytest.mark.patches_core
def test_much_honest_work_sets_nothing_aside_and_a_mistyped_count_leaves_no_rows(monkeypatch):
    monkeypatch.setattr(failures, "MUCH_WORK", 10)
    pipeline = Pipeline()
    said = lines("end 20\n0 job count=2000\n10 job count=3", pipeline)
    assert len(said) == 2000
    assert all(" place missing " in line for line in said)
    assert [slot.number for slot in rows(pipeline, Slot)] == [0, 1, 2]


def test_a_jobs_budget_is_forgotten():
    pipeline = Pipeline()
    assert lines(f"0 policy max_disruptions_per_minute=5\n{BOTH_STOP}", pipeline)
    assert rows(pipeline, Budget) == []


@pytest.mark.patches_core
def test_a_failure_of_the_store_is_no_jobs(monkeypatch):
    failing_for_j(monkeypatch, kills, "not_wanted", StoreError())
    with pytest.raises(StoreError):
        lines(BOTH_STOP)


@pytest.mark.slow
@given(any_logs)
def test_counting_a_sound_job_anew_gives_the_same_counters(log):
    def counters():
        jobs = [
            (j.job, j.in_use, j.taking_room, j.successors, j.active, j.surplus) for j in rows(pipeline, Job)
        ]
        return jobs, [totals.live for totals in rows(pipeline, Totals)]

    pipeline = two_partitions()
    *_, (_, time, _) = play(log, pipeline)
    before = counters()
    for shard, name in zip(pipeline.journal, "jk", strict=True):
        if (job := shard.table.named(Job, name)) is not None:
            job.set_aside = True
            pipeline.feed(Reset(job=name), time)
            assert not job.set_aside
    assert counters() == before
