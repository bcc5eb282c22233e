"""What trueup did about a node's tasks. The job stages decide that, so it is not in the node's own shard."""

import heapq
from collections.abc import Iterable, Iterator

import orjson
from pydantic import ValidationError

from trueup.audit.evidence import Evidence
from trueup.audit.explain import wording
from trueup.audit.explain.story import Step
from trueup.messages import Command, Finding
from trueup.messages.times import to_millis


def published_with(evidence: Evidence, text: str) -> Iterator[Command | Finding]:
    """The commands and findings that hold this name or id. They are quicker to search than to replay."""
    wanted = orjson.dumps(text)
    for output in evidence.manifest.outputs:
        model = Command if output.topic == "actions" else Finding
        for raw in evidence.read(output.name):
            if raw.value and wanted in raw.value:
                try:
                    yield model.model_validate_json(raw.value)
                except ValidationError:
                    continue


def with_its_tasks(
    steps: list[Step], outputs: Iterable[object], node: str, shard: str, most: int
) -> tuple[list[Step], int]:
    """The last `most` of the node's own steps and its tasks', and how many that leaves out."""
    count = len(steps)

    def told() -> Iterator[Step]:
        nonlocal count
        for each in outputs:
            is_news = isinstance(each, Finding) or (isinstance(each, Command) and each.try_ == 1)
            if is_news and isinstance(each, Command | Finding) and each.job and each.node == node:
                count += 1
                yield Step(to_millis(each.time), shard, None, "event", _words(each))

    latest = heapq.nlargest(most, enumerate(told()), key=lambda each: (each[1].time, each[0]))
    merged = sorted([*steps, *(step for _, step in reversed(latest))], key=lambda step: step.time)[-most:]
    return merged, count - len(merged)


def _words(output: Command | Finding) -> str:
    who = f"{wording.task_name(output.task, output.attempt)} of " if output.task else ""
    who += f"job {output.job}"
    if isinstance(output, Command):
        return f"trueup sends {output.action} for {who} [{output.id}]: {output.why}"
    if output.by:
        return f"The {output.action or 'next step'} for {who} is held by {output.by}: {output.why}"
    return f"Finding {output.kind} for {who}: {output.why}"
