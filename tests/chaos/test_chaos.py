from itertools import islice
from pathlib import Path
from random import Random
from types import SimpleNamespace

import orjson
import pytest

from tests.chaos.faults import FAULTS, schedule
from tests.chaos.traffic import Pause, need_of
from tests.chaos.verdict import Verdict


@pytest.mark.kafka
async def test_a_few_faults(trueup):
    kinds = ["freeze in the commit", "damaged disk", "full disk"]
    arguments = [
        "--one-broker",
        "--faults",
        len(kinds),
        *(word for kind in kinds for word in ("--kind", kind)),
    ]
    root = str(Path(__file__).parents[2])
    run = await trueup.run(*arguments, program=("-m", "tests.chaos"), env={"PYTHONPATH": root}, timeout=280)
    assert run.returncode == 0, run.stderr
    assert "3 faults" in run.stdout and "exactly once" in run.stdout


def test_200_faults_include_every_variant_and_a_seed_repeats_them():
    first, again, other = (list(islice(schedule(list(FAULTS), Random(seed)), 200)) for seed in (1, 1, 2))
    assert {fault for _, fault in first} == {fault for variants in FAULTS.values() for fault in variants}
    assert first == again != other


@pytest.mark.parametrize(
    ("job", "sent", "older", "wrong"),
    [
        ("db", 100.5, True, False),
        ("db", 101.5, True, True),
        ("db", 100.5, False, True),
        ("web", 105, False, False),
        ("db", 110, False, False),
    ],
)
def test_the_verdict_finds_a_command_that_follows_a_pause(job, sent, older, wrong):
    kill = {"id": "a", "try": 1, "action": "kill", "reason": "not_wanted", "job": job, "task": "t"}
    needed = {need_of(kill)}
    pause = Pause("d*", acknowledged=100, older=needed if older else set(), lifted=110)
    traffic = SimpleNamespace(needed=needed, pauses=[pause], unreadable=[])
    record = SimpleNamespace(timestamp=sent * 1000, value=orjson.dumps(kill))
    assert bool(Verdict(traffic, [record], []).wrong) == wrong
