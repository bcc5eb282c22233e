"""What the rules make of surveys of Celery, in cases that are slow or hard to bring about on real workers."""

import sys

import pytest

from tests.bridges.replays import START, Replayed, write
from trueup.bridges.celery.bridge import CeleryBridge
from trueup.errors import TrueupError

A, B = "a@host/1", "b@host/2"
MESSAGE = {"id": "t", "job": "work", "tag": "x", "delivered": START - 10}
TASK = f"t/{(START - 10) * 10**6}"
REQUEUED = [("requeue", "lost", TASK)]
RUN = {"id": "t", "name": "work", "time_start": START - 9}


def reply(*processes, **said):
    worker = processes[0].partition("/")[0]
    return {"worker": worker, "processes": processes, "running": [], "registered": ["work"]} | said


def survey(*replies, silent=(), messages=(MESSAGE,)):
    connected = [*silent, *(process for each in replies for process in each["processes"])]
    return {"replies": replies, "connected": connected, "messages": messages}


RUNNING = survey(reply(A, running=[RUN]), reply(B))


@pytest.fixture
def replay(tmp_path):
    def run(*surveys, before=()):
        """Each state of things is surveyed three times, over ten minutes."""
        times = enumerate(each for each in surveys for _ in range(3))
        records = [each | {"taken": 1000 * (START + 200 * number)} for number, each in times]
        return Replayed("celery", [write(tmp_path / "surveys.jsonl", [*before, *records])])

    return run


LOST = {
    "its worker has no connection": [RUNNING, survey(reply(B))],
    "no worker is left": [RUNNING, survey()],
    "another worker is silent": [survey(reply(A, running=[RUN]), silent=[B]), survey(silent=[B])],
    "it was only prefetched": [survey(reply(A, waiting=["t"])), survey()],
    "its worker dies in a warm shutdown": [RUNNING, survey(silent=[A]), survey()],
    "its worker is back under the same name": [RUNNING, survey(reply("a@host/9"))],
    "its worker has dropped it": [RUNNING, survey(reply(A))],
    "nobody was seen to hold it": [survey(reply(B))],
    "it had passed its rate limit": [RUNNING, survey(reply(A, rate_limited=["work"]))],
}
HELD = {
    "its worker is silent": [RUNNING, survey(reply(B), silent=[A])],
    "a silent worker may have it": [survey(reply(B), silent=[A])],
    "no worker has ever answered": [survey()],
    "it is another application's": [survey(reply(B, registered=["other"]))],
    "it may wait for a rate limit": [survey(reply(B, rate_limited=["work"]))],
    "an answer is missing": [survey(reply(B, whole=False))],
    "a new worker of the same name answers": [RUNNING, survey(reply(A, "a@host/9"))],
    "its worker names no connection": [
        survey(reply(A, running=[RUN]) | {"processes": []}),
        survey(reply(B)),
        survey(reply(B)),
    ],
    "only an unnamed worker denies it": [survey(reply(A) | {"processes": []})],
    "an older copy was all that ended": [
        survey(reply(B, running=[RUN | {"time_start": START - 100}]), silent=[A]),
        survey(reply(B), silent=[A]),
    ],
    "its retry was all that ended": [
        survey(reply(B, waiting=["t"]), silent=[A], messages=[MESSAGE, MESSAGE | {"delivered": START}]),
        survey(reply(B), silent=[A]),
    ],
}


@pytest.mark.parametrize("case", LOST)
def test_a_task_is_requeued_when(replay, case):
    assert replay(*LOST[case]).commands == REQUEUED


@pytest.mark.parametrize("case", HELD)
def test_a_task_gets_no_command_when(replay, case):
    replayed = replay(*HELD[case])
    assert replayed.complaints == []
    assert replayed.commands == []


def test_a_worker_that_reconnects_in_time_keeps_its_task(tmp_path):
    surveys = [(0, RUNNING), (5, RUNNING), (10, survey()), (70, RUNNING)]
    path = write(
        tmp_path / "s.jsonl", [each | {"taken": 1000 * (START + second)} for second, each in surveys]
    )
    assert Replayed("celery", [path]).commands == []


@pytest.mark.parametrize("case", ["its worker has no connection", "nobody was seen to hold it"])
def test_at_most_one_waits_for_a_fence(replay, case):
    replayed = replay(*LOST[case], before=[{"type": "policy", "at_most_one": True, "time": START}])
    assert replayed.commands == []
    assert "not_fenced" in [each.by for each in replayed.outputs if each.type == "finding"]


def test_a_task_that_keeps_killing_its_worker_is_given_up(replay):
    assert replay(survey(reply(B), messages=[MESSAGE | {"reruns": 10}])).commands == [
        ("cancel", "gave_up", TASK)
    ]


def test_a_revoked_task_is_left_to_its_worker_until_it_runs(replay):
    assert replay(survey(reply(A, waiting=["t"], revoked=["t"]))).commands == []
    assert replay(survey(reply(A, running=[RUN], revoked=["t"]))).commands == [("kill", "not_wanted", TASK)]


def test_a_task_with_no_message_can_be_stopped_after_its_worker_has_reconnected(replay):
    revoked = survey(reply(A, running=[RUN | {"acknowledged": True}], revoked=["t"]), messages=[])
    assert replay(revoked).commands == [("kill", "not_wanted", f"t/{(START - 9) * 10**6}")]
    replayed = replay(survey(reply(A, running=[RUN]), messages=[]), survey(messages=[]), revoked)
    assert [action for action, _, _ in replayed.commands] == ["kill"]
    assert "reused_id" not in replayed.findings


@pytest.mark.parametrize(
    ("state", "kind"),
    [
        (
            survey(reply(A, running=[RUN]), reply(B, running=[RUN | {"time_start": START - 4000}])),
            "runs_twice",
        ),
        (survey(reply(A, running=[RUN | {"acknowledged": True}]), messages=[]), "acks_early"),
        (survey(reply(A) | {"processes": []}, messages=[]), "worker_unnamed"),
        (survey(silent=[A]), "node_unknown"),
    ],
)
def test_what_no_command_can_mend_is_a_finding(replay, state, kind):
    replayed = replay(state)
    assert (replayed.findings, replayed.commands) == ([kind], [])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "name Celery's broker"),
        ({"broker_url": "amqp://me:hunter2@127.0.0.1"}, "works only with Redis"),
        ({"broker_url": "redis://:hunter2@127.0.0.1:port"}, "must be of the form"),
        ({"broker_url": "redis://:hunter2@127.0.0.1/first"}, "number of a database"),
        ({"broker_url": "redis://127.0.0.1", "transport_options": "sep=:"}, "must be a JSON object"),
    ],
)
def test_a_wrong_flag_is_named_without_the_password(options, complaint):
    with pytest.raises(TrueupError, match=complaint) as error:
        CeleryBridge(**options).system(None)
    assert "hunter2" not in str(error.value)


def test_the_missing_extra_is_named(monkeypatch):
    for name in ("system", "broker"):
        monkeypatch.delitem(sys.modules, f"trueup.bridges.celery.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "kombu", None)
    with pytest.raises(TrueupError, match=r"needs kombu.*extra \[celery\]"):
        CeleryBridge("redis://127.0.0.1").system(None)
