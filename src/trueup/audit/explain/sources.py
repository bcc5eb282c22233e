"""Explains from Kafka or an export, and from plain events."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from typing import cast

from trueup.audit.evidence import Evidence
from trueup.audit.explain import targets
from trueup.audit.explain.current_state import Cluster, describe
from trueup.audit.explain.narrator import Narrator
from trueup.audit.explain.on_a_node import published_with, with_its_tasks
from trueup.audit.explain.story import Story, Target
from trueup.audit.explain.watch import Watch
from trueup.audit.replay import only_keeps_time, outputs_of, replaying
from trueup.audit.scope import stamp
from trueup.core import MemoryShard, MemoryStore, Pipeline, Record, Stage, Store, Table
from trueup.core.inspect import ShardSummary, WatchedTable, read_view
from trueup.errors import TrueupError
from trueup.log.reading import read_record
from trueup.messages import Command
from trueup.messages.internal import AnyEvent
from trueup.messages.versions import NEWEST, NEWEST_RULES, rules_of

MOST_STEPS = 200

Events = Callable[[], Iterable[tuple[AnyEvent, int]]]


def explain(
    evidence: Evidence, what: str, job: str | None = None, most: int = MOST_STEPS, *, node: bool = False
) -> Story:
    """`what` is a command's id, a job, a task, `JOB/TASK` or a node; with `job`, a task of that job.

    The story keeps its last `most` steps. It raises TrueupError if the log has no such thing.
    """
    target = (
        _find_command(evidence, what) if job is None and not node and targets.looks_like_an_id(what) else None
    )
    target = target or targets.find(what, job, _names(evidence, job or what, only=job is not None), node=node)
    if target is None:
        raise targets.not_found(what, job, node)
    manifest = evidence.manifest
    shard = manifest.inputs[0 if target.job is None else 1 + manifest.layout().partition_of(target.job)]
    if shard.unusable:
        raise TrueupError(f"{target.title} is in {shard.name}, which cannot be replayed: {shard.unusable}")

    with ExitStack() as stack:
        replay = stack.enter_context(
            replaying(evidence, shard, partial(WatchedTable, selection=target.selection))
        )
        narrator, unread = Narrator(target, shard.name, replay.stage, most, replay.gates), 0
        for key in target.selection.keys(replay.store):
            if view := read_view(key, replay.store.get(key)):
                narrator.remember(key, view)
        watch = Watch(replay.stage, cast(WatchedTable, replay.table), narrator, replay.count_work)
        for raw, record in replay.records():
            if manifest.until is not None and raw.time > manifest.until:
                break
            if raw.offset >= shard.processed:
                unread += not only_keeps_time(record)
            elif record is not None:
                watch.process(record)
        replay.flush()
        notes = [f"The story breaks off: {replay.stopped}."] if replay.stopped else []
        if shard.checkpoint_time is not None:
            notes.append(f"The story begins at a checkpoint of {stamp(shard.checkpoint_time)}.")
        if unread:
            notes.append(f"Later events in {shard.name} that no worker had processed yet: {unread:,}.")
        if shard.hidden_since is not None:
            notes.append(f"An open transaction hides its records from {stamp(shard.hidden_since)} on.")

        @cache
        def cluster() -> tuple[Stage, Store]:
            nodes = stack.enter_context(replaying(evidence, manifest.inputs[0]))
            for _ in nodes.outputs():
                pass
            nodes.flush()
            return nodes.stage, nodes.store

        outputs = published_with(evidence, what)
        return _story(target, narrator, replay.stage, replay.store, cluster, notes, outputs)


def explain_events(
    events: Events,
    what: str,
    job: str | None = None,
    most: int = MOST_STEPS,
    rules: int = NEWEST_RULES,
    *,
    node: bool = False,
) -> Story:
    """As `explain`, for events with their times. `events` is called once for each pass over them."""
    found = None
    if job is None and not node and targets.looks_like_an_id(what):
        plain = Pipeline(rules=rules)
        found = _with_id((output for event, time in events() for output in plain.feed(event, time)), what)
    target = found or targets.find(what, job, targets.names_in(event for event, _ in events()), node=node)
    if target is None:
        # What a witness sees gets its names from the rules, if it has no record.
        plain = Pipeline(rules=rules)
        named = (output for event, time in events() for output in plain.feed(event, time))
        target = targets.find(what, job, ((each.job, each.task, None) for each in named), node=node)
    if target is None:
        raise targets.not_found(what, job, node)

    pipeline = Pipeline(shard=_CopiedShard, rules=rules)
    copied = cast(_CopiedShard, pipeline.cluster if target.job is None else pipeline.journal[0])
    table = WatchedTable(store := MemoryStore(), target.selection)
    stage = copied.build(table)
    stage.use_rules(rules)
    narrator = Narrator(target, "cluster-0" if target.job is None else "events-0", stage, most)
    copied.watch = Watch(stage, table, narrator, lambda: None)
    outputs = [each for event, time in events() for each in pipeline.feed(event, time) if each.node == what]
    store.write(*table.flush())
    pipeline.cluster.flush()
    return _story(
        target, narrator, stage, store, lambda: (pipeline.cluster.stage, pipeline.cluster.store), [], outputs
    )


class _CopiedShard(MemoryShard):
    """All that a pipeline gives this shard, it also gives to a watched copy."""

    def __init__(self, build: Callable[[Table], Stage]) -> None:
        super().__init__(build)
        self.build = build
        self.watch: Watch | None = None

    def process(self, record: Record) -> None:
        super().process(record)
        if self.watch:
            self.watch.process(record)

    def advance(self, time: int) -> None:
        super().advance(time)
        if self.watch:
            self.watch.advance(self.offset, time)


def _story(
    target: Target,
    narrator: Narrator,
    stage: Stage,
    store: Store,
    cluster: Cluster,
    notes: list[str],
    outputs: Iterable[object],
) -> Story:
    """`outputs` are read only for the story of a node."""
    lines = describe(target, stage, store, cluster)
    commands = [told for each, told in narrator.commands.items() if target.command in (None, each)]
    if target.command and not commands:
        notes.append(
            f"{target.command} was published, but nothing in this part of the log calls for it: run `trueup audit`."
        )
    steps, left_out = list(narrator.steps), narrator.left_out
    if target.node and not target.command:
        steps, more = with_its_tasks(steps, outputs, target.node, "cluster-0", narrator.most)
        left_out += more
    if left_out:
        notes.append(f"Earlier steps left out: {left_out:,}. Raise --last to see them.")
    return Story(target, steps, commands, ShardSummary.following(stage).time, lines, notes)


def _with_id(outputs: Iterable[object], wanted: str) -> Target | None:
    commands = (each for each in outputs if isinstance(each, Command) and each.id == wanted)
    return next(map(targets.target_of, commands), None)


def _find_command(evidence: Evidence, wanted: str) -> Target | None:
    """What was published is quick to search. A command that is missing from it takes a replay."""

    return _with_id(published_with(evidence, wanted), wanted) or _with_id(
        outputs_of(evidence, lambda _: None), wanted
    )


def _names(evidence: Evidence, likely_job: str, *, only: bool) -> Iterator[targets.Names]:
    """The partition that a job of that name would be in comes first."""
    home = evidence.manifest.layout().partition_of(likely_job)
    shards = sorted(evidence.manifest.inputs[1:], key=lambda shard: shard.partition != home)
    for shard in shards[:1] if only else [*shards, evidence.manifest.inputs[0]]:
        for raw in evidence.read(shard.checkpoint):
            if view := read_view(raw.key or b"", raw.value):
                yield view.job, view.task, view.node
        # Only names are wanted, so records of any version count, and no signature is checked.
        read = partial(read_record, rules=NEWEST, journal_rules=rules_of(1))
        events = (read(raw.value, raw.headers)[0] for raw in evidence.read(shard.name))
        yield from targets.names_in(filter(None, events))
