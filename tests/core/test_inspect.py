"""What `status` and `explain` are told must be what the rules do."""

from collections import Counter

import pytest

from tests.audit.runs import every, intent, job, status, timeline
from tests.core.logs import play, random_log
from trueup.core import Pipeline
from trueup.core.inspect import JobView, Selection, TaskView, drift_of, outlooks, read_view, tally_of
from trueup.messages.times import to_millis


def views(shard):
    shard.flush()
    return [view for key, value in shard.store.values.items() if (view := read_view(key, value))]


@pytest.mark.parametrize(("until", "commands"), [(2, []), (60, ["kill"])])
def test_a_task_that_its_group_no_longer_wants_is_not_agreed(until, commands):
    script = [
        (0, {"type": "node", "node": "n1", "state": "up", "labels": {"gpu": "no"}}),
        (0, job("j")),
        (0, {"type": "group", "group": "g", "job": "j", "selector": ["gpu=yes"]}),
        (1, intent("j", "x", group="g")),
        (1, status("j", "x")),
        *every(5, 5, until, type="sync"),
    ]
    pipeline = Pipeline()
    for event, time in timeline(script):
        pipeline.feed(event, time)

    task, its_job = sorted(views(pipeline.journal[0]), key=lambda view: isinstance(view, JobView))

    assert (task.verdict, [command.action for command in task.commands]) == ("unwanted", commands)
    assert drift_of(its_job, Counter([tally_of(task)])).drifted == 1


def test_a_row_of_a_later_release_is_read_whatever_its_reason_and_hold():
    pipeline = Pipeline()
    for event, time in timeline(
        [(0, job("j", policy={"protect": True})), (1, intent("j", "x", "stopping")), (1, status("j", "x"))]
    ):
        pipeline.feed(event, time)
    pipeline.journal[0].flush()
    [key] = Selection("j", "x").keys(store := pipeline.journal[0].store)

    task = read_view(key, store.get(key).replace(b"not_wanted", b"deadline").replace(b"protect", b"approval"))

    assert [(each.reason, each.held_by, each.state) for each in task.commands] == [
        ("deadline", "approval", "held")
    ]


def test_an_outlook_changes_nothing_and_foretells_the_next_command():
    foretold = awaited_kills = 0
    for seed in range(150):
        pipeline = Pipeline()
        for _ in play(random_log(seed, 40), pipeline):
            pass
        shard = pipeline.journal[0]
        jobs = [view.job for view in views(shard) if isinstance(view, JobView)]
        before = dict(shard.store.values)

        found = [each for name in jobs for each in outlooks(shard.stage, shard.store, Selection(name))]

        shard.flush()
        assert shard.store.values == before
        for outlook in (each for each in found if isinstance(each.view, TaskView)):
            if any(each.action == "kill" for each in (*outlook.syncs, *outlook.view.commands)):
                awaited_kills += 1
                assert outlook.view.verdict != "agreed", seed
        # Later ones may depend on other rows' timers, which an outlook leaves alone.
        if first := min(
            (each.timers[0] for each in found if each.timers), key=lambda c: c.time, default=None
        ):
            shard.advance(to_millis(first.time))
            told = {"action", "reason", "job", "task", "slot", "try_", "time"}
            sent = [command.model_dump(include=told) for command in shard.stage.take_effects().commands]
            assert first.model_dump(include=told) in sent, seed
            foretold += 1
    assert min(foretold, awaited_kills) > 20
