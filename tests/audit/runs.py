"""Runs of the rules with no Kafka, recorded as the topics would have them."""

from collections import defaultdict

import orjson

from trueup.audit.check import audit
from trueup.audit.evidence import Raw, Recorded
from trueup.audit.report import difference_json, summary_json
from trueup.audit.scope import Scope
from trueup.audit.scratch import scratch_database
from trueup.core import MemoryShard, Pipeline
from trueup.kafka.partitioning import job_partitioner
from trueup.log.reading import signature_headers
from trueup.messages import encode
from trueup.messages.codec import read_fields
from trueup.messages.internal import ORIGIN_HEADER, Gate, Upgrade
from trueup.messages.versions import NEWEST_RULES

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


def record_run(script, partitions=PARTITIONS, upgrade_at=0, gates=None, controls=()):
    """Every topic's records, under names such as `events-0`.

    The rules switch to the newest at `upgrade_at` seconds, if that is not None. With a `Random` for `gates`, the
    owners close some, for being behind or for those `controls`, even in the middle of a record.
    Their records come a few events later.
    """
    logs, partition_of, unwritten = defaultdict(list), job_partitioner(partitions), []
    signed = signature_headers(None if upgrade_at is None else "test")

    def append(name, time, message, headers):
        logs[name].append(Raw(len(logs[name]), time, message.key.encode(), encode(message), headers))

    class RecordingShard(MemoryShard):
        def advance(self, time):
            """As on Kafka, a timer fires only when a record comes."""

        def process(self, record):
            context = self.stage.context
            name = f"{context.topic}-{context.partition}"
            origin = [(ORIGIN_HEADER, record.origin.to_header())] if record.origin else []
            is_own = record.origin or isinstance(record.event, Gate | Upgrade)
            append(name, record.time, record.event, origin + signed if is_own else [])
            self.maybe_gate(record.offset)
            while not self.stage.step(record, 1):
                self.maybe_gate(record.offset)
            for topic, outputs in (
                ("actions", context.effects.commands),
                ("findings", context.effects.findings),
            ):
                for output in outputs:
                    number = context.partition if context.topic == "events" else partition_of(output.key)
                    append(f"{topic}-{number}", record.time, output, [("trueup-stage", name.encode())])

        def maybe_gate(self, position):
            if gates and gates.random() < 0.05 and self.stage.can_gate(position):
                control = gates.choice([None, *controls])
                if gate := self.stage.close_gate(position, control, pipeline.cluster.offset + 2):
                    unwritten.append((self, gate))

    def write(shard, event, time):
        pipeline._append(shard, event, time, None)
        pipeline._deliver()

    pipeline = Pipeline(partitions, partition_of, RecordingShard, rules=1)
    for event, time in timeline(script):
        if upgrade_at is not None and time >= at(upgrade_at) and pipeline.cluster.stage.rules.version == 1:
            write(pipeline.cluster, Upgrade(rules=NEWEST_RULES), time)
        pipeline.feed(event, time)
        while unwritten and gates.random() < 0.3:
            write(*unwritten.pop(0), time)
    while unwritten:
        write(*unwritten.pop(0), time)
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
        return summary_json(result), [difference_json(each) for each in result.matcher.differences()]


def counts(summary):
    return [summary[name] for name in ("matched", "missing", "unexpected", "altered")]
