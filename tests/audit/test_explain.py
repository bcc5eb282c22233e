import orjson
import pytest

from tests.audit.runs import (
    PARTITIONS,
    append,
    changed,
    commands_in,
    every,
    home,
    incident,
    intent,
    job,
    policy,
    record_run,
    status,
    timeline,
    write_events,
)
from trueup.audit.evidence import Recorded
from trueup.audit.explain import explain, explain_events
from trueup.audit.export import write_export
from trueup.errors import TrueupError

SYNCS = every(5, 0, 60, type="sync")
TICKS = every(5, 0, 60, type="tick")


@pytest.fixture(params=["recorded", "events"])
def story_of(request):
    def tell(script, what, **options):
        if request.param == "events":
            return explain_events(lambda: timeline(script), what, **options)
        return explain(Recorded(PARTITIONS, record_run(script)), what, **options)

    return tell


def test_the_story_of_a_kill(cli, logs):
    kill = commands_in(logs)[0]["id"]
    failed = {"type": "ack", "job": "web", "command": kill, "result": "failed", "message": "busy\x1b[2J"}
    logs = record_run([*incident(), (52, failed), (81, failed | {"result": "done", "message": None})])
    write_export(Recorded(PARTITIONS, logs), "run.gz")
    journal = logs[home("web", "events")]

    def offset(text, after=0):
        return next(raw.offset for raw in journal[after:] if text in raw.value)

    code, out, _ = cli("explain", kill, "run.gz")

    lines = [" ".join(line.split()) for line in out.splitlines()]
    expected = [
        f"Command {kill}, for task stray of job web",
        f"2026-01-01 00:00:18Z #{offset(b'stray')} n1 reports stray running.",
        "- Known: stray is running on n1; the scheduler has no record of it.",
        "- A doubt begins about stray: it is alive, but the scheduler has no record of it. "
        "Only a sync from 2026-01-01 00:00:48Z on (grace is 30s) confirms it.",
        f"2026-01-01 00:00:50Z #{commands_in(logs)[0]['cause']['offset']} The scheduler syncs",
        "- This sync confirms the doubt about stray that began at 2026-01-01 00:00:18Z",
        f"- trueup sends kill [{kill}]: running on n1 for 32s",
        f"2026-01-01 00:00:52Z #{offset(b'failed')} Command {kill} is answered: failed",
        "2026-01-01 00:01:20Z A wait runs out.",
        f"- trueup sends kill [{kill}] again: try 2.",
        f"2026-01-01 00:01:25Z #{offset(b'killed')} n1 reports stray killed.",
        f"- The kill {kill} is closed",
        "rule unknown_task: trueup kills a live task that the scheduler has no record of",
        "settings grace=30s, unknown=adopt,",
        'try 1 2026-01-01 00:00:50Z, answered failed ("busy\\x1b[2J") at 2026-01-01 00:00:52Z',
        "try 2 2026-01-01 00:01:20Z, answered done at 2026-01-01 00:01:21Z",
    ]
    remaining = iter(lines)
    assert code == 0
    assert [start for start in expected if not any(line.startswith(start) for line in remaining)] == []


def test_a_job_tells_of_its_failures_only(story_of):
    routine = [
        (30, status("db", "d0", "running", "n2")),
        (1, intent("db", "quiet", "queued", None, hold=True)),
    ]
    story = story_of([*incident(), *routine], "db")

    texts = [step.text for step in story.steps]
    assert texts[texts.index("Node n2 is down") + 1].startswith("Known: d0 is lost with its node n2")
    assert [ruling.command.action for ruling in story.commands] == ["requeue"]
    assert not any("quiet" in text for text in texts)


def test_settings_are_those_in_force_for_that_job_then(story_of):
    script = [
        (0, policy(grace=5, jobs={"j": {"patience": 3}})),
        (1, status("j", "x")),
        (40, policy(grace=99)),
        *SYNCS,
    ]
    [ruling] = story_of(script, "x").commands
    assert (ruling.settings["grace"], ruling.settings["patience"]) == ("5s", "3s")


UNKNOWN = [(1, status("j", "x"))]
STOPPING = [(1, intent("j", "x", "stopping")), (1, status("j", "x"))]
RUNNING = [(1, intent("j", "x")), (1, status("j", "x"))]
BEATS = [(0, {"type": "heartbeat", "node": "n1"}), (0, policy(heartbeat_timeout=5, lost_after=10))]
OTHER_NODE = every(2, 0, 60, type="heartbeat", node="n2")
WHY_NOT = {
    "held by shadow": [(0, policy(shadow=True)), *STOPPING],
    "held by pause": [(0, {"type": "pause", "paused": True, "by": "ann"}), *STOPPING],
    "held by protect": [(0, job("j", policy={"protect": True})), *STOPPING],
    "held by kill_budget": [(0, policy(max_kills_per_minute=0)), *UNKNOWN, *SYNCS],
    "held by mass_unknown": [(0, policy(mass_unknown=0)), *UNKNOWN, *SYNCS],
    "held by no_sync": [(0, policy(grace=1)), *UNKNOWN],
    "held by mass_silence": [*BEATS, *RUNNING],
    "held by not_fenced": [*BEATS, *OTHER_NODE, (0, job("j", policy={"at_most_one": True})), *RUNNING],
    "until it has lasted lost_after (1m)": [BEATS[0], *OTHER_NODE, *RUNNING],
    "waits for a sync from 2026-01-01 00:00:31Z on; there has been none yet": UNKNOWN,
    "the last came at 2026-01-01 00:00:10Z": [*UNKNOWN, *SYNCS[:3]],
    "waits until 2026-01-01 00:10:01Z (patience)": [(0, policy(patience="10m")), *STOPPING],
    "until 2026-01-01 00:05:01Z (exit_grace": [
        (0, policy(exit_grace=300)),
        (1, intent("j", "x", "finished")),
        *UNKNOWN,
    ],
    "`unknown` is report": [(0, policy(unknown="report")), *UNKNOWN, *SYNCS],
    "to be adopted": [(0, job("j", count=1)), *UNKNOWN, *SYNCS],
    "left alone until a good one comes": [(1, intent("j", "x", "hibernating")), *UNKNOWN, *SYNCS],
    "used again": [(0, intent("j", "x", "finished")), *RUNNING],
    "the scheduler wants it": RUNNING,
    "last sent at 2026-01-01 00:00:31Z, as try 2": STOPPING,
    "epochs 1 and 9 both send syncs": [
        *UNKNOWN,
        (2, {"type": "sync", "epoch": 9}),
        *every(5, 5, 70, type="sync", epoch=1),
        (70, {"type": "tick"}),
    ],
    "held by disruption_budget": [(0, policy(max_disruptions_per_minute=0)), *STOPPING],
    "ran out of tries": [(0, policy(max_tries=1)), *STOPPING],
}


@pytest.mark.parametrize("answer", WHY_NOT)
def test_why_it_has_not_been_killed(story_of, answer):
    assert answer in " ".join(story_of([*WHY_NOT[answer], *TICKS], "x").outlook)


def test_a_live_task_that_awaits_its_release_is_not_said_to_await_a_kill(story_of):
    script = [(1, intent("j", "x", "assigned", after="never-ran")), (1, status("j", "x", "pending")), *TICKS]
    outlook = story_of(script, "x").outlook
    assert "x is not being killed: the scheduler wants it." in outlook
    assert any("the task that it waits for seems never to have run" in line for line in outlook)


def test_a_slot_that_backs_off_says_until_when(story_of):
    script = [
        (0, job("j", count=1, policy={"backoff": 100})),
        *RUNNING,
        (3, status("j", "x", "failed")),
        *SYNCS,
    ]
    assert "waits for a sync from 2026-01-01 00:01:43Z on" in " ".join(story_of(script, "j").outlook)


def test_names(story_of):
    script = [(0, status("a", "x")), (0, status("b/c", "x")), (0, status("a", "y")), (0, status("y", "z"))]
    assert story_of(script, "b/c/x").target[:2] == ("b/c", "x")
    assert story_of(script, "x", job="a").target[:2] == ("a", "x")
    assert story_of(script, "y").target[:2] == ("y", None)
    with pytest.raises(TrueupError, match="several jobs have a task x"):
        story_of(script, "x")
    with pytest.raises(TrueupError, match="no job or task 0123456789abcdef"):
        story_of(script, "0123456789abcdef")


def test_a_long_story_keeps_its_end_and_says_so(story_of):
    story = story_of(incident(), "stray", most=3)
    assert (len(story.steps), story.steps[-1].kind) == (3, "command")
    assert "Earlier steps left out" in story.notes[0]


def test_every_id_that_replay_prints_for_a_file_is_explained(cli, tmp_path):
    group = {"type": "group", "group": "g", "job": "agent", "selector": ["a=b"]}
    more = [(1, policy()), (1, job("agent")), (1, group), (1, job("new", count=1))]
    write_events(
        tmp_path / "log", [*incident(), *more, (1, {"type": "heartbeat", "node": "n1", "labels": {"a": "b"}})]
    )
    commands = [
        each for each in map(orjson.loads, cli("replay", "log", "--json")[1].splitlines()) if each["try"] == 1
    ]
    assert {each["reason"] for each in commands} == {"inventory", "group", "missing", "unknown_task", "lost"}

    for command in commands:
        story = orjson.loads(cli("explain", command["id"], "log", "--json")[1])
        assert [each["command"] for each in story["commands"]] == [command]


def test_a_forged_command_is_called_one_and_a_missing_one_is_still_explained(logs):
    log = logs[home("web")]
    kill = next(raw for raw in log if b'"kill"' in raw.value)
    log[:] = [raw for raw in log if b'"kill"' not in raw.value]
    append(log, changed(kill, id="f" * 16, task="w0"))
    evidence = Recorded(PARTITIONS, logs)

    assert "nothing in this part of the log calls for it" in explain(evidence, "f" * 16).notes[0]
    assert len(explain(evidence, orjson.loads(kill.value)["id"]).commands[0].tries) == 2


def test_it_says_when_no_worker_has_got_that_far(logs):
    story = explain(Recorded(PARTITIONS, logs, {home("web", "events"): 60}), "stray")
    assert story.commands == []
    assert "no worker had processed" in story.notes[0]


def test_it_says_when_a_new_epoch_dropped_the_record(story_of):
    texts = [step.text for step in story_of([*RUNNING, (5, {"type": "sync", "epoch": 1})], "x").steps]
    assert "as epoch 1, so what it left out is dropped" in texts[-3]
