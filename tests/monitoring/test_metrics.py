import json
import math
import re
import subprocess
import sys
from pathlib import Path

from tests.monitoring.watched import Watched
from tests.support.records import read_json
from tests.support.rig import PARTITIONS, intent, job_of, names, status
from tests.support.waiting import eventually

DOCS = Path(__file__).parents[2] / "docs" / "guides" / "monitoring.md"


async def test_metrics_and_json_logs_tell_what_the_worker_did(rig):
    process = rig.launch("a", "--log-format", "json")
    worker = await Watched.at(process)
    await worker.becomes("ready", 200, 200)
    await worker.reaches("takeover_seconds_count", PARTITIONS + 1)
    assert worker.values("sync_age_seconds") == [math.inf] * PARTITIONS
    assert worker.values("commands_total", action="kill", reason="zombie") == [0]

    events = worker.total("events_total")
    await rig.send([{"type": "policy", "retry": 0.5, "max_tries": 2}, {"type": "heartbeat", "node": "n1"}])
    await rig.settle()
    await rig.start_tasks(names(50))
    await rig.stop_tasks(names(5))
    await rig.send([status("stray"), {"type": "nonsense"}, {"type": "sync"}])
    await worker.reaches("command_retries_total", 5, action="kill")
    await rig.send([{"type": "pause", "paused": True, "jobs": job_of("t9")}])
    await rig.settle()
    await rig.send([intent("t9", "stopping")])
    await worker.reaches("holds_total", 1, hold="pause", prefix=rig.connection.prefix)

    assert worker.values("commands_total", action="kill", reason="not_wanted") == [5]
    assert worker.total("events_total") >= events + 112
    assert worker.total("dead_letters_total") == worker.total("findings_total", kind="unknown_task") == 1
    assert [worker.total(name) for name in ("live_tasks", "unknown_tasks", "nodes")] == [51, 1, 1]
    assert (worker.total("hold_in_force", hold="pause"), worker.total("hold_in_force")) == (1, 1)
    assert 0 < max(worker.values("sync_age_seconds")) < 300
    assert 0 < max(worker.values("lag_seconds")) < 300
    assert 0 < worker.total("commit_seconds_count") < worker.total("events_total")
    await eventually(lambda: worker.values("lag_records") == [0] * (PARTITIONS + 1), "no lag")
    published = await read_json(rig.connection, rig.topics.actions)
    assert worker.total("commands_total") + worker.total("command_retries_total") == len(published)

    families = [family for family in worker.families() if family.name.startswith("trueup_")]
    labels = {value for family in families for sample in family.samples for value in sample.labels.values()}
    assert not labels & {"n1", "stray", *names(50), *names(12, "job-")}
    table = DOCS.read_text().partition("| Metric |")[2].partition("\n\n")[0]
    documented = {name for row in table.splitlines()[2:] for name in re.findall(r"\w+", row.split("|")[1])}
    assert {f"trueup_{name}".removesuffix("_total") for name in documented} == {f.name for f in families}

    assert worker.values("rules_version") == [2] * (PARTITIONS + 1)
    async with rig.connection.producer(transactional_id=f"{rig.connection.prefix}-hung") as hung:
        assert worker.total("hidden_records") == 0
        await hung.begin_transaction()
        await hung.send_and_wait(rig.topics.events, b"{}", partition=1)
        await eventually(lambda: worker.total("hidden_records", shard="events-1"), "hidden records")
        await hung.abort_transaction()

    assert await process.stop() == 0
    entries = [json.loads(line) for line in process.stderr.splitlines()]
    assert entries[-1] | {"time": ""} == {
        "time": "", "level": "info", "logger": "trueup.worker.process", "message": "Stopped",
    }  # fmt: skip


async def test_a_fatal_error_is_json_too(trueup):
    failed = await trueup.run("tail", "-b", "not an address\x1b", env={"TRUEUP_LOG_FORMAT": "json"})
    entry = json.loads(failed.stderr)
    assert (failed.returncode, entry["level"]) == (2, "error")
    assert "must be just HOST" in entry["message"]


def test_a_crash_is_one_line_of_json():
    script = "import logging, trueup.cli.json_logs as j; logging.basicConfig(); j.log_as_json(); 1 / 0"
    crashed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert json.loads(crashed.stderr)["exception"].endswith("ZeroDivisionError: division by zero")
