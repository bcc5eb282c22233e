"""Each way in which what was published can differ from what the log calls for."""

import re
import tracemalloc

import orjson
import pytest

from tests.audit.runs import (
    PARTITIONS,
    append,
    at,
    audited,
    changed,
    counts,
    every,
    home,
    intent,
    record_run,
    status,
)
from trueup.audit.evidence import Raw, Recorded
from trueup.audit.export import write_export
from trueup.audit.scope import read_scope
from trueup.errors import TrueupError
from trueup.messages.internal import ORIGIN_HEADER, Origin

WEB = home("web")
JOURNAL = home("web", "events")


def first_kill(logs):
    return next(raw for raw in logs[WEB] if b'"kill"' in raw.value)


def test_an_honest_run_is_clean(logs):
    summary, differences = audited(logs)

    assert (summary["verdict"], counts(summary), differences) == ("clean", [3, 0, 0, 0], [])
    assert summary["findings"]["matched"] == 3
    assert summary["forwards"]["matched"] == sum(
        ORIGIN_HEADER in dict(raw.headers)
        for name, log in logs.items()
        if name.startswith(("events", "cluster"))
        for raw in log
    )
    assert (summary["from"], summary["to"]) == ("2026-01-01T00:00:00.000Z", "2026-01-01T00:03:20.000Z")


def test_a_removed_command_is_missing_at_the_record_that_calls_for_it(logs):
    logs[WEB].remove(kill := first_kill(logs))

    summary, [difference] = audited(logs)

    assert counts(summary) == [2, 1, 0, 0]
    assert difference["expected"] == orjson.loads(kill.value)
    assert b"settled_sync" in logs[f"events-{difference['partition']}"][difference["offset"]].value


@pytest.mark.parametrize("keep_original", [False, True])
def test_other_content_under_the_same_id_and_try_is_altered(logs, keep_original):
    kill = first_kill(logs)
    offset = append(logs[WEB], changed(kill, task="w0"))
    if not keep_original:
        logs[WEB].remove(kill)

    summary, [difference] = audited(logs)

    assert counts(summary) == [2 + keep_original, 0, 0, 1]
    assert (difference["offset"], difference["detail"]) == (offset, 'task is "w0", not "stray"')


def test_a_command_in_another_partition_is_altered(logs):
    logs[WEB].remove(kill := first_kill(logs))
    append(logs[next(f"actions-{n}" for n in range(PARTITIONS) if f"actions-{n}" != WEB)], kill)

    summary, [difference] = audited(logs)

    assert counts(summary) == [2, 0, 0, 1]
    assert difference["detail"].startswith("its partition is")


FORGERIES = {
    "a second copy": lambda kill: kill,
    "another id": lambda kill: changed(kill, id="f" * 16),
    "another try": lambda kill: changed(kill, **{"try": 7}),
    "no headers": lambda kill: changed(kill, id="f" * 16)._replace(headers=()),
    "the cluster stage's header": lambda kill: changed(kill, id="1")._replace(
        headers=[("trueup-stage", b"cluster-0")]
    ),
    "fields of the wrong types": lambda kill: changed(kill, id={"a": [1]}, job=7, time=[], action=None),
    "a time out of range": lambda kill: changed(kill, id="1", time=1e300)._replace(time=2**62),
    "a huge field": lambda kill: changed(kill, id="1", why="x" * 500_000),
    "not JSON": lambda kill: kill._replace(value=b"\xff\x00kill", key=b"\xff"),
    "not an object": lambda kill: kill._replace(value=b"[1]"),
    "an empty object": lambda kill: kill._replace(value=b"{}"),
    "deep nesting": lambda kill: kill._replace(value=b'{"a":' * 600 + b"1" + b"}" * 600),
    "no value": lambda kill: kill._replace(value=None, key=None, headers=[("trueup-stage", None)]),
}


@pytest.mark.parametrize("forge", FORGERIES.values(), ids=FORGERIES)
def test_a_forgery_is_found_in_any_partition_and_can_be_shown(logs, forge, cli, tmp_path):
    forged = forge(first_kill(logs))
    names = [WEB] if forged == first_kill(logs) else [f"actions-{number}" for number in range(PARTITIONS)]
    places = {(int(name[-1]), append(logs[name], forged)) for name in names}
    write_export(Recorded(PARTITIONS, logs), tmp_path / "run.jsonl")

    code, out, _ = cli("audit", "run.jsonl", "--json")
    *differences, summary = map(orjson.loads, out.splitlines())

    assert (code, counts(summary)) == (1, [3, 0, len(names), 0])
    assert {(each["partition"], each["offset"]) for each in differences} == places
    code, out, _ = cli("audit", "run.jsonl", "--html", "page.html")
    assert (code, out.count("unexpected command at actions partition")) == (1, len(names))


def test_findings_are_compared_too(logs):
    log = logs[home("web", "findings")]
    unknown = next(raw for raw in log if b"unknown_task" in raw.value)
    log[log.index(unknown)] = changed(unknown, why="all is well")
    append(log, changed(unknown, kind="stuck"))

    summary, _ = audited(logs)

    assert (summary["verdict"], counts(summary)) == ("differences", [3, 0, 0, 0])
    assert counts(summary["findings"]) == [2, 0, 1, 1]


def test_forwards_must_follow_from_the_cluster_topic(logs):
    log = logs[JOURNAL]
    report = next(raw for raw in log if b"node_report" in raw.value)
    tick = next(raw for raw in log if b"tick" in raw.value)
    log[log.index(report)] = changed(report, labels={"rack": "7"})
    log.remove(tick)
    origin = [(ORIGIN_HEADER, Origin("cluster", 0, 10**6, 0, at(200)).to_header()), report.headers[1]]
    forged = append(log, changed(report, node="n9")._replace(headers=origin, time=at(200)))
    append(log, log[-2])  # A repeat, as after a crash.

    summary, differences = audited(logs)

    assert (counts(summary), counts(summary["forwards"])[1:]) == ([3, 0, 0, 0], [1, 1, 1])
    assert {each["result"]: (each["topic"], each["offset"]) for each in differences} == {
        "altered": ("events", report.offset),
        "unexpected": ("events", forged),
        "missing": ("cluster", Origin.from_header(tick.headers[0][1]).offset),
    }


def test_what_no_worker_has_folded_is_not_missing_and_not_covered(logs):
    position = next(raw.offset for raw in logs[JOURNAL] if raw.time >= at(70))
    second_try = next(raw for raw in logs[WEB] if b'"try":2' in raw.value)
    early = Recorded(PARTITIONS, logs, {JOURNAL: position})
    assert audited(early)[0]["unexpected"] >= 1

    logs[WEB] = [raw for raw in logs[WEB] if raw.offset < second_try.offset]
    summary, _ = audited(early)

    assert (summary["verdict"], summary["to"]) == ("clean", "2026-01-01T00:01:10.000Z")
    assert "no worker had processed" in summary["notes"][0]
    assert audited(early, until=at(100))[0]["verdict"] == "incomplete"
    assert audited(early, until=at(60))[0]["verdict"] == "clean"


def test_a_span_with_no_records_is_not_clean(logs):
    assert audited(logs, since=at(1000))[0]["verdict"] == "incomplete"
    assert audited(logs, until=at(-1))[0]["verdict"] == "incomplete"


def test_a_forger_cannot_slip_out_of_a_scope(logs):
    backdated = changed(first_kill(logs), id="1", time="2020-01-01T00:00:00Z")._replace(time=0)
    append(logs[WEB], backdated)
    append(logs[WEB], Raw(0, at(80), None, b"rubbish"))

    assert audited(logs, since=at(60), job="web")[0]["unexpected"] == 2
    assert audited(logs, job="db")[0]["unexpected"] == 1


def test_times_and_durations():
    now = at(10_000)
    assert read_scope("2h", "90", None, now)[:2] == (at(2800), at(9910))
    assert read_scope("2026-01-01", "2026-01-01T02:00:00+01:00", None, now)[:2] == (at(0), at(3600))
    assert read_scope("1767225600", "1h 30m", None, now)[:2] == (at(0), at(4600))
    for wrong in ("soon", "", "2x", "0001-01-01", "1.2.3"):
        with pytest.raises(TrueupError, match="--since takes a time"):
            read_scope(wrong, None, None, now)
    with pytest.raises(TrueupError, match="is after --until"):
        read_scope("1h", "2h", None, now)


def test_progress_has_the_time_left(cli, export, monkeypatch):
    monkeypatch.setattr("trueup.cli.output.LOG_SECONDS", 0)

    code, out, err = cli("audit", export)

    assert code == 0
    assert re.fullmatch(r"(\d+% of [\d,]+ records, (\d\d:\d\d|\?) left\n){2,}", err)
    assert out.endswith("all that follows from it was published.\n")


@pytest.mark.slow
@pytest.mark.patches_core
def test_memory_does_not_grow_with_the_journal(monkeypatch):
    # Small buffers, so that a short journal already fills them.
    monkeypatch.setattr("trueup.audit.replay._STEPS_BETWEEN_FLUSHES", 50)
    monkeypatch.setattr("trueup.core.Table.__init__.__defaults__", (50,))

    def peak(tasks):
        script = [
            (n, event)
            for n in range(tasks)
            for event in (intent("j", f"t{n}", "stopping"), status("j", f"t{n}"))
        ]
        script += [(n, status("j", f"t{n}", "killed")) for n in range(tasks)]
        script += [(n, intent("j", f"t{n}", "finished")) for n in range(tasks)] + every(
            1, 0, tasks, type="tick"
        )
        evidence = Recorded(1, record_run(script, 1))
        tracemalloc.start()
        try:
            assert audited(evidence)[0]["matched"] == tasks
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) < 1.5 * peak(200)
