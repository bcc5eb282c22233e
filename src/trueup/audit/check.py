"""An audit: replay every shard, read what was published, and compare."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from trueup.audit import candidates, side_by_side
from trueup.audit.activity import Activity
from trueup.audit.calling import Caller
from trueup.audit.coverage import Coverage, Replayed, coverage
from trueup.audit.evidence import Evidence, Manifest, Output
from trueup.audit.history import History
from trueup.audit.matching import Candidate, Matcher
from trueup.audit.replay import Observer, replaying
from trueup.audit.scope import Scope
from trueup.audit.scratch import Database
from trueup.audit.side_by_side import Spread
from trueup.kafka import headers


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
    spread: Spread | None = None,
) -> Audit:
    """The result can be read for as long as the database is open. The same replay fills the history."""
    return _Auditor(evidence, narrowed(scope, evidence.manifest), database, observer).run(history, spread)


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

    def run(self, history: History | None, spread: Spread | None) -> Audit:
        replays = list(self._replay(history, spread))
        self._replays = {each.shard.name: each for each in replays}
        for output in self._manifest.outputs:
            self._read_published(output)
        for group in self._matcher.candidates():
            for counted in self._matcher.match(self._judgeable(group)):
                self._activity.add(counted)
        covered, records = coverage(self._manifest, replays, self._asked), sum(r.records for r in replays)
        return Audit(self._manifest, self._asked, covered, records, self._matcher, self._activity)

    def _replay(self, history: History | None, spread: Spread | None) -> Iterator[Replayed]:
        manifest, add = self._manifest, self._matcher.add
        if spread and not (history or self._observer) and manifest.input_size() >= side_by_side.LEAST_RECORDS:
            yield from side_by_side.replay_side_by_side(spread, manifest.inputs, self._scope, add)
            return
        caller, opening = Caller(manifest, self._scope, add), history.replaying if history else replaying
        for shard in manifest.inputs:
            with opening(self._evidence, shard) as replay:
                yield caller.replay(replay, self._observer)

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
