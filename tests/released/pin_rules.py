"""Writes a release's event files and exports, and what its rules make of them. `pin.py` runs this."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import orjson

from tests.audit.runs import PARTITIONS, record_run
from tests.core import transcript
from tests.released import internals
from tests.released.fixtures import run_here
from trueup.audit.evidence import Recorded
from trueup.audit.export import write_export
from trueup.core import Pipeline

try:
    from trueup.messages.versions import NEWEST_RULES
except ImportError:
    # The first release has no table of versions.
    NEWEST_RULES = 1

SEEDS = (1, 2)


def write(events: Path, exports: Path, transcripts: Path):
    for path in sorted(transcripts.glob("*.txt")):
        for number, case in enumerate(transcript.parse(path.read_text())):
            name = f"{path.stem}-{number:02}"
            _write_events(case, events / f"{name}.jsonl")
            _write_export(case, exports / f"{name}.jsonl")
    for seed in SEEDS:
        log = exports / f"simulated-{seed}.jsonl"
        subprocess.run(
            [sys.executable, "-m", "trueup", "simulate", "--seed", str(seed), "--log", log], check=True
        )
    for path in [*events.glob("*.jsonl"), *exports.glob("*.jsonl")]:
        path.with_suffix(".printed").write_text(run_here("replay", "--json", "--findings", path).stdout)
    for path in exports.glob("*.jsonl"):
        path.with_suffix(".folded").write_bytes(b"\n".join(internals.fold(path)))


def _write_events(case, path):
    pipeline, lines = Pipeline(), []

    def feed(fields, time):
        lines.append(orjson.dumps({"time": time / 1000} | fields) + b"\n")
        return pipeline.feed(read(fields), time)

    read = transcript.event_from
    with patch.object(transcript, "event_from", dict):
        case.play(SimpleNamespace(feed=feed))
    path.write_bytes(b"".join(lines))


def _write_export(case, path):
    """A command's id depends on its place in the log, so each `ack` is made from the run up to it."""
    start = {"type": "start", "rules": NEWEST_RULES, "partitions": PARTITIONS}
    script, epoch = [(0, start)], 0
    with patch("tests.audit.runs.read_fields", transcript.event_from):
        for second, words in case.timeline():
            sent = _commands(record_run(script)) if words[0] == "ack" else []
            for fields in transcript.events(words, sent):
                if fields["type"] == "sync":
                    epoch = fields.setdefault("epoch", epoch)
                script.append((second, fields))
            # On Kafka a timer fires only when a record comes.
            if words[0] == "sync":
                script.append((second, {"type": "tick"}))
        write_export(Recorded(PARTITIONS, record_run(script)), path)


def _commands(logs):
    records = [raw for name, log in logs.items() if name.startswith("actions") for raw in log]
    return [
        transcript.Command.model_validate_json(raw.value) for raw in sorted(records, key=lambda raw: raw.time)
    ]
