"""Slurm's listings, one after another, through the rules."""

import pytest

from tests.bridges.replays import SECRET, START
from trueup.bridges.runtime.witnessing import against_records
from trueup.bridges.slurm.translation import SlurmTranslation
from trueup.core import Pipeline
from trueup.messages import Copy, SeenTask, WitnessHeartbeat, WitnessInventory

NODES = {"name": "n[1-2]", "state": ["MIXED"]}


def job(state="RUNNING", nodes="n1", number=7, submitted=0, started=0, **more):
    times = {"submit_time": START + submitted, "start_time": START + started}
    script = {"batch_flag": True, "batch_host": "n1", "requeue": True, "command": SECRET}
    return {"job_id": number, "job_state": state, "nodes": nodes} | times | script | more


def process(number=7, attempt=0, started=0):
    return SeenTask(
        task=str(number), copies=[Copy(id=f"{attempt}@{started}", attempt=attempt, started=START + started)]
    )


class Cluster:
    def __init__(self):
        self.view, self.seconds, self.outputs = SlurmTranslation(1, 120), 0, []
        self._rules = Pipeline()

    def stands(self, seconds, *jobs, **seen):
        """For so long, Slurm lists these jobs, and the witness of each named node sees those tasks."""
        for _ in range(seconds // 10):
            self.seconds += 10
            self.view.advance(now := (START + self.seconds) * 1000)
            for record in (NODES, *jobs):
                for update in self.view.read(record):
                    update.apply()
            self.view.drop_unlisted()
            events = [*self.view.take_events(), self.view.sync()]
            for node, tasks in seen.items():
                events += [
                    WitnessInventory(node=node, system="slurm", obeys=True, tasks=tasks),
                    WitnessHeartbeat(node=node),
                ]
            assert SECRET not in repr(events)
            self.outputs += [output for event in events for output in self._rules.feed(event, now)]

    @property
    def commands(self):
        sent = [each for each in self.outputs if each.type == "command" and each.action != "probe"]
        return {(each.action, each.node, "witness" if each.witness else "bridge") for each in sent}

    @property
    def findings(self):
        return {each.kind for each in self.outputs if each.type == "finding"} - {"stuck"}


@pytest.fixture
def cluster():
    return Cluster()


@pytest.mark.parametrize("witnessed", [True, False])
def test_a_whole_life_with_a_requeue_is_quiet(cluster, witnessed):
    def stands(seconds, *jobs, n1=(), n2=()):
        cluster.stands(seconds, *jobs, **({"n1": n1, "n2": n2} if witnessed else {}))

    first, second = [process()], [process(attempt=1, started=2000)]
    stands(300, job("PENDING", ""))
    stands(300, job("CONFIGURING", "n[1-2]"))
    stands(300, job(nodes="n[1-2]", state_reason="Prolog"))
    stands(300, job(nodes="n[1-2]"), n1=first, n2=first)
    stands(300, job("SUSPENDED", "n[1-2]"), n1=first, n2=first)
    stands(130, job("COMPLETING", "n2", restart_cnt=1, end_time=START + 1500), n2=first)
    again = {"restart_cnt": 1, "submitted": 1640, "started": 2000, "batch_host": "n2"}
    stands(370, job("PENDING", "", **again))
    stands(300, job(nodes="n2", **again), n2=second)
    stands(300, job(["FAILED", "STAGE_OUT"], "n2", **again))
    stands(300, job("FAILED", "n2", end_time=START + 2300, **again))
    stands(300)
    assert (cluster.commands, cluster.findings, cluster.view.jobs) == (set(), set(), [])


@pytest.mark.parametrize(
    "after", [[job("CANCELLED", "n[1-2]")], [job("PENDING", "", submitted=60, restart_cnt=1)], []]
)
def test_leftovers_are_killed_on_all_nodes_at_once(cluster, after):
    seen = {"n1": [process()], "n2": [process()]}
    cluster.stands(60, job(nodes="n[1-2]"), **seen)
    cluster.stands(400, *after, **seen)
    assert cluster.commands == {("kill", "n1", "witness"), ("kill", "n2", "witness")}
    assert (
        len(
            {
                each.time
                for each in cluster.outputs
                if each.type == "command" and each.action == "kill" and each.try_ == 1
            }
        )
        == 1
    )
    assert cluster.findings == {"orphan"}


@pytest.mark.parametrize("restarts", [0, 1])
def test_an_earlier_run_under_the_same_id_is_killed_and_the_new_one_is_not(cluster, restarts):
    cluster.stands(60, job(nodes="n2", batch_host="n2"), n1=[], n2=[process()])
    new = job(submitted=60, started=65, restart_cnt=restarts)
    cluster.stands(400, new, n1=[process(attempt=restarts, started=65)], n2=[process()])
    assert (cluster.commands, cluster.findings) == ({("kill", "n2", "witness")}, {"orphan"})


@pytest.mark.parametrize(("requeue", "action"), [(True, "requeue"), (False, "cancel")])
def test_a_ghost_runs_again_only_if_the_job_allows_it(cluster, requeue, action):
    cluster.stands(400, job(requeue=requeue), n1=[])
    assert (cluster.commands, cluster.findings) == ({(action, "n1", "bridge")}, {"ghost"})


@pytest.mark.parametrize(
    "idle",
    [job(batch_flag=False), job(het_job_id=6, het_job_offset=1), job(batch_flag=None), job("A_NEW_STATE")],
)
def test_what_may_have_no_process_is_no_ghost(cluster, idle):
    cluster.stands(400, idle, n1=[])
    assert cluster.commands == set() and cluster.findings <= {"unexpected_state"}


def test_a_state_that_is_not_known_is_left_alone(cluster):
    cluster.stands(400, job("A_NEW_STATE"), n1=[process()])
    assert (cluster.commands, cluster.findings) == (set(), {"unexpected_state"})


@pytest.mark.parametrize("seen", [{}, {"n1": []}])
@pytest.mark.parametrize("moving", [False, True])
def test_completing_is_stuck_once_kill_wait_and_the_patience_are_over(cluster, seen, moving):
    """Once a job is requeued, Slurm gives the end of its next run."""
    completing = job("COMPLETING", end_time=START + (10**6 if moving else 10))
    cluster.stands(150, completing, **seen)
    assert (cluster.commands, cluster.findings) == (set(), set())
    cluster.stands(120, completing, **seen)
    assert [to for _, _, to in cluster.commands] == ["bridge"]
    assert cluster.findings == {"stuck_completing"}


@pytest.mark.parametrize(("seconds", "kinds"), [(149, []), (150, ["orphan"])])
def test_a_check_on_the_node_allows_for_kill_wait(cluster, seconds, kinds):
    cluster.stands(10, job("COMPLETING", end_time=START))
    look = WitnessInventory(node="n1", system="slurm", tasks=[process()])
    found = against_records(cluster.view, look, (START + seconds) * 1000, 120)
    assert [problem.kind for problem in found.problems] == kinds


def test_jobs_that_all_vanish_at_once_are_not_all_killed(cluster):
    seen = [process(number) for number in range(1, 41)]
    cluster.stands(60, *(job(number=number) for number in range(1, 41)), n1=seen)
    cluster.stands(400, n1=seen)
    assert cluster.commands == set()
    assert {each.by for each in cluster.outputs if each.type == "finding" and each.kind == "held"} == {
        "mass_unknown"
    }
