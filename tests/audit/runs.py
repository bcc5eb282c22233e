"""Runs of the rules with no Kafka, recorded as the topics would have them."""

from collections import defaultdict
from types import SimpleNamespace

import orjson

from trueup.audit.check import audit
from trueup.audit.evidence import Raw, Recorded
from trueup.audit.report import difference_json, summary_json
from trueup.audit.scope import Scope
from trueup.audit.scratch import scratch_database
from trueup.core import Pipeline
from trueup.core.engine.pipeline import MemoryShard
from trueup.kafka.partitioning import job_partitioner
from trueup.messages import encode
from trueup.messages.codec import read_fields
from trueup.messages.internal import ORIGIN_HEADER

START = 1_767_225_600_000  # 2026-01-01T00:00:00Z
PARTITIONS = 3


def at(seconds):
    return START + round(seconds * 1000)


def job(name, **fields):
    return {"type": "job", "job": name, **fields}


def intent(name, task, want="running", node="n1", **fields):
    return {"type": "intent", "job": name, "task": task, "want": want, "node": node, **fields}


def status(name, task, state="running", node="n1", **fields):
    return {"type": "status", "job": name, "task": task, "state": state, "node": node, **fields}


def policy(**settings):
    return {"type": "policy", **settings}


def every(step, first, last, **event):
    return [(second, event) for second in range(first, last + 1, step)]


def in_order(script):
    return sorted(script, key=lambda line: line[0])


def timeline(script):
    return [(read_fields(fields), at(second)) for second, fields in in_order(script)]


def write_events(path, script):
    lines = (
        orjson.dumps({"time": at(second) / 1000, **fields}) + b"\n" for second, fields in in_order(script)
    )
    path.write_bytes(b"".join(lines))
    return path


def incident(web="web"):
    """A stray is killed at 50 s, and again at 80 s. A node dies, and its task is requeued at 115 s."""
    return [
        (0, policy(inventory_every=0)),
        (0, job(web, count=2)),
        (0, job("db", count=1)),
        *((0, event(web, f"w{n}", node="n1")) for n in range(2) for event in (intent, status)),
        *((0, event("db", "d0", node="n2")) for event in (intent, status)),
        (18, status(web, "stray")),
        (85, status(web, "stray", "killed")),
        (120, intent("db", "d0", attempt=1, slot=0)),
        (120, status("db", "d0", attempt=1)),
        *every(10, 0, 200, type="heartbeat", node="n1"),
        *every(10, 2, 22, type="heartbeat", node="n2"),
        *every(5, 0, 200, type="sync"),
        *every(1, 0, 200, type="tick"),
    ]


def record_run(script, partitions=PARTITIONS):
    """Every topic's records, under names such as `events-0`."""
    logs, partition_of = defaultdict(list), job_partitioner(partitions)

    def append(name, time, message, headers):
        logs[name].append(Raw(len(logs[name]), time, message.key.encode(), encode(message), headers))

    class RecordingLane(MemoryShard):
        def __init__(self, build):
            super().__init__(build)
            # As on Kafka, a timer fires only when a record comes.
            stage = self.stage
            self.stage = SimpleNamespace(
                state=stage.state,
                use_rules=stage.use_rules,
                step=stage.step,
                take_effects=stage.take_effects,
                advance=lambda *_: True,
            )

        def process(self, record):
            state = self.stage.state
            name = f"{state.topic}-{state.partition}"
            origin = [(ORIGIN_HEADER, record.origin.to_header())] if record.origin else []
            append(name, record.time, record.event, origin)
            self.stage.step(record)
            for topic, outputs in (("actions", state.effects.commands), ("findings", state.effects.findings)):
                for output in outputs:
                    number = state.partition if state.topic == "events" else partition_of(output.key)
                    append(f"{topic}-{number}", record.time, output, [("trueup-stage", name.encode())])

    pipeline = Pipeline(partitions, partition_of, RecordingLane, rules=1)
    for event, time in timeline(script):
        pipeline.feed(event, time)
    return logs


def home(name, topic="actions"):
    return f"{topic}-{job_partitioner(PARTITIONS)(name)}"


def commands_in(logs):
    found = [
        orjson.loads(raw.value) for name, log in logs.items() if name.startswith("actions") for raw in log
    ]
    return sorted(found, key=lambda command: command["time"])


def changed(raw, **fields):
    return raw._replace(value=orjson.dumps(orjson.loads(raw.value) | fields))


def append(log, raw):
    log.append(raw._replace(offset=log[-1].offset + 1 if log else 0))
    return log[-1].offset


def audited(evidence, **scope):
    """The summary and the differences, as `--json` has them."""
    if isinstance(evidence, dict):
        evidence = Recorded(PARTITIONS, evidence)
    with scratch_database() as database:
        result = audit(evidence, Scope(**scope), database)
        return summary_json(result), [difference_json(each) for each in result.ledger.differences()]


def counts(summary):
    return [summary[name] for name in ("matched", "missing", "unexpected", "altered")]
