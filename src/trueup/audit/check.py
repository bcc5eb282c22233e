"""An audit: replay every shard, read what was published, and compare."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from trueup.audit import candidates
from trueup.audit.activity import Activity
from trueup.audit.coverage import Coverage, Replayed, coverage
from trueup.audit.evidence import Evidence, Input, Manifest, Output, Raw
from trueup.audit.history import History
from trueup.audit.matching import Candidate, Matcher
from trueup.audit.replay import Observer, ShardReplay, only_keeps_time, replaying
from trueup.audit.scope import Scope
from trueup.audit.scratch import Database
from trueup.core import Effects
from trueup.core.inspect import ShardSummary
from trueup.kafka import headers
from trueup.messages import Command, Finding


@dataclass
class Audit:
    manifest: Manifest
    scope: Scope
    coverage: Coverage
    records: int
    matcher: Matcher
    activity: Activity

    @property
    def verdict(self) -> Literal["clean", "differences", "incomplete"]:
        if any(counts.total() > counts["matched"] for counts in self.matcher.counts.values()):
            return "differences"
        return "incomplete" if self.coverage.gaps else "clean"


def audit(
    evidence: Evidence,
    scope: Scope,
    database: Database,
    observer: Observer | None = None,
    history: History | None = None,
) -> Audit:
    """The result can be read for as long as the database is open. The same replay fills the history."""
    return _Auditor(evidence, narrowed(scope, evidence.manifest), database, observer).run(history)


def narrowed(scope: Scope, manifest: Manifest) -> Scope:
    """An export that was made for a span is about that span, unless another is asked for."""
    return scope._replace(
        since=manifest.since if scope.since is None else scope.since,
        until=manifest.until if scope.until is None else scope.until,
    )


class _Auditor:
    def __init__(
        self, evidence: Evidence, scope: Scope, database: Database, observer: Observer | None
    ) -> None:
        self._evidence = evidence
        self._manifest = manifest = evidence.manifest
        self._asked = scope
        # What was published for records that an export leaves out cannot be judged.
        beyond = manifest.until is not None and scope.until is not None and scope.until > manifest.until
        self._scope = scope._replace(until=manifest.until) if beyond else scope
        self._observer = observer
        self._matcher = Matcher(database)
        self._activity = Activity(database)
        self._partition_of = manifest.layout().partition_of
        self._outputs = {each.name: each for each in manifest.outputs}
        self._replays = {each.name: Replayed(each, stopped_at=each.start) for each in manifest.inputs}

    def run(self, history: History | None) -> Audit:
        replays, opening = list(self._replays.values()), history.replaying if history else replaying
        for replayed in replays:
            with opening(self._evidence, replayed.shard) as replay:
                self._replay(replay, replayed)
        for output in self._manifest.outputs:
            self._read_published(output)
        for group in self._matcher.candidates():
            for counted in self._matcher.match(self._judgeable(group)):
                self._activity.add(counted)
        covered, records = coverage(self._manifest, replays, self._asked), sum(r.records for r in replays)
        return Audit(self._manifest, self._asked, covered, records, self._matcher, self._activity)

    def _replay(self, replay: ShardReplay, replayed: Replayed) -> None:
        summary = replay.summary
        # A checkpoint may fall in the middle of a record.
        replayed.first_forward = (
            replayed.shard.start,
            summary.forwards_made * (summary.offset == replayed.shard.start),
        )
        replayed.received_before = self._received(summary)
        forwards_end = (
            replayed.shard.end if replayed.shard.forwards_end is None else replayed.shard.forwards_end
        )
        # Beyond `processed` too: forwards leave before their sender commits.
        for raw, record in replay.records():
            replayed.note(raw.offset, raw.time, only_keeps_time(record))
            if record is None:
                continue
            if record.origin is not None and raw.offset < forwards_end:
                self._matcher.add(
                    candidates.forward_received(record.origin, replayed.shard, raw, self._scope)
                )
            for effects in replay.process(record, self._observer):
                self._enter(effects, replayed.shard, raw)
        replayed.stopped, replayed.clock, replayed.received = (
            replay.stopped,
            summary.time,
            self._received(summary),
        )

    def _received(self, summary: ShardSummary) -> dict[str, tuple[int, int]]:
        return {
            each.name: summary.last_forward_from(each.stage, each.partition) for each in self._manifest.inputs
        }

    def _enter(self, effects: Effects, shard: Input, raw: Raw) -> None:
        for forward in effects.forwards:
            self._matcher.add(candidates.forward_made(forward, shard, raw, self._scope))
        if raw.offset < shard.processed:
            for finding in effects.findings:
                self._call_for(finding, "findings", shard, raw.offset)
            for command in effects.commands:
                self._call_for(command, "actions", shard, raw.offset)

    def _call_for(self, output: Command | Finding, topic: str, shard: Input, offset: int) -> None:
        partition = shard.partition if shard.stage == "events" else self._partition_of(output.key)
        candidate = candidates.called_for(
            output, partition, shard, offset, self._scope, offset < shard.settled
        )
        if candidate.time < self._outputs[f"{topic}-{partition}"].expired_before:
            candidate = candidate._replace(required=False)
        self._matcher.add(candidate)

    def _read_published(self, output: Output) -> None:
        writers = {name.encode(): self._replays[name] for name in ("cluster-0", f"events-{output.partition}")}
        latest = 0
        for raw in self._evidence.read(output.name):
            latest = max(latest, raw.time)
            writer = writers.get(dict(raw.headers).get(headers.STAGE) or b"")
            if writer and raw.offset < writer.shard.outputs_from.get(output.name, 0):
                continue
            candidate = candidates.published(raw, output, latest, self._scope)
            # A shard that could not be replayed is a gap in the audit, not a forger.
            if writer and writer.stopped and candidate.time >= writer.clock:
                candidate = candidate._replace(in_scope=False)
            self._matcher.add(candidate)

    def _judgeable(self, group: Iterator[Candidate]) -> Iterator[Candidate]:
        """A forward can be judged only where the replays of both its ends replayed it."""
        for candidate in group:
            if candidate.kind != "forward":
                yield candidate
                continue
            sent_by, sent_to, place = candidates.forward_route(candidate)
            sender, receiver = self._replays.get(sent_by), self._replays[sent_to]
            if not candidate.published:
                came_before = place <= receiver.received_before[sent_by]
                may_come_after = place > receiver.received[sent_by]
                excused = came_before or (may_come_after and _ends_early(receiver))
                yield candidate._replace(required=False) if excused else candidate
            elif sender is None or not _outside(sender, place):
                yield candidate


def _ends_early(replayed: Replayed) -> bool:
    return bool(replayed.stopped) or replayed.shard.cut_short


def _outside(sender: Replayed, place: tuple[int, int]) -> bool:
    after = place[0] >= sender.stopped_at and _ends_early(sender)
    return after or place < sender.first_forward
