"""A short notation for logs and what the rules make of them.

== the name of the behaviour
show findings probes tries     what to print besides first tries of other commands
rules 2                        the versions of the rules in which it holds (all)
end 200                        the last second (120); a sync comes at 5, 15, 25… unless `no syncs`
10 intent a#1 running n1 slot=0    at second 10, attempt 1 of task a; the job is j unless written k/a
10 run a n1                        a `running` intent and a `running` status
0..100/10 heartbeat n1             repeated
15 sync epoch=9 stray=true         the regular syncs keep their epoch
20 inventory n1 a b:pending
25 clock -0.5                      from now on the broker's clock is wrong by this
30 ack kill a refused              answers the latest such command
40 signed status a failed n2 waited=9   n2 signed it, and it lay 9 s in the nodes topic
41 relayed behind=9                the nodes topic has been relayed up to second 32
> 45 kill not_wanted a             what must come out; nothing else may

For witnesses, see witnessing.py.
"""

import json
import re
from dataclasses import dataclass, field

from tests.core import witnessing
from trueup.messages import Command
from trueup.messages.codec import Unreadable, read_fields
from trueup.messages.times import to_millis

START = 1_767_225_600_000
POSITIONAL = {
    "intent": ["task", "want", "node"],
    "status": ["task", "state", "node"],
    "node": ["node", "state"],
    "heartbeat": ["node"],
    "group": ["group"],
    "job": ["job"],
    "node_key": ["node"],
}


@dataclass
class Transcript:
    name: str
    shown: set = field(default_factory=set)
    end: float = 120
    syncs: bool = True
    versions: tuple = (1, 2)
    steps: list = field(default_factory=list)
    expected: list = field(default_factory=list)

    def timeline(self):
        syncs = [(second, ["sync"]) for second in range(5, int(self.end), 10)] if self.syncs else []
        return sorted(
            [*self.steps, *witnessing.heartbeats(self.steps, self.end), *syncs, (self.end, ["tick"])],
            key=lambda step: step[0],
        )

    def play(self, pipeline):
        outputs, epoch, error, scope = [], 0, 0, None
        for second, words in self.timeline():
            if words[0] == "clock":
                error = float(words[1])
                continue
            for fields in events(words, outputs):
                now = START + round((second + error) * 1000)
                if "signed_with" in fields:
                    fields["signed_with"]["entered"] = now - 1000 * fields.pop("waited", 0)
                if fields["type"] == "relayed":
                    fields |= {"position": 0, "heard_to": now - 1000 * fields.pop("behind", 0)}
                if fields["type"] == "scope":
                    scope = fields["scope"]
                    continue
                if fields["type"] == "sync":
                    fields.setdefault("scope", scope)
                    stray = fields.pop("stray", False)
                    fields.setdefault("epoch", epoch)
                    epoch = epoch if stray else fields["epoch"]
                outputs += pipeline.feed(event_from(fields), now)
        return outputs

    def lines(self, outputs):
        return [describe(output) for output in outputs if self._shows(output)]

    def _shows(self, output):
        if not isinstance(output, Command):
            return "findings" in self.shown or output.kind in self.shown
        return (output.action != "probe" or "probes" in self.shown) and (
            output.try_ == 1 or "tries" in self.shown
        )


def parse(text):
    transcripts = []
    for line in text.splitlines():
        first, *words = line.split() or ["#"]
        if first == "==":
            transcripts.append(current := Transcript(" ".join(words)))
        elif first == ">":
            current.expected.append(" ".join(words))
        elif first == "show":
            current.shown = set(words)
        elif first == "end":
            current.end = float(words[0])
        elif first == "rules":
            current.versions = tuple(map(int, words))
        elif first == "no":
            current.syncs = False
        elif repeat := re.fullmatch(r"(\d+)\.\.(\d+)/(\d+)", first):
            low, high, step = map(int, repeat.groups())
            current.steps += [(second, words) for second in range(low, high + 1, step)]
        elif first != "#":
            current.steps.append((float(first), words))
    return transcripts


def event_from(fields):
    try:
        return read_fields(fields, signed=fields["type"] == "relayed")
    except Unreadable as error:
        assert error.salvage is not None, error
        return error.salvage


def events(words, outputs=()):
    if words[0] == "signed":
        return [fields | {"signed_with": {"key": "0" * 8}} for fields in events(words[1:], outputs)]
    kind, plain = words[0], [word for word in words[1:] if "=" not in word]
    named = {
        name: value_of(value) for name, value in (word.split("=", 1) for word in words[1:] if "=" in word)
    }
    if kind in witnessing.WORDS:
        return witnessing.events(words, value_of, attempt_of)
    if kind == "run":
        task, node = plain
        return events(["intent", task, "running", *words[2:]]) + events(["status", task, "running", node])
    if kind == "inventory":
        tasks = [
            attempt_of(task) | {"state": state or "running"}
            for task, _, state in (w.partition(":") for w in plain[1:])
        ]
        return [{"type": kind, "node": plain[0], "tasks": tasks} | named]
    if kind == "ack":
        action, subject, result = plain
        command = [
            o for o in outputs if isinstance(o, Command) and (o.action, subject_of(o)) == (action, subject)
        ][-1]
        answer = {"job": command.job, "node": command.node, "command": command.id, "result": result}
        return [{"type": kind} | answer | named]
    fields = {"type": kind, "job": "j"} if kind in ("job", "group", "notice") else {"type": kind}
    fields |= dict(zip(POSITIONAL.get(kind, []), plain, strict=False))
    return [fields | (attempt_of(fields["task"]) if "task" in fields else {}) | named]


def value_of(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def attempt_of(word):
    job, task, number = re.fullmatch(r"(?:(.*)/)?([^#]*)(?:#(\d+))?", word).groups()
    return {"job": job or "j", "task": task, "attempt": int(number or 0)}


def subject_of(output):
    if output.task is None and output.slot is None:
        return output.node or output.job or output.group
    job = "" if output.job in ("j", None) else f"{output.job}/"
    return job + (output.task or f"slot{output.slot}") + (f"#{output.attempt}" if output.attempt else "")


def describe(output):
    words = [f"{(to_millis(output.time) - START) / 1000:g}"]
    if isinstance(output, Command):
        words += [output.action, output.reason, subject_of(output), output.outcome]
        words += [f"slot{output.slot}" if output.action == "adopt" else None]
        words += [f"try{output.try_}" if output.try_ > 1 else None, "force" if output.force else None]
        words += ["witness", output.node, *(output.copies or ())] if output.witness else []
    else:
        words += ["!", output.kind, output.by, output.action, subject_of(output)]
    return " ".join(word for word in words if word)
