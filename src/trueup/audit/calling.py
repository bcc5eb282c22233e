"""One shard's part of an audit: what its replay calls for, and the forwards that it received."""

from collections.abc import Callable

from trueup.audit import candidates
from trueup.audit.coverage import Replayed
from trueup.audit.evidence import Input, Manifest, Raw
from trueup.audit.matching import Candidate
from trueup.audit.replay import Observer, ShardReplay, only_keeps_time
from trueup.audit.scope import Scope
from trueup.core import Effects
from trueup.core.inspect import ShardSummary
from trueup.messages import Command, Finding


class Caller:
    def __init__(self, manifest: Manifest, scope: Scope, add: Callable[[Candidate], object]) -> None:
        self._manifest = manifest
        self._scope = scope
        self._add = add
        self._partition_of = manifest.layout().partition_of
        self._outputs = {each.name: each for each in manifest.outputs}

    def replay(self, replay: ShardReplay, observer: Observer | None = None) -> Replayed:
        shard, summary = replay.shard, replay.summary
        replayed = Replayed(shard, stopped_at=shard.start, received_before=self._received(summary))
        # A checkpoint may fall in the middle of a record.
        replayed.first_forward = shard.start, summary.forwards_made * (summary.offset == shard.start)
        forwards_end = shard.end if shard.forwards_end is None else shard.forwards_end
        # Beyond `processed` too: forwards leave before their sender commits.
        for raw, record in replay.records():
            replayed.note(raw.offset, raw.time, only_keeps_time(record))
            if record is None:
                continue
            if record.origin is not None and raw.offset < forwards_end:
                self._add(candidates.forward_received(record.origin, shard, raw, self._scope))
            for effects in replay.process(record, observer):
                self._enter(effects, shard, raw)
        replayed.stopped, replayed.clock = replay.stopped, summary.time
        replayed.received = self._received(summary)
        return replayed

    def _received(self, summary: ShardSummary) -> dict[str, tuple[int, int]]:
        return {
            each.name: summary.last_forward_from(each.stage, each.partition) for each in self._manifest.inputs
        }

    def _enter(self, effects: Effects, shard: Input, raw: Raw) -> None:
        for forward in effects.forwards:
            self._add(candidates.forward_made(forward, shard, raw, self._scope))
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
        self._add(candidate)
