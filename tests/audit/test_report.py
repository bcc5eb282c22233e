"""`trueup report`, and the sums on the audit's page. Each expected figure follows from its script's times."""

import re

import orjson
import pytest

from tests.audit.runs import PARTITIONS, at, every, incident, intent, job, policy, record_run, status
from trueup.audit.evidence import Recorded
from trueup.audit.export import write_export

CLOCK = [*every(5, 0, 200, type="sync"), *every(1, 0, 200, type="tick")]


def shadow(**settings):
    return (0, policy(shadow=True, inventory_every=0, **settings))


@pytest.fixture
def report(cli):
    def run(script, *flags):
        write_export(Recorded(PARTITIONS, record_run(script)), "log.jsonl")
        code, out, err = cli("report", "log.jsonl", "--json", *flags)
        assert (code, err) == (0, "")
        return orjson.loads(out)

    return run


def fates(report):
    return [report["commands"][fate] for fate in ("sent", "would_send", "held")]


def test_what_drifted_where_and_for_how_long(report, cli):
    found = report(incident())
    # The stray runs from 18 s to 85 s. n2 is last heard at 22 s, and is down at 112 s; d0 is back at 120 s.
    assert [(each["job"], each["seconds"]) for each in found["drift"]["jobs"]["listed"]] == [
        ("web", 67),
        ("db", 8),
    ]
    assert [each["node"] for each in found["drift"]["nodes"]["listed"]] == ["n1", "n2"]
    assert found["outages"] == {"nodes": 1, "seconds": 148, "longest": 148, "ongoing": 1}
    assert found["orphans"]["task_hours"] == pytest.approx(67 / 3600)
    assert (found["complete"], found["caveats"]) == (True, [])
    assert found["headline"] == (
        "In the 3m20s from 2026-01-01 00:00:00Z to 2026-01-01 00:03:20Z, 2 tasks of 2 jobs drifted, for 1m15s in all. "
        "trueup sent 2 commands (1 kill and 1 requeue)."
    )
    assert cli("report", "log.jsonl")[1].startswith(found["headline"] + "\n")


def test_without_a_witness_it_claims_no_resources(report, cli):
    orphans = report(incident())["orphans"]
    assert [orphans[name] for name in ("cpu", "memory_gib", "gpu")] == [None] * 3
    assert "Nothing measured their CPUs, memory or GPUs" in cli("report", "log.jsonl")[1]


def test_only_the_part_within_the_span_and_the_jobs_counts(report):
    found = report(incident(), "--since", at(60) // 1000, "--until", at(70) // 1000)
    assert (found["seconds"], found["drift"]["seconds"], found["drift"]["ongoing"]) == (10, 10, 1)
    assert fates(found) == [0, 0, 0]
    found = report(incident(), "--job", "d*")
    assert (found["drift"]["seconds"], fates(found), found["orphans"]["tasks"]) == (8, [1, 0, 0], 0)


def test_a_log_that_is_shorter_than_asked_or_outside_the_span_says_so(report):
    found = report(incident(), "--since", at(-3600) // 1000)
    assert (found["complete"], found["seconds"]) == (False, 200)
    assert found["caveats"][0].startswith("The log begins at 2026-01-01 00:00:00Z")
    found = report(incident(), "--since", at(3600) // 1000)
    assert (found["complete"], found["from"], found["drift"]["tasks"]) == (False, None, 0)
    assert "holds nothing" in found["headline"]


def test_in_shadow_it_tells_what_would_have_been_sent_once_each(report):
    found = report([shadow(), (10, status("web", "stray")), *CLOCK], "--since", at(100) // 1000)
    assert (fates(found), found["commands"]["still_withheld"]) == ([0, 1, 0], 1)
    assert found["headline"].endswith("Had it been enforcing, it would have sent 1 kill.")


@pytest.mark.parametrize(
    ("settings", "strays", "extra"),
    [
        ({}, 3, []),
        ({"protect": True}, 3, []),
        ({}, 30, []),
        ({}, 3, [(1, {"type": "pause", "jobs": "web", "paused": True})]),
        ({"jobs": {"db": {"protect": True}}}, 4, []),
    ],
    ids=["nothing", "protect", "mass_unknown", "pause", "one job's protect"],
)
def test_what_it_would_have_sent_is_what_it_sends_when_enforcing(report, settings, strays, extra):
    script = [*extra, *((10, status(("web", "db")[n % 2], f"s{n}")) for n in range(strays)), *CLOCK]
    watching = report([shadow(**settings), *script])
    enforcing = report([(0, policy(inventory_every=0, **settings)), *script])
    sent, _, held = fates(enforcing)
    assert sent + held == strays
    assert fates(watching) == [0, sent, held]
    assert watching["commands"]["held_by"] == enforcing["commands"]["held_by"]


@pytest.mark.parametrize("level", ["shadow", "stop"])
@pytest.mark.parametrize(
    ("pause", "expected"),
    [
        ({"lasts": 100}, [0, 1, 0]),
        ({"lasts": 1000}, [0, 0, 1]),
        ({"begins": at(100) / 1000}, [0, 1, 0]),
        ({"begins": at(20) / 1000}, [0, 0, 1]),
    ],
    ids=["ends", "lasts", "begins after the kill", "begins before it"],
)
def test_a_level_hides_a_timed_pause_only_while_that_lasts(report, level, pause, expected):
    script = [(1, {"type": "pause", "paused": True, **pause}), (10, status("web", "stray")), *CLOCK]
    assert fates(report([(0, {"type": "enforce", "level": level}), *script])) == expected
    assert fates(report(script)) == [expected[1], 0, expected[2]]


@pytest.mark.parametrize(
    ("approved", "enforcing", "watching"),
    [(None, [0, 0, 1], [0, 1, 0]), (True, [1, 0, 0], [1, 0, 0]), (False, [0, 0, 1], [0, 0, 1])],
)
def test_a_command_that_needs_approval(report, approved, enforcing, watching):
    script = [(0, policy(approve_reasons=["unknown_task"])), (10, status("web", "stray")), *CLOCK]
    logged = (
        orjson.loads(raw.value)
        for log in record_run(script).values()
        for raw in log
        if b'"held"' in raw.value
    )
    word = {"type": "approval", "job": "web", "commands": [next(logged)["command"]], "approved": approved}
    script += [(60, word)] * (approved is not None)
    assert fates(report(script)) == enforcing
    assert fates(report([*script, (100, {"type": "enforce", "level": "shadow"})])) == watching


def test_a_withheld_command_that_is_sent_later_counts_as_sent(report):
    found = report([shadow(), (10, status("web", "stray")), (100, policy(inventory_every=0)), *CLOCK])
    assert fates(found) == [1, 0, 0]


def test_a_kill_that_would_have_been_wrong_is_named_and_is_no_orphan(report):
    found = report([shadow(), (10, status("web", "late")), (100, intent("web", "late")), *CLOCK])
    assert [each["task"] for each in found["wanted_after_all"]["listed"]] == ["late"]
    assert found["headline"].endswith("1 task was due to be killed, and later found running and wanted.")
    assert found["orphans"]["tasks"] == 0


def test_a_record_that_is_only_a_little_late_is_not_drift(report):
    found = report([shadow(), (10, status("web", "w")), (12, intent("web", "w")), *CLOCK])
    assert (found["drift"]["tasks"], found["drift"]["brief"], found["wanted_after_all"]["count"]) == (0, 1, 0)


def test_a_count_that_nobody_places_is_missing(report):
    found = report([shadow(), (0, job("web", count=3)), *CLOCK])
    assert (found["drift"]["kinds"]["missing"]["ongoing"], fates(found)) == (3, [0, 3, 0])


def test_what_was_refused_or_stuck(report):
    script = [(0, policy(max_tries=2)), (10, status("web", "a")), (10, status("web", "b")), *CLOCK]
    kills = [
        orjson.loads(raw.value) for log in record_run(script).values() for raw in log if b'"try"' in raw.value
    ]
    refusal = {
        "type": "ack",
        "job": "web",
        "command": kills[0]["id"],
        "result": "refused",
        "message": "not mine",
    }
    failures = report([*script, (45, refusal)])["failures"]
    assert [failures[name] for name in ("refused", "stuck", "still_stuck")] == [1, 1, 2]
    assert "not mine" in failures["listed"][1]["why"]


@pytest.mark.parametrize("flags", [[], ["--since", at(60) // 1000]])
def test_the_tables_of_an_audits_page_agree(cli, tmp_path, flags):
    """With retries, probes of nodes, commands for no node, and more jobs than are listed."""
    strays = [(10, status(f"job{n}", "stray", node=f"n{n}")) for n in range(12)]
    script = [(0, policy(mass_unknown=100)), (0, job("web", count=2)), *strays, *CLOCK]
    write_export(
        Recorded(PARTITIONS, record_run([*script, *every(10, 0, 200, type="heartbeat", node="n1")])), "log"
    )
    assert cli("audit", "log", "--html", "page.html", *flags)[0] == 0
    page = (tmp_path / "page.html").read_text()

    def figures(table):
        body = page.partition(f'id="{table}"')[2].partition("</tbody>")[0].partition("<tbody>")[2]
        return [[*map(int, re.findall(r'class="number[^>]*>(\d+)', row))] for row in body.split("</tr>")[:-1]]

    tries = figures("counts")[0][0]
    for table in ("reasons", "jobs", "nodes"):
        assert [sum(row[column] for row in figures(table)) for column in (-2, -1)] == [15, tries]
    assert tries > 15
    assert f"trueup sent 15 commands (12 kills, 2 places and 1 probe), in {tries} tries." in page


def test_what_orphans_held_is_what_a_witness_measured(report, cli):
    """Both are seen from 10 s, with no record. One ends at 130 s, and nothing says what the other holds."""
    witness = {"witness": True, "node": "n1"}
    copy = {"id": "a.1", "cpus": 3, "memory": 6 << 30, "gpus": ["nvidia0", "nvidia1"]}
    tasks = [
        {"job": "ml", "task": "a", "copies": [copy]},
        {"job": "ml", "task": "b", "copies": [{"id": "b.1"}]},
    ]
    script = [
        shadow(),
        (0, {"type": "node", "node": "n1", "state": "up"}),
        (10, witness | {"type": "inventory", "system": "any", "obeys": True, "tasks": tasks}),
        (130, witness | {"type": "status", "job": "ml", "task": "a", "state": "lost"}),
        *every(5, 0, 200, type="heartbeat", **witness),
        *every(5, 0, 200, type="sync", scope={"system": "any"}),
        *every(1, 0, 200, type="tick"),
    ]
    found = report(script)
    orphans, hours = found["orphans"], 120 / 3600
    assert (orphans["tasks"], orphans["task_hours"], fates(found)) == (
        2,
        pytest.approx(310 / 3600),
        [0, 2, 0],
    )
    for name, amount in (("cpu", 3), ("memory_gib", 6), ("gpu", 2)):
        assert orphans[name] == pytest.approx({"tasks": 1, "hours": amount * hours, "task_hours": hours})
    assert (
        "They held 0.1 CPU-hours, as far as witnesses measured it: for 1 of them"
        in cli("report", "log.jsonl")[1]
    )
    later = report(script, "--since", at(100) // 1000)["orphans"]
    assert later["gpu"]["hours"] == pytest.approx(2 * 30 / 3600)


@pytest.mark.parametrize(("left", "wanted"), [("another", 0), ("first", 1)])
def test_an_orphan_is_wanted_after_all_only_if_that_very_copy_is(report, left, wanted):
    witness = {"witness": True, "node": "n1"}

    def task(copy):
        return {"job": "ml", "task": "a", "copies": [{"id": copy, "cpus": 1}]}

    found = report(
        [
            shadow(),
            (0, {"type": "node", "node": "n1", "state": "up"}),
            (10, witness | {"type": "inventory", "system": "any", "obeys": True, "tasks": [task("first")]}),
            (130, witness | {"type": "status", "state": "running"} | task(left)),
            (130, intent("ml", "a", footprint={"seen_as": "a"})),
            (130, status("ml", "a")),
            *every(5, 0, 200, type="heartbeat", **witness),
            *every(5, 0, 200, type="sync", scope={"system": "any"}),
            *every(1, 0, 200, type="tick"),
        ]
    )
    assert (found["wanted_after_all"]["count"], found["orphans"]["tasks"]) == (wanted, 1 - wanted)
    assert (found["orphans"]["cpu"] is None) == bool(wanted)
