"""Whatever one node signs, no command about other work follows that would not have followed anyway."""

import os
import random

import pytest

from tests.core import transcript
from trueup.core import Pipeline
from trueup.messages import Command

RUNS = int(os.environ.get("LYING_RUNS", "40"))

# The scheduler has put nothing on n9 that it still wants. The others are honest, and much is in flux.
SCENE = """
== scene
end 130
0 policy mass_unknown=1000 max_kills_per_minute=1000000 start_timeout=20
0 scope
0 node n1 up labels={"gpu":"yes"}
0 node n2 up labels={"gpu":"no"}
0 node n9 up labels={"gpu":"no"}
0 job web count=3
0 job batch kind=batch count=2
0 job daemon
0 job solo policy={"rerun":true}
0 group g job=daemon selector=["gpu=yes"]
0 intent batch/a running n9 slot=0
0 intent batch/a#1 running n1 slot=0
0 intent batch/b queued slot=1
0 intent batch/c finished
0 intent web/a running n1 slot=0
0 intent web/b running n2 slot=1
0 intent web/c queued slot=2
0 intent daemon/a running n1 group=g
0 intent solo/a running n1
0 intent solo/b assigned n1 after=a
0 intent solo/c stopping n1
1 HONEST status batch/a#1 running n1
1 HONEST status web/a running n1
1 HONEST status web/b running n2
1 HONEST status daemon/a running n1
1 HONEST status solo/a running n1
1 HONEST status solo/b pending n1
1 HONEST status solo/c running n1
20 node n2 draining
30 intent web/d assigned n1 slot=1
40 HONEST status solo/d running n1
42 intent solo/d running n1
50 intent batch/b assigned n1 slot=1
52 HONEST status batch/b running n1
60 intent web/e queued slot=3
0 job pool count=1
0 intent pool/x assigned slot=0
0 intent pool/a running n1 slot=1
1 HONEST status pool/a running n1
0 intent solo/e stopping
0 intent solo/x running
2 status solo/x running
"""
JOBS, TASKS = ("web", "batch", "daemon", "solo", "pool"), "abcdex"
STATES = ("pending", "running", "running", "complete", "complete", "failed", "killed", "lost")


def lie(chance, sent):
    def attempt():
        return f"{chance.choice(JOBS)}/{chance.choice(TASKS)}#{chance.choice((0, 0, 0, 1, 2, 2**63 - 1))}"

    job, task = chance.choice(JOBS), chance.choice(TASKS)
    listed = " ".join(f"{attempt()}:{chance.choice(STATES)}" for _ in range(chance.randrange(4)))
    return chance.choice(
        [
            *[f"status {attempt()} {chance.choice(STATES)} n9"] * 8,
            *[f"inventory n9 {listed}"] * 2,
            *[f"see n9 {task} job={job}"] * 2,
            f"unsee n9 {task}",
            f"look n9 {task} job={job}",
            "watch n9",
            'heartbeat n9 labels={"gpu":"yes"}',
            "node n9 down",
            f"ack kill solo/c {chance.choice(('refused', 'failed'))} node=n9" if sent else "watch n9",
        ]
    )


def stays_there(command):
    return command.action == "probe" or command.witness or command.unconfirmed


def about_others(text):
    (case,) = transcript.parse(text)
    outputs = case.play(Pipeline())
    assert not [each for each in outputs if getattr(each, "kind", None) == "set_aside"]
    return {
        (each.action, each.reason, each.job, each.task, each.attempt, each.node, each.slot)
        for each in outputs
        if isinstance(each, Command) and not (each.node == "n9" and stays_there(each))
    }


def lies_of(seed, signed="signed"):
    chance = random.Random(seed)
    seconds = [chance.randrange(1, 90) + 0.5 for _ in range(40)]
    return "0 signed look n9\n" + "\n".join(
        f"{second} {signed} {lie(chance, second > 2)}" for second in seconds
    )


@pytest.mark.parametrize("honest", ["", "signed"])
def test_a_node_causes_no_command_about_other_work(honest):
    scene = SCENE.replace("HONEST", honest)
    anyway = about_others(scene)
    assert {command[0] for command in anyway} >= {"kill", "requeue", "cancel", "probe"}
    for seed in range(RUNS):
        assert about_others(scene + lies_of(seed)) - anyway == set(), lies_of(seed)


def test_the_same_lies_do_harm_without_a_key():
    scene = SCENE.replace("HONEST", "")
    anyway = about_others(scene)
    assert all(about_others(scene + lies_of(seed, "")) - anyway for seed in range(5))
