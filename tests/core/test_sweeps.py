"""In a large partition, a change of policy reaches the rows a slice at a time."""

import pytest

from tests.core.lanes import Interrupted
from tests.core.logs import play, random_log, rows, two_partitions
from tests.core.transcript import START, event_from
from trueup.core import JobStage, Layout, Pipeline, Record, Table
from trueup.core.engine import sweeps
from trueup.core.engine.context import ScanKind
from trueup.core.inspect import preview
from trueup.core.state.attempts import Attempt
from trueup.core.state.codec import decode_row
from trueup.core.state.jobs import Job
from trueup.core.state.shard import Sweep
from trueup.messages import Ack, Command, Policy

TASKS = 7000


class Cluster:
    """Job `a` is large. It comes before `z` in every scan."""

    def __init__(self):
        self.pipeline = Pipeline()
        for node in ("n1", "n2"):
            self.at(0, type="node", node=node, state="up")
        for number in range(TASKS):
            self.run("a", f"t{number}", "n1")

    def run(self, job, task, node, **fields):
        self.at(0, type="intent", want="running", job=job, task=task, node=node, **fields)
        self.at(0, type="status", state="running", job=job, task=task, node=node)

    def at(self, second, **fields):
        outputs = self.pipeline.feed(event_from(fields), START + round(1000 * second))
        named = [each for each in outputs if each.job and each.action]
        return [
            (each.action if isinstance(each, Command) else each.by, each.job, each.task) for each in named
        ]

    def policy(self, second, **settings):
        return self.at(second, type="policy", inventory_every=0, **settings)

    @property
    def is_sweeping(self):
        return bool(rows(self.pipeline, Sweep))


@pytest.fixture
def cluster():
    return Cluster()


def test_a_new_events_kill_does_not_wait_and_every_task_is_reached_in_the_end(cluster):
    first = cluster.policy(100, max_runtime=60, max_kills_per_minute=10 * TASKS)
    assert 0 < len(first) < TASKS / 2
    stopping = {"type": "intent", "want": "stopping", "job": "a", "task": "t999"}
    assert cluster.at(100.1, **stopping) == [("kill", "a", "t999")] and cluster.is_sweeping
    killed = [*first, ("kill", "a", "t999"), *cluster.at(110, type="tick")]
    assert len(set(killed)) == len(killed) == TASKS and not cluster.is_sweeping


def test_tasks_that_the_change_does_not_bear_on_are_not_written(cluster):
    [shard] = cluster.pipeline.journal
    shard.flush()
    cluster.policy(1, grace=5)
    assert cluster.is_sweeping
    before = dict(shard.store.values)
    cluster.at(10, type="tick")
    changes = shard.table.flush()
    assert changes.rows[Sweep.TAG] is None and before[Sweep.TAG]
    assert not any(key.startswith(Attempt.TAG) for key in changes.rows)


def test_an_open_command_does_not_wait_its_turn(cluster):
    cluster.run("z", "t", "n1")
    cluster.policy(1, shadow=True)
    assert cluster.at(2, type="intent", want="stopping", job="z", task="t") == [("shadow", "z", "t")]
    assert cluster.policy(3, grace=5) == [("kill", "z", "t")] and cluster.is_sweeping


def test_work_is_not_doubled_before_at_most_one_has_reached_it(cluster):
    """The closed record was sent to a node, and its slot does not yet know that the task may be running."""
    cluster.at(0, type="job", job="z", count=1)
    for want in ("assigned", "finished"):
        cluster.at(1, type="intent", want=want, job="z", task="t", node="n2", slot=0)
    said = cluster.policy(2, at_most_one=True) + cluster.at(2.5, type="sync")
    assert said == [("new_policy", "z", None)]
    later = [each for second in range(10, 70, 10) for each in cluster.at(second, type="sync")]
    assert set(later) == {("probe", "z", "t")}


def test_a_preview_covers_every_task(cluster):
    cluster.at(100, type="tick")
    [shard] = cluster.pipeline.journal
    shard.flush()
    released = preview(shard.store.values, Layout(1, lambda _: 0), "events", 0, [], [Policy(max_runtime=60)])
    assert len(released) == TASKS


def test_what_was_held_goes_at_the_end_even_if_another_policy_came_between(cluster):
    cluster.run("a", "s", "n1")
    cluster.policy(1, at_most_one=True)
    cluster.policy(1.1, at_most_one=True, grace=0)
    cluster.at(1.2, type="status", state="failed", job="a", task="s")
    assert cluster.at(1.3, type="sync") == [("new_policy", "a", "s")]
    assert cluster.at(20, type="tick") == [("cancel", "a", "s")]


@pytest.mark.slow
@pytest.mark.patches_core
def test_with_tiny_slices_a_restart_changes_nothing_and_no_row_is_missed(monkeypatch):
    monkeypatch.setattr(sweeps, "_SLICE", 5)
    waited = 0
    for seed in range(25):
        log = []
        for number, (time, fields) in enumerate(random_log(seed, 60)):
            policy = {"type": "policy", "grace": 5 + number, "at_most_one": number % 24 < 12}
            log += [(time, fields), *[(time, policy)] * (number % 6 == 5)]
        end, pipeline, outputs = log[-1][0] + 300_000, two_partitions(), []
        log.append((end, {"type": "tick"}))
        for _, _, said in play(log, pipeline):
            outputs += said
            waited += bool(rows(pipeline, Sweep))
        assert [each for _, _, said in play(log, two_partitions(Interrupted)) for each in said] == outputs
        assert not rows(pipeline, Sweep)
        for partition, shard in enumerate(pipeline.journal):
            stage = JobStage(table := Table(shard.store), Layout(2, lambda job: int(job == "k")), partition)
            stage.state.scan(ScanKind.REFRESH, Job.TAG)
            stage.step(Record(shard.offset, end, Ack(job="jk"[partition], command="none", result="done")))
            for key, value in table.flush().rows.items():
                if key[:1] in b"ASJP":
                    assert (value and decode_row(key, value)) == decode_row(key, shard.store.values[key]), (
                        seed
                    )
    assert waited > 200
