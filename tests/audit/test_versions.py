"""Audits, explanations and what-ifs of logs that hold an upgrade, and gates."""

from random import Random

import orjson
import pytest

from tests.audit.runs import (
    PARTITIONS,
    at,
    audited,
    changed,
    commands_in,
    every,
    home,
    incident,
    intent,
    policy,
    record_run,
    status,
    write_events,
)
from trueup.audit.evidence import Recorded
from trueup.audit.explain import explain
from trueup.audit.export import write_export
from trueup.messages import Pause, Policy

CONTROLS = Pause(paused=True), Policy(shadow=True)


def stops():
    """A kill falls due every two seconds."""
    tasks = [(2 * n, f"t{n}") for n in range(1, 30)]
    return [
        (second, each)
        for second, task in tasks
        for each in (intent("j", task, "stopping"), status("j", task))
    ]


def gated_run(seed, controls=CONTROLS):
    script = [*stops(), *every(1, 0, 70, type="tick")]
    return record_run(script, upgrade_at=30, gates=Random(seed), controls=controls)


def gates_in(log):
    return [gate for gate in (orjson.loads(raw.value) for raw in log) if gate["type"] == "gate"]


@pytest.mark.parametrize("seed", range(3))
def test_one_audit_covers_an_upgrade_and_every_gate(seed):
    logs = gated_run(seed)
    journal = logs[home("j", "events")]
    assert any(gate["work"] for gate in gates_in(journal))

    summary, differences = audited(logs)
    assert (summary["verdict"], summary["matched"], differences) == ("clean", len(commands_in(logs)), [])

    journal[:] = [raw._replace(headers=[]) if b'"gate"' in raw.value else raw for raw in journal]
    assert audited(logs)[0]["verdict"] == "differences"


def test_a_what_if_of_an_export_keeps_its_gates(cli, tmp_path):
    logs = gated_run(0, controls=[Pause(paused=True)])
    write_export(Recorded(PARTITIONS, logs), "log")
    (tmp_path / "same.json").write_text("{}")

    code, out, _ = cli("audit", "log", "--policy", "same.json", "--json")

    what_if, _ = map(orjson.loads, out.splitlines())
    assert (code, what_if["unchanged"]) == (0, len({each["id"] for each in commands_in(logs)}))


def test_a_story_tells_of_the_gates_and_the_switch():
    runs = gated_run(0), gated_run(0, controls=())
    told = " ".join(
        step.text for run in runs for step in explain(Recorded(PARTITIONS, run), "j", most=9999).steps
    )
    for words in (
        "finds that the shard is behind",
        "is held by catching_up",
        "has read all that the log held",
        "finds a pause that is still on its way",
        "switches to version 2 of the rules",
    ):
        assert words in told


def test_a_start_from_a_user_decides_nothing():
    logs = record_run([*incident(), (30, {"type": "start", "rules": 999})])
    assert audited(logs)[0]["verdict"] == "clean"


def test_an_upgrade_that_this_release_cannot_follow_is_never_called_clean():
    logs = record_run(incident(), upgrade_at=30)
    for log in logs.values():
        log[:] = [changed(raw, rules=999) if b'"upgrade"' in raw.value else raw for raw in log]

    summary, differences = audited(logs)

    assert (summary["verdict"], differences, len(summary["gaps"])) == ("incomplete", [], 1 + PARTITIONS)
    assert all("rules version 999" in gap for gap in summary["gaps"])


# The first version takes the later record for stale, and kills a wanted task.
STEP_BACK = [
    (10, intent("j", "a", "queued", None)),
    (9.95, intent("j", "a")),
    (20, status("j", "a")),
    *((second, {"type": "sync"}) for second in range(25, 70, 5)),
]


def test_files_get_the_newest_rules_and_their_order_decides(cli, tmp_path):
    lines = (orjson.dumps({"time": at(second) / 1000, **fields}) + b"\n" for second, fields in STEP_BACK)
    (tmp_path / "log").write_bytes(b"".join(lines))

    assert cli("replay", "log", "--findings")[:2] == (0, "")
    assert "kill j a on n1 (not_assigned)" in cli("replay", "log", "--rules", 1)[1]
    assert "trueup sends kill" in cli("explain", "a", "log", "--rules", 1)[1]


def test_files_are_read_under_the_chosen_version(cli, tmp_path):
    write_events(tmp_path / "log", [(0, {"type": "policy", "settings": {"shadow": True}})])
    assert (cli("replay", "log", "--rules", 1)[0], cli("replay", "log")[0]) == (0, 1)


def test_an_export_under_the_newest_rules_shows_what_an_upgrade_would_change(cli):
    logs = record_run([*incident(), (1, policy(shadow=True)), (2, policy())], upgrade_at=None)
    # The first version takes a policy with no known name for an empty one, which lifts shadow.
    empty = next(raw for raw in logs["cluster-0"] if raw.value == b'{"type":"policy"}')
    logs["cluster-0"][empty.offset] = changed(empty, settings={"shadow": True})
    write_export(Recorded(PARTITIONS, logs), "misshapen")
    write_export(Recorded(PARTITIONS, record_run(incident(), upgrade_at=None)), "plain")

    def changes(export):
        *_, sums = map(orjson.loads, cli("replay", export, "--rules", 2, "--json")[1].splitlines())
        return [sums[name] for name in ("unchanged", "added", "dropped", "moved")]

    assert changes("plain") == [2, 0, 0, 0]
    assert changes("misshapen") == [0, 0, 4, 0]
    assert cli("replay", "misshapen", "--rules", 1) == cli("replay", "misshapen")
    assert "Under version 2 of the rules:" in cli("replay", "plain", "--rules", 2)[1]
