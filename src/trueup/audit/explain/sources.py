"""Explains from Kafka or an export, and from plain events."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import cast

from pydantic import ValidationError

from trueup.audit.evidence import Evidence
from trueup.audit.explain import targets
from trueup.audit.explain.narrator import Narrator, matters
from trueup.audit.explain.outlook import outlook, rows_of
from trueup.audit.explain.story import Story, Target
from trueup.audit.explain.watch import WatchedStage, WatchedTable
from trueup.audit.replay import events_of, only_keeps_time, outputs_of, replaying
from trueup.audit.scope import stamp
from trueup.core import ClusterStage, JobStage, MemoryStore, Pipeline, Stage, Table
from trueup.core.engine.pipeline import MemoryShard
from trueup.core.state.codec import decode_row
from trueup.errors import TrueupError
from trueup.messages import Command
from trueup.messages.internal import AnyEvent

MOST_STEPS = 200

Events = Callable[[], Iterable[tuple[AnyEvent, int]]]


def explain(evidence: Evidence, what: str, job: str | None = None, most: int = MOST_STEPS) -> Story:
    """`what` is a command's id, a job, a task or `JOB/TASK`; with `job`, a task of that job.

    The story keeps its last `most` steps. It raises TrueupError if the log has no such thing.
    """
    target = _find_command(evidence, what) if job is None and targets.looks_like_an_id(what) else None
    target = target or targets.find(what, job, _names(evidence, job or what, only=job is not None))
    if target is None:
        raise targets.not_found(what, job)
    manifest = evidence.manifest
    shard = manifest.inputs[0 if target.job is None else 1 + manifest.layout().partition_of(target.job)]
    if shard.unusable:
        raise TrueupError(f"{target.title} is in {shard.name}, which cannot be replayed: {shard.unusable}")

    with replaying(evidence, shard, partial(WatchedTable, matters=partial(matters, target))) as replay:
        state, rest, unread = replay.stage.state, partial(replay.count_work, 1), 0
        narrator = Narrator(target, state, most)
        for row in rows_of(target, state):
            narrator.remember(row)
            rest()
        watched = WatchedStage(replay.stage, cast(WatchedTable, state.table), narrator, rest)
        for raw, record in replay.records():
            if manifest.until is not None and raw.time > manifest.until:
                break
            if raw.offset >= shard.folded:
                unread += not only_keeps_time(record)
            elif record is not None:
                watched.step(record)
                watched.take_effects()
        notes = [f"The story breaks off: {replay.stopped}."] if replay.stopped else []
        if shard.checkpoint_time is not None:
            notes.append(f"The story begins at a checkpoint of {stamp(shard.checkpoint_time)}.")
        if unread:
            notes.append(f"Later events in {shard.name} that no worker had folded yet: {unread:,}.")
        lines = outlook(target, state, cache(partial(_mass_silence, evidence)), rest)
        return _story(target, narrator, state.log_time, lines, notes)


def explain_events(events: Events, what: str, job: str | None = None, most: int = MOST_STEPS) -> Story:
    """As `explain`, for events with their times. `events` is called once for each pass over them."""
    target = None
    if job is None and targets.looks_like_an_id(what):
        plain = Pipeline()
        target = _with_id((output for event, time in events() for output in plain.feed(event, time)), what)
    target = target or targets.find(what, job, targets.names_in(event for event, _ in events()))
    if target is None:
        raise targets.not_found(what, job)
    found: Target = target
    stages: dict[type[Stage], Stage] = {}
    narrators: list[Narrator] = []

    class WatchedLane(MemoryShard):
        def __init__(self, build: Callable[[Table], Stage]) -> None:
            self.store, self.offset = MemoryStore(), 0
            self.table = table = WatchedTable(self.store, partial(matters, found))
            self.stage = stage = cast(JobStage | ClusterStage, build(table))
            stages[type(stage)] = stage
            if isinstance(stage, ClusterStage) == (found.job is None):
                narrators.append(Narrator(found, stage.state, most))
                self.stage = cast(Stage, WatchedStage(stage, table, narrators[0]))

    pipeline = Pipeline(shard=WatchedLane)
    for event, time in events():
        pipeline.feed(event, time)
    cluster = cast(ClusterStage, stages[ClusterStage]).state
    state = cluster if found.job is None else cast(JobStage, stages[JobStage]).state
    lines = outlook(found, state, lambda: cluster.counters.mass_silence, lambda: None)
    return _story(found, narrators[0], state.log_time, lines, [])


def _story(target: Target, narrator: Narrator, now: int, lines: list[str], notes: list[str]) -> Story:
    rulings = [ruling for each, ruling in narrator.rulings.items() if target.command in (None, each)]
    if target.command and not rulings:
        notes.append(
            f"{target.command} was published, but nothing in this part of the log calls for it: run `trueup audit`."
        )
    if narrator.left_out:
        notes.append(f"Earlier steps left out: {narrator.left_out:,}. Raise --last to see them.")
    return Story(target, list(narrator.steps), rulings, now, lines, notes)


def _with_id(outputs: Iterable[object], wanted: str) -> Target | None:
    commands = (each for each in outputs if isinstance(each, Command) and each.id == wanted)
    return next(map(targets.target_of, commands), None)


def _find_command(evidence: Evidence, wanted: str) -> Target | None:
    """What was published is quick to search. A command that is missing from it takes a replay."""

    def published() -> Iterator[Command]:
        for output in evidence.manifest.outputs:
            for raw in evidence.read(output.name) if output.topic == "actions" else ():
                if raw.value and wanted.encode() in raw.value:
                    try:
                        yield Command.model_validate_json(raw.value)
                    except ValidationError:
                        continue

    return _with_id(published(), wanted) or _with_id(outputs_of(evidence, lambda _: None), wanted)


def _names(evidence: Evidence, likely_job: str, *, only: bool) -> Iterator[targets.Names]:
    """The partition that a job of that name would be in comes first."""
    home = evidence.manifest.layout().partition_of(likely_job)
    shards = sorted(evidence.manifest.inputs[1:], key=lambda shard: shard.partition != home)
    for shard in shards[:1] if only else shards:
        for raw in evidence.read(shard.checkpoint):
            row = decode_row(raw.key or b"", raw.value or b"")
            yield getattr(row, "job", None), getattr(row, "task", None)
        yield from targets.names_in(events_of(evidence, shard))


def _mass_silence(evidence: Evidence) -> bool:
    shard = evidence.manifest.inputs[0]
    with replaying(evidence, shard) as replay:
        for raw, record in replay.records():
            if record is not None and raw.offset < shard.folded:
                for _ in replay.fold(record):
                    pass
        return cast(ClusterStage, replay.stage).state.counters.mass_silence
