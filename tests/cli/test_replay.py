import json
import subprocess
import sys

STOP_A = [
    '{"type":"intent","job":"j","task":"a","want":"stopping","time":"2026-01-01T00:00:00Z"}',
    '{"type":"status","job":"j","task":"a","state":"running","node":"n1"}',
]
KILL_A = "2026-01-01 00:00:00Z  kill j a on n1 (not_wanted): running on n1 for 0s, but the scheduler has it stopping"


async def test_it_prints_commands_and_with_a_flag_findings(trueup):
    lines = "\n".join([*STOP_A, '{"type":"status","job":"j","task":"x","state":"running"}'])
    plain = await trueup.run("replay", "-", stdin=lines)
    assert (plain.returncode, plain.stderr) == (0, "Read 3 events.\n")
    assert [line.partition(" [")[0] for line in plain.stdout.splitlines()] == [KILL_A]
    both = await trueup.run("replay", "--json", "--findings", "-", stdin=lines)
    assert [json.loads(line)["type"] for line in both.stdout.splitlines()] == ["command", "finding"]


async def test_files_follow_one_another_and_first_lines_take_the_first_time(trueup, tmp_path):
    (tmp_path / "1.jsonl").write_text(STOP_A[1])
    (tmp_path / "2.jsonl").write_text(STOP_A[0])
    assert (await trueup.run("replay", "1.jsonl", "2.jsonl")).stdout.startswith(KILL_A)


async def test_a_bad_line_is_named_and_skipped(trueup, tmp_path):
    (tmp_path / "log.jsonl").write_text("\n".join([STOP_A[0], '{"type":"status"}', STOP_A[1]]))
    replay = await trueup.run("replay", "log.jsonl")
    assert replay.returncode == 1
    assert replay.stderr.startswith("log.jsonl:2: status: task is missing")
    assert replay.stdout.startswith(KILL_A)


async def test_a_missing_file_is_one_line(trueup):
    replay = await trueup.run("replay", "nowhere.jsonl")
    assert replay.returncode == 2
    assert len(replay.stderr.splitlines()) == 1
    assert "nowhere.jsonl" in replay.stderr


def test_it_answers_before_its_input_ends():
    command = [sys.executable, "-m", "trueup", "replay", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as replay:
        replay.stdin.write("\n".join(STOP_A) + "\n")
        replay.stdin.flush()
        assert replay.stdout.readline().startswith(KILL_A)
