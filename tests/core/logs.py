"""Random logs over a cluster so small that every mix of wanted and found states soon comes up."""

import random

from hypothesis import strategies as st

from tests.core.transcript import START, event_from
from trueup.core import Pipeline
from trueup.core.engine.pipeline import MemoryShard
from trueup.core.state.codec import decode_row, is_row_key
from trueup.messages import Command
from trueup.messages.versions import NEWEST_RULES

JOBS = ["j", "j", "j", "k"]
TASKS = ["a", "b", "c", "d"]
NODES = ["n1", "n2", "n3"]
WANTS = ["queued", "assigned", "running", "running", "running", "stopping", "finished"]
STATES = ["pending", "running", "running", "running", "complete", "failed", "killed", "lost"]


def _maybe(dice, share, *values):
    return dice.choice(values) if dice.random() < share else None


def _attempt(dice):
    return {"job": dice.choice(JOBS), "task": dice.choice(TASKS), "attempt": _maybe(dice, 0.12, 1, 2) or 0}


def _job(dice, epoch):
    policy = {
        "at_most_one": _maybe(dice, 0.3, True),
        "unknown": _maybe(dice, 0.2, "kill", "report"),
        "max_attempts": _maybe(dice, 0.3, 1, 2),
        "rerun": _maybe(dice, 0.3, True),
    }
    return {
        "type": "job",
        "job": dice.choice(JOBS),
        "epoch": epoch,
        "kind": dice.choice(["batch", "service"]),
        "count": _maybe(dice, 0.75, 0, 1, 1, 2, 2, 3),
        "surge": _maybe(dice, 0.15, 1) or 0,
        "stopped": dice.random() < 0.08,
        "deleted": dice.random() < 0.05,
        "policy": policy,
    }


def _intent(dice, epoch):
    return _attempt(dice) | {
        "type": "intent",
        "epoch": epoch,
        "want": _maybe(dice, 0.03, "frozen") or dice.choice(WANTS),
        "hold": dice.random() < 0.08,
        "node": _maybe(dice, 0.7, *NODES),
        "slot": _maybe(dice, 0.02, -1) or _maybe(dice, 0.6, 0, 0, 1, 2, 7),
        "after": _maybe(dice, 0.15, *TASKS),
        "group": _maybe(dice, 0.15, "g"),
        "outcome": _maybe(dice, 0.04, "complete", "failed"),
    }


def _status(dice, _):
    return _attempt(dice) | {
        "type": "status",
        "state": dice.choice(STATES),
        "node": _maybe(dice, 0.9, *NODES),
    }


def _inventory(dice, _):
    tasks = {tuple(entry.values()): entry for entry in (_attempt(dice) for _ in range(dice.randrange(4)))}
    return {"type": "inventory", "node": dice.choice(NODES), "tasks": list(tasks.values())}


def _node(dice, _):
    state = dice.choice(["up", "up", "up", "draining", "unknown", "down", "gone"])
    labels = _maybe(dice, 0.5, {"site": "lon"}, {"site": "ash"})
    return {"type": "node", "node": dice.choice(NODES), "state": state, "labels": labels}


def _group(dice, epoch):
    fields = {"type": "group", "group": "g", "epoch": epoch, "job": dice.choice(JOBS)}
    return fields | {"selector": ["site=lon"], "deleted": dice.random() < 0.15}


def _policy(dice, _):
    return {
        "type": "policy",
        "grace": _maybe(dice, 0.4, 5, 10),
        "task_retention": _maybe(dice, 0.4, 60),
        "job_retention": _maybe(dice, 0.6, 20),
        "start_timeout": _maybe(dice, 0.5, 20),
        "max_kills_per_minute": _maybe(dice, 0.3, 1),
        "mass_unknown": _maybe(dice, 0.2, 1),
        "max_tries": _maybe(dice, 0.3, 1),
        "shadow": _maybe(dice, 0.05, True),
    }


_MAKERS = {
    _intent: 26,
    _status: 26,
    _job: 7,
    _inventory: 5,
    _node: 7,
    _group: 3,
    _policy: 2,
    lambda _, epoch: {"type": "sync", "epoch": epoch}: 22,
    lambda dice, _: {"type": "heartbeat", "node": dice.choice(NODES)}: 2,
    lambda dice, _: {"type": "pause", "paused": dice.random() < 0.3}: 1,
    lambda dice, _: {
        "type": "ack",
        "result": dice.choice(["refused", "failed"]),
        "back": dice.randrange(3),
    }: 3,
    lambda *_: {"type": "start"}: 1,
}


def random_log(seed, length):
    """Times and fields. A shorter log of the same seed is a prefix of a longer one, so failures shrink."""
    dice, time, epoch = random.Random(seed), START, 0
    log = [(time, _policy(dice, 0)), (time, _job(dice, 0))]
    for _ in range(length):
        time += dice.choice([0, 0, 1, 5, 10, 31]) * 1000
        epoch += dice.random() < 0.015
        (maker,) = dice.choices(list(_MAKERS), list(_MAKERS.values()))
        log.append((time, maker(dice, epoch - (epoch > 0 and dice.random() < 0.03))))
        intents = [fields for _, fields in log[-12:] if fields["type"] == "intent"]
        if intents and dice.random() < 0.25:
            # An executor that does as it was told; by chance alone, few attempts would ever be healthy.
            told = {name: intents[0][name] for name in ("job", "task", "attempt", "node")}
            log.append((time, told | {"type": "status", "state": dice.choice(["pending", "running"])}))
    return log


def with_mishaps(log, seed):
    """The same log, with stepped clocks, wild epochs, unreadable definitions, resets and the newer settings."""
    dice, error, spoilt = random.Random(seed), 0, []
    for time, fields in log:
        if dice.random() < 0.02:
            error = dice.choice([0, 0, -50, -60_000, 3_600_000])
        settings = {
            "superseded": _maybe(dice, 0.3, "report"),
            "max_disruptions_per_minute": _maybe(dice, 0.4, 0, 1, 2),
            "lost_after": _maybe(dice, 0.3, 0, 5),
        }
        if fields["type"] == "policy":
            fields = fields | settings
        elif fields["type"] == "job":
            fields = fields | {"policy": fields["policy"] | settings | {"lost_after": None}}
        if "epoch" in fields and dice.random() < 0.01:
            fields = fields | {"epoch": 999}
        spoilt.append((time + error, fields))
        extras = [
            {"type": "job", "job": dice.choice(JOBS), "count": "many"},
            {"type": "group", "group": "g", "job": dice.choice(JOBS)},
            {"type": "reset", "epoch": dice.randrange(2)},
            {"type": "notice", "job": dice.choice(JOBS), "kind": "half_dead", "cleared": dice.random() < 0.3},
        ]
        if extra := _maybe(dice, 0.03, *extras):
            spoilt.append((time + error, extra))
    return spoilt


logs = st.builds(random_log, st.integers(0, 2**32), st.integers(1, 120).map(lambda short: 121 - short))


any_logs = logs | st.builds(with_mishaps, logs, st.integers(0, 2**32))


def _seen(dice):
    def copy(name):
        marks = {"part": _maybe(dice, 0.5, "main"), "owned": _maybe(dice, 0.4, True, False)}
        return marks | {"id": name, "helper": dice.random() < 0.1, "started": dice.choice([100, 900])}

    job = dice.choice(JOBS)
    names = {
        "task": job + dice.choice(TASKS),
        "job": _maybe(dice, 0.3, job),
        "namespace": _maybe(dice, 0.7, "ns"),
    }
    return names | {"copies": [copy(name) for name in ("one", "two")[: dice.choice([1, 1, 2])]]}


def with_witnesses(log, seed):
    """The same log, with footprints, a scope, and witnesses that speak, go blind and fall silent."""
    dice, watched = random.Random(seed), []
    for time, fields in log:
        if fields["type"] == "intent" and dice.random() < 0.98:
            footprint = {"seen_as": fields["job"] + fields["task"], "started": _maybe(dice, 0.3, 900)}
            fields = fields | {"footprint": footprint | {"nodes": _maybe(dice, 0.1, NODES[:2])}}
        elif fields["type"] == "sync":
            fields = fields | {"scope": {"system": "made-up"}}
        elif fields["type"] == "policy":
            fields = fields | {"heartbeat_timeout": 60}
        watched.append((time, fields))
        tasks = {each["task"]: each for each in (_seen(dice) for _ in range(dice.randrange(4)))}
        inventory = {"system": "made-up", "obeys": dice.random() < 0.8, "partial": dice.random() < 0.1}
        word = dice.choice(
            [
                inventory | {"type": "inventory", "tasks": list(tasks.values())},
                _seen(dice) | {"type": "status", "state": dice.choice(["running", "lost"])},
                *[{"type": "heartbeat"}] * 5,
            ]
        )
        watched.append((time, word | {"witness": True, "node": dice.choice(NODES[:2])}))
    return watched


witnessed_logs = st.builds(with_witnesses, any_logs, st.integers(0, 2**32))


def two_partitions(shard=MemoryShard, rules=NEWEST_RULES):
    return Pipeline(2, lambda job: int(job == "k"), shard, rules)


def play(log, pipeline):
    """Yields each event with its time and outputs. An ack answers one of the latest commands."""
    commands = []
    for time, fields in log:
        if fields["type"] == "ack":
            if len(commands) <= fields["back"]:
                continue
            command = commands[-1 - fields["back"]]
            fields = fields | {"job": command.job, "node": command.node, "command": command.id}
        event = event_from(fields)
        outputs = pipeline.feed(event, time)
        commands += [output for output in outputs if isinstance(output, Command)]
        yield event, time, outputs


def rows(pipeline, kind):
    """A plain scan of the job stages' stores."""
    found = []
    for lane in pipeline.journal:
        lane.flush()
        stored = sorted(item for item in lane.store.values.items() if is_row_key(item[0]))
        found += [decode_row(key, value) for key, value in stored if key.startswith(kind.TAG)]
    return found
