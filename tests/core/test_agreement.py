"""An inventory that agrees with the rows writes none of them, and that makes no other difference."""

import random
from dataclasses import replace

import pytest

from tests.core.logs import NODES, random_log, rows, two_partitions
from tests.core.transcript import START, event_from
from trueup.core import Pipeline
from trueup.core.state.attempts import Attempt
from trueup.core.state.nodes import Node


def running(pipeline, tasks):
    for task in tasks:
        about = {"job": "j", "task": task, "node": "n1"}
        pipeline.feed(event_from({"type": "intent", "want": "running", **about}), START)
        pipeline.feed(event_from({"type": "status", "state": "running", "at": 100, **about}), START)


def inventory(tasks, **fields):
    listed = [{"job": "j", "task": task} for task in tasks]
    return event_from({"type": "inventory", "node": "n1", "tasks": listed, **fields})


def attempts_written(pipeline, event, second):
    [shard] = pipeline.journal
    shard.flush()
    pipeline.feed(event, START + 1000 * second)
    shard.store.write(*(changes := shard.table.flush()))
    return sum(key.startswith(Attempt.TAG) for key in changes.rows)


def test_it_writes_no_attempt_and_an_omission_is_still_found():
    running(pipeline := Pipeline(), "abc")
    pipeline.feed(inventory("abc"), START)
    assert attempts_written(pipeline, inventory("abc"), 40) == 0
    assert attempts_written(pipeline, inventory("abb"), 50) == 3
    assert [attempt.found for attempt in rows(pipeline, Attempt)] == ["alive", "alive", "lost"]


@pytest.mark.parametrize(("at", "found"), [(150, "alive"), (250, "lost")])
def test_a_status_from_before_it_is_still_stale(at, found):
    running(pipeline := Pipeline(), "a")
    pipeline.feed(inventory("a", at=110), START)
    assert attempts_written(pipeline, inventory("a", at=200), 40) == 0
    lost = {"type": "status", "job": "j", "task": "a", "node": "n1", "state": "lost", "at": at}
    pipeline.feed(event_from(lost), START + 41_000)
    assert [attempt.found for attempt in rows(pipeline, Attempt)] == [found]


@pytest.mark.slow
def test_random_logs_lead_to_the_same_with_and_without_it():
    agreed = 0
    for seed in range(150):
        dice, lazy, eager = random.Random(seed), two_partitions(), two_partitions()
        for shard in eager.journal:
            context = shard.stage.context
            context.rules = replace(context.rules, agreeing_inventories=False)

        def truthful(node, eager=eager):
            there = [each for each in rows(eager, Attempt) if each.node == node and each.outcome is None]
            tasks = [{"job": each.job, "task": each.task, "attempt": each.number} for each in there]
            return {"type": "inventory", "node": node, "tasks": tasks}

        for time, given in random_log(seed, 60):
            for fields in [given, *[truthful(dice.choice(NODES))] * dice.randrange(3)][
                given["type"] == "ack" :
            ]:
                if fields["type"] in ("status", "inventory") and dice.random() < seed % 3 / 2:
                    fields = fields | {"at": time // 1000 + dice.randrange(-40, 5)}
                assert lazy.feed(event_from(fields), time) == eager.feed(event_from(fields), time), seed
        assert [each.stage.health() for each in lazy.journal] == [
            each.stage.health() for each in eager.journal
        ]
        assert [each.found for each in rows(lazy, Attempt)] == [each.found for each in rows(eager, Attempt)]
        agreed += any(node.agreed for node in rows(lazy, Node))
    assert agreed > 100
