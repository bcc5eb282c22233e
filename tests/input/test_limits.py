"""Each limit lets the largest allowed record through, and refuses a larger one under a cap on memory and time."""

import gzip

import orjson
import pytest

from trueup.core import Pipeline
from trueup.kafka.connection import MAX_MESSAGE_BYTES
from trueup.messages import Job, Pause, encode, limits
from trueup.messages.codec import Unreadable, decode

NOW = 1_767_225_600_000
# The kernel enforces these on the process. CPU seconds do not depend on what else the machine does.
CAPPED = (
    "-c",
    "import resource as r; r.setrlimit(r.RLIMIT_DATA, (400 << 20,) * 2); r.setrlimit(r.RLIMIT_CPU, (90, 90)); "
    "from trueup.cli.main import main; main()",
)


def job(**fields):
    return {"type": "job", "job": "j", **fields}


def heartbeat(labels):
    return {"type": "heartbeat", "node": "n", "labels": labels}


def inventory(tasks):
    return {"type": "inventory", "node": "n", "tasks": tasks}


def nested(depth):
    return orjson.Fragment(b"[" * depth + b"]" * depth)


SIZED = {
    limits.MAX_RECORD_BYTES: lambda n: {"type": "sync", "x": "x" * (n - len('{"type":"sync","x":""}'))},
    limits.MAX_SPEC_BYTES: lambda n: job(spec="x" * (n - 2)),
    limits.MAX_SPEC_DEPTH: lambda n: job(spec=nested(n)),
    limits.MAX_NAME_LENGTH: lambda n: job(job="é" * n),
    limits.MAX_COUNT: lambda n: job(count=n),
    limits.MAX_INVENTORY_ENTRIES: lambda n: inventory([{"job": "j", "task": "t"}] * n),
    limits.MAX_LABELS: lambda n: heartbeat({str(key): "" for key in range(n)}),
    limits.MAX_SELECTORS: lambda n: {"type": "group", "group": "g", "selector": ["a=b"] * n},
}


@pytest.mark.parametrize("limit", SIZED)
def test_a_limit_is_exact_and_its_refusal_states_it(limit):
    largest = SIZED[limit](limit)
    assert decode(orjson.dumps(largest)).type == largest["type"]
    with pytest.raises(Unreadable, match=str(limit)):
        decode(orjson.dumps(SIZED[limit](limit + 1)))


@pytest.mark.slow
async def test_records_far_past_the_limits_are_refused_under_the_caps(trueup, tmp_path):
    strangers = {f"not_a_known_name_{number}": 1 for number in range(100)}
    hostile = [
        ("depth", job(spec=nested(1_000_000))),
        ("1000000", job(count=2**62)),
        ("tasks", inventory([{}] * 1_000_000)),
        ("job is missing", inventory([{}] * limits.MAX_INVENTORY_ENTRIES)),
        ("300000 labels", heartbeat({str(key): [] for key in range(300_000)})),
        (f"limit of {limits.MAX_LABEL_BYTES}", heartbeat({str(key): "x" * 1000 for key in range(1000)})),
        ("300000 globs", {"type": "policy", "jobs": {str(key): 1 for key in range(300_000)}}),
        ("not settings", {"type": "policy", "jobs": {str(key): strangers for key in range(1000)}}),
        ("not a selector", {"type": "group", "group": "g", "selector": ["a" + " " * 1000 + "in"] * 100}),
        ("not a duration", {"type": "policy", "grace": "1" * 3_000_000}),
        ("neither", {"type": "tick", "at": "1" * 3_000_000}),
    ]
    with gzip.open(tmp_path / "f.gz", "wb", compresslevel=1) as file:
        file.writelines(orjson.dumps(fields) + b"\n" for _, fields in hostile)
        # One line that is larger than the cap on memory.
        file.writelines([b'{"type": "sync", "x": "', *[b"x" * (1 << 20)] * 410, b'"}\n'])
        file.write(b'{"type": "intent", "job": "j", "task": "t", "want": "stopping"}\n')
        file.write(b'{"type": "status", "job": "j", "task": "t", "state": "running"}\n')

    replay = await trueup.run("replay", "f.gz", program=CAPPED, timeout=200)

    assert replay.returncode == 1 and "kill j t" in replay.stdout
    causes = [cause for cause, _ in hostile] + [f"over the limit of {limits.MAX_RECORD_BYTES}"]
    for number, (complaint, cause) in enumerate(zip(replay.stderr.splitlines()[:-1], causes, strict=True), 1):
        assert complaint.startswith(f"f.gz:{number}: ") and cause in complaint and len(complaint) < 400


async def test_yaml_that_multiplies_itself_is_refused_under_the_caps(trueup, tmp_path):
    levels = [f"k{n}: &k{n} {{<<: [*k{n - 1}, *k{n - 1}]}}" for n in range(1, 40)]
    (tmp_path / "p.yaml").write_text("\n".join(["k0: &k0 {a: 1}", *levels]))
    replay = await trueup.run("replay", "--policy", "p.yaml", "-", program=CAPPED, timeout=200)
    assert replay.returncode == 2 and replay.stderr.startswith("trueup: p.yaml: ")


def largest_row(pipeline):
    return max(
        len(row or b"")
        for lane in (pipeline.cluster, *pipeline.journal)
        for row in lane.table.flush().rows.values()
    )


def test_pauses_cannot_pile_up_until_their_row_is_too_large_to_commit():
    pipeline = Pipeline()
    wide = "\U0001f600" * 1020
    for number in range(800):
        pipeline.feed(Pause(paused=True, jobs=f"{number}{wide}", by=wide * 2, why=wide * 2), NOW)
    assert largest_row(pipeline) < MAX_MESSAGE_BYTES // 2
    pipeline.feed(Job(job="j", count=1), NOW)
    [held] = pipeline.feed(decode(b'{"type": "sync"}'), NOW)
    assert (held.by, "too many pauses" in held.why) == ("pause", True)


def test_the_inventory_that_grows_most_still_fits_in_a_forward():
    # Each entry gains its attempt, and this capital is longer in lower case.
    entry = {"job": "j", "task": "t", "state": "İ" * 500}
    count = limits.MAX_RECORD_BYTES // (len(orjson.dumps(entry)) + 1) - 1
    forward = encode(decode(orjson.dumps(inventory([entry] * count))))
    assert limits.MAX_RECORD_BYTES < len(forward) < MAX_MESSAGE_BYTES - 2 * limits.MAX_LABEL_BYTES
    assert len(decode(forward, forwarded=True).tasks) == count
