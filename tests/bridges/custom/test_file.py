"""The file's mistakes, and `replay` and `check` with samples."""

import json
import re

import pytest

from tests.bridges.custom.site import BIG, EXAMPLES, assignment, program, status
from tests.bridges.live.scene import DOCS
from tests.bridges.replays import write
from trueup.bridges.custom.events import Record, make_events
from trueup.bridges.custom.loading import Loaded
from trueup.bridges.custom.model import BridgeFile, Response, Source
from trueup.errors import TrueupError

RECIPE = EXAMPLES / "topics.toml"
SAMPLES = [EXAMPLES / "task-assignments.jsonl", EXAMPLES / "task-status.jsonl"]
FILE = """\
[[source]]
topic = "a"
speaks_for = "executors"
events = '''
{type: "status",
 task: .id}
'''

[[source]]
command = ["list"]
speaks_for = "scheduler"
events = '.'

[[action]]
on = ["kill"]
topic = "b"
record = '.'
"""


@pytest.mark.parametrize(
    ("right", "wrong", "line", "cause"),
    [
        ('topic = "a"', "topic = a", 2, "not TOML"),
        ('speaks_for = "scheduler"', 'speak_for = "scheduler"', 11, "the nearest is speaks_for"),
        ('"scheduler"', '"workers"', 11, "'scheduler' or 'executors'"),
        ('speaks_for = "scheduler"\n', "", 9, "speaks_for is missing"),
        ("task: .id}", "task: .id .}}", 6, "events is not jq: syntax error"),
        ("task: .id}", "task: $keys}", 6, "$keys is not defined"),
        ("events = '.'", "events = '1] | [2'", 12, "not jq"),
        ("events = '.'", """events = 'include "x"; .'""", 12, "not jq"),
        ('["list"]', '"list | grep x"', 10, "there is no shell"),
        ('["list"]', '["list"]\nevery = "soon"', 11, "not a duration"),
        ('["list"]', '["list"]\ntopic = "c"', 9, "either topic or command"),
        ('topic = "a"', 'topic = "a"\nevery = "1s"', 3, "every is only for a command"),
        ('topic = "a"', 'topic = "a"\nformat = "avro"', 3, "either registry or schema_file"),
        ('topic = "a"', 'topic = "a"\nformat = "avro"\nschema_file = "no.avsc"', 4, "no.avsc"),
        ('["kill"]', '["kill", "stop"]', 15, "'requeue'"),
        ("record = '.'\n", "", 14, "record is missing"),
        ("record = '.'\n", "record = '.'\nmax_age = 5\n", 18, "above the first table"),
        ("record = '.'\n", "record = '''.\n", 17, "not TOML"),
        ("[[action]]", "[action]", 14, "two brackets"),
        (FILE, "", 1, "no [[source]]"),
    ],
)
@pytest.mark.parametrize("saved", [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_mistake_is_named_with_its_line(tmp_path, right, wrong, line, cause, saved):
    (path := tmp_path / "f.toml").write_text(FILE.replace(right, wrong), saved[0], newline=saved[1])
    with pytest.raises(TrueupError) as error:
        Loaded(path)
    assert str(error.value).startswith(f"{path}:{line}: ") and cause in str(error.value)


def test_the_reference_has_every_key_and_the_pages_show_the_files_as_they_are():
    reference = (DOCS.parent / "reference" / "custom-bridge.md").read_text()
    keys = {*Source.model_fields, *Response.model_fields, *BridgeFile.model_fields} - {"source", "action"}
    assert keys <= set(re.findall(r"^\| `(\w+)`", reference, re.MULTILINE))
    [shown] = re.findall(r"```toml\n(\[\[source.*?)```", (DOCS / "recipe-topics.md").read_text(), re.DOTALL)
    assert shown in RECIPE.read_text()


def made(events, side="executors", value=b"{}", **record):
    return make_events(Source(topic="t", speaks_for=side, events=events), Record(value, **record))


def test_an_expression_sees_the_key_the_headers_and_whole_ids_but_no_environment(monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    events = """{type: "status", job: $headers.app, node: $key, task: .id, seq: .seq, state: "running",
                 message: "\\($timestamp) \\(.id) \\(env.PASSWORD) \\($ENV.PASSWORD)"}  # a comment"""
    value = b'{"id": 18446744073709551615, "seq": %d}' % BIG
    [event] = made(events, value=value, key=b'"n1"', headers=b'{"app": "web"}', time=5).events
    assert (event.job, event.node, event.task, event.seq) == ("web", "n1", "18446744073709551615", BIG)
    assert event.message == "5 18446744073709551615 null null"


@pytest.mark.parametrize(
    ("side", "event"),
    [
        ("executors", {"type": "intent", "job": "j", "task": "t", "want": "stopping"}),
        ("executors", {"type": "job", "job": "j", "stopped": True}),
        ("executors", {"type": "node", "node": "n", "state": "gone"}),
        ("scheduler", {"type": "status", "job": "j", "task": "t", "state": "lost"}),
        ("scheduler", {"type": "heartbeat", "node": "n"}),
        *(
            (side, {"type": kind})
            for side in ("scheduler", "executors")
            for kind in ("sync", "policy", "SYNC", None)
        ),
    ],
)
def test_a_source_speaks_only_for_its_side(side, event):
    result = made(".", side, json.dumps(event).encode())
    assert result.events == [] and f"a source for the {side}" in result.cause


def test_a_report_with_its_own_time_is_ordered_by_it_and_is_stale_when_repeated():
    def seq(state, at):
        return made(f'{{type: "status", task: "t", state: "{state}", at: {at}}}', seq=1).events[0].seq

    assert seq("pending", 1800000000) == seq("pending", 1800000000)
    assert (
        seq("pending", 1800000000)
        < seq("running", 1800000000)
        < seq("failed", 1800000000)
        < seq("pending", 1800000001)
    )


def test_replay_shows_each_record_beside_its_events_and_then_the_commands(run):
    result = run("replay", "--from", "custom", RECIPE, *SAMPLES)
    lines = result.stdout.splitlines()
    assert lines[0] == f'task-assignments: {{"appId":"web","taskId":{BIG},"host":"n1","goal":"RUN"}}'
    assert lines[1] == f'    -> {{"type":"intent","job":"web","task":"{BIG}","want":"running","node":"n1"}}'
    assert len(lines) == 11 and f"kill web {BIG} on n1 (not_wanted)" in lines[-1]
    [line] = run("replay", "--json", "--from", "custom", RECIPE, *SAMPLES).stdout.splitlines()
    assert json.loads(line)["task"] == str(BIG)


@pytest.mark.parametrize(
    ("complete", "more", "kills"),
    [("", [], 0), ("complete = true", [], 1), ("complete = true", [{"goal": None}], 0)],
)
def test_an_unknown_task_is_killed_only_if_the_topic_is_complete(run, tmp_path, complete, more, kills):
    (file := tmp_path / "f.toml").write_text(
        RECIPE.read_text().replace('"scheduler"', f'"scheduler"\n{complete}')
    )
    records = [{"source": "scheduler", "value": each} for each in (assignment(1, "RUN"), *more)]
    records.append({"topic": "task-status", "payload": json.dumps(status(2)), "ts": 1_800_000_000_000})
    result = run(
        "replay", "--from", "custom", "--findings", "--run-on", "50s", file, write(tmp_path / "s", records)
    )
    assert "! unknown_task web 2" in result.stdout
    assert result.stdout.count("  kill web 2") == kills
    assert result.return_value == len(more)


def test_samples_whose_source_cannot_be_told_are_refused(run, tmp_path):
    result = run("check", "custom", RECIPE, write(tmp_path / "s.jsonl", [status(1)]))
    assert (
        result.return_value == 2
        and "Name the file after one of task-assignments, task-status" in result.stderr
    )


async def test_the_ci_recipe_finds_a_pod_with_no_job(trueup, tmp_path):
    """The records are made after GitLab's and Kubernetes's documentation."""

    def pod(name, job, phase):
        notes = job and {"job.runner.gitlab.com/id": str(job), "project.runner.gitlab.com/id": "7"}
        return {"metadata": {"name": name, "annotations": notes}, "status": {"phase": phase}}

    def page(*ids):
        return json.dumps([{"id": each, "project": {"id": 7}} for each in ids])

    pods = [pod("a", 1, "Running"), pod("b", 2, "Failed"), pod("c", 3, "Running"), pod("d", 4, "Running")]
    program(tmp_path / "kubectl", f"echo '{json.dumps({'items': [*pods, pod('manager', None, 'Running')]})}'")
    program(
        tmp_path / "glab", f"case $3 in *running*) echo '{page(1)}{page(2)}';; *) echo '{page(3)}';; esac"
    )
    file, env = EXAMPLES / "gitlab.toml", {"PATH": f"{tmp_path}:/bin"}

    checked = await trueup.run("check", "custom", file, "--json", env=env)
    problems = [(each["kind"], each["task"], each["node"]) for each in json.loads(checked.stdout)["problems"]]
    assert problems == [("exited", "2", "b"), ("unknown_task", "4", "d")]
    replayed = await trueup.run("replay", "--from", "custom", file, "--json", "--run-on", "11m", env=env)
    commands = {(each["action"], each["task"]) for each in map(json.loads, replayed.stdout.splitlines())}
    assert commands == {("cancel", "2"), ("kill", "4")}

    program(tmp_path / "glab", "exit 0")
    checked = await trueup.run("check", "custom", file, env=env)
    assert checked.returncode == 2 and "running: it printed nothing" in checked.stderr


def test_check_says_which_side_it_has_not_heard(run):
    assert "could not check what runs" in run("check", "custom", RECIPE, SAMPLES[0]).stdout
    assert "could not check what needs a sync" in run("check", "custom", RECIPE, SAMPLES[1]).stdout
