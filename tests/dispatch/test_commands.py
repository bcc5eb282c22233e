"""Each scheduler command, carried out or refused as the contract says."""

from datetime import UTC, datetime

import pytest

from tests.support.commands import command
from trueup.client import Refused
from trueup.dispatch.commands import carry_out
from trueup.dispatch.records import GroupRecord, JobRecord, Records, TaskRecord

BEFORE, NOW, AFTER = 900, 1000, 1100


def records_of(*tasks, logged=BEFORE, grouped=False, **definition):
    records = Records(None)
    definition = {"command": ["true"], "count": 2} | definition
    records.jobs.put(JobRecord(name="web", definition=definition, logged=logged))
    if grouped:
        records.groups.put(GroupRecord(name="g", definition={"job": "web", "selector": ["a=b"]}))
    for one in tasks:
        records.tasks.put(one)
    records.take_changes()
    return records


def task(name="a", **fields):
    defaults = {"job": "web", "want": "running", "slot": 0, "node": "n1", "logged": BEFORE}
    return TaskRecord(name=name, **defaults | fields)


def ask(action, **fields):
    return command(action, time=datetime.fromtimestamp(NOW, UTC), **{"job": "web"} | fields)


PLACE = ask("place", slot=0)
PLACE_IN_GROUP = ask("place", group="g", node="n1")
ADOPT = ask("adopt", task="stray", attempt=2, node="n2", slot=0)
REQUEUE = ask("requeue", task="a", attempt=0, slot=0)
CANCEL = ask("cancel", task="a", attempt=0)
FINALIZE = ask("finalize", task="a", attempt=0, outcome="killed")
REAP = ask("reap")


@pytest.mark.parametrize(
    ("asked", "records", "cause"),
    [
        *[(asked, records_of(task(want=want)), f"slot 0 has a, which is {want}")
          for asked in (PLACE, ADOPT) for want in ("queued", "assigned", "running")],
        *[(asked, records_of(task(), task("b", want="finished", logged=logged)), "newer than the command: b")
          for asked in [REQUEUE] for logged in (AFTER, None)],
        *[(asked, records_of(task(want="finished", logged=AFTER)), "a record newer") for asked in (PLACE, ADOPT)],
        *[(asked, records_of(task(want="finished", outcome="complete"), kind="batch"), "has completed")
          for asked in (PLACE, ADOPT)],
        *[(asked, records_of(task(slot=1), count=0), "beyond the job's count") for asked in (PLACE, ADOPT, REQUEUE)],
        *[(asked, records_of(task(slot=1), stopped=True), "is stopped") for asked in (PLACE, ADOPT, REQUEUE)],
        *[(asked, Records(None), "no such") for asked in (PLACE, ADOPT, REQUEUE, CANCEL, FINALIZE)],
        *[(asked, records_of(task(attempt=1)), "at attempt 1") for asked in (REQUEUE, CANCEL, FINALIZE)],
        (ADOPT, records_of(task("stray", attempt=2, want="finished", slot=1)), "the task has a record"),
        (REQUEUE, records_of(task(logged=AFTER)), "the attempt has a record newer"),
        (REQUEUE, records_of(task(want="finished")), "the attempt is finished"),
        (PLACE_IN_GROUP, records_of(), "the group g does not"),
        (PLACE_IN_GROUP, records_of(task(), grouped=True), "the node has a"),
        (REAP, records_of(grouped=True), "a group names the job"),
        (REAP, records_of(task(want="stopping")), "unfinished tasks"),
        (REAP, records_of(logged=AFTER), "used since"),
        (REAP, records_of(task(want="finished", logged=AFTER)), "used since"),
    ],
    ids=lambda value: getattr(value, "action", value if isinstance(value, str) else ""),
)  # fmt: skip
def test_a_refusal_names_its_cause_and_changes_nothing(asked, records, cause):
    with pytest.raises(Refused, match=cause):
        carry_out(records, asked)
    assert not any(records.take_changes())


@pytest.mark.parametrize(
    ("asked", "before", "after"),
    [
        (PLACE, [], {"want": "queued", "slot": 0, "node": None}),
        (PLACE_IN_GROUP, [], {"want": "queued", "group": "g", "node": "n1"}),
        (ADOPT, [], {"name": "stray", "attempt": 2, "want": "running", "slot": 0, "node": "n2"}),
        (REQUEUE, [task()], {"name": "a", "attempt": 1, "want": "queued", "slot": 0, "node": None}),
        (CANCEL, [task()], {"want": "finished", "outcome": None}),
        (FINALIZE, [task(want="stopping")], {"want": "finished", "outcome": "killed"}),
        (FINALIZE, [task(want="finished", outcome="complete")], {"want": "finished", "outcome": "complete"}),
    ],
    ids=lambda value: getattr(value, "action", ""),
)
def test_a_command_is_carried_out_once_however_often_it_comes(asked, before, after):
    records = records_of(*before, grouped=True)
    for _ in range(2):
        carry_out(records, asked)
        (only,) = records.tasks
        assert only.model_dump(include=set(after)) == after


def test_a_slot_with_only_old_closed_records_is_free():
    records = records_of(task(want="finished"), task("b", want="stopping"), task("c", slot=1))
    carry_out(records, PLACE)
    assert [(one.slot, one.want) for one in records.tasks][3:] == [(0, "queued")]


def test_reap_deletes_the_job_and_its_tasks():
    records = records_of(task(want="finished"))
    for _ in range(2):
        carry_out(records, REAP)
        assert (records.job("web"), list(records.tasks)) == (None, [])


def test_a_record_from_while_the_brokers_clock_was_ahead_blocks_no_later_command():
    records = records_of(task(logged=NOW + 86400))
    with pytest.raises(Refused, match="newer"):
        carry_out(records, REQUEUE)
    records.pull_back(BEFORE)
    carry_out(records, REQUEUE)
    assert records.task("web", "a").attempt == 1
