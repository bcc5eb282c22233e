"""A reset that the scheduler's new records have overtaken, because the cluster stage was behind."""

import pytest

from trueup.core import Layout, MemoryStore, Record, Table, open_stage
from trueup.messages import Intent, Job, Reset, Status, Tick
from trueup.messages.internal import Origin, SettledSync


def kills(*timeline):
    """Each entry is a second and an event; a forward also has the second at which it first entered Kafka."""
    stage = open_stage(Table(MemoryStore()), Layout(1, lambda _: 0), "events", 0, rules=2)
    for offset, (second, event, *entered) in enumerate(timeline):
        origin = Origin("cluster", 0, offset, 0, entered[0] * 1000) if entered else None
        stage.step(Record(offset, second * 1000, event, origin))
    return [each.reason for each in stage.take_effects().commands if each.action == "kill" and each.try_ == 1]


def intent(epoch, want="running"):
    return Intent(job="j", task="a", want=want, node="n1", epoch=epoch)


def sync(second, epoch):
    return second, SettledSync(epoch=epoch, live=1, unknown=0), second


RUNNING = (1, intent(1)), (1, Status(job="j", task="a", state="running", node="n1")), sync(2, 1)
LATE_RESET = (30, Reset(epoch=1), 20), sync(31, 2), sync(100, 2)


@pytest.mark.parametrize("wild", [Job(job="j", epoch=999), intent(999, "finished")])
def test_a_task_that_was_sent_again_is_not_killed(wild):
    assert kills(*RUNNING, (10, wild), (25, intent(2)), *LATE_RESET) == []


def test_a_task_that_was_left_out_is():
    assert kills(*RUNNING, (10, intent(999)), *LATE_RESET) == ["unknown_task"]


def test_what_was_sent_again_stays_in_force():
    stopped = Job(job="j", stopped=True, epoch=2)
    assert kills(*RUNNING, (25, stopped), (25, intent(2)), *LATE_RESET) == ["job_stopped"]


def test_a_reset_counts_though_the_clock_is_put_right_while_it_is_on_its_way():
    behind = (4000, Tick()), (400, Tick()), (405, Job(job="j", epoch=999))
    again = (4013, Job(job="j", stopped=True, epoch=2)), (4013, intent(2)), sync(4014, 2)
    assert kills(*RUNNING, *behind, (4012, Reset(epoch=1), 410), *again) == ["job_stopped"]
