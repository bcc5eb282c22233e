"""Replays records in memory, as `trueup replay --from` does."""

import json

from trueup.bridges.runtime.replaying import ReplayInput
from trueup.core import Pipeline
from trueup.messages.times import to_millis

START = 1_800_000_000
SECRET = "hunter2-not-for-kafka"


class Replayed:
    def __init__(self, system, paths, run_on=3600, job_pattern=None):
        self.complaints = []
        timeline = list(ReplayInput(paths, self.complaints.append, system, job_pattern).events(run_on))
        self.events = [event for event, _ in timeline]
        pipeline = Pipeline()
        self.outputs = [output for event, time in timeline for output in pipeline.feed(event, time)]
        assert SECRET not in repr((self.events, self.outputs, self.complaints))

    @property
    def first_tries(self):
        """Each correction once, however often it is tried or begun again."""
        commands = [each for each in self.outputs if each.type == "command" and each.action != "probe"]
        return list(
            {(each.action, each.job, each.task, each.node): each for each in reversed(commands)}.values()
        )[::-1]

    @property
    def commands(self):
        return sorted(
            (each.action, each.reason, each.task or each.node or each.job) for each in self.first_tries
        )

    @property
    def findings(self):
        return [each.kind for each in self.outputs if each.type == "finding" and each.kind != "stuck"]

    def seconds_until(self, action):
        return min(to_millis(each.time) for each in self.first_tries if each.action == action) / 1000 - START


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
