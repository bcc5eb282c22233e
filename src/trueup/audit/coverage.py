"""Which span an audit has really checked, and where that falls short of what was asked."""

from dataclasses import dataclass, field
from typing import NamedTuple

from trueup.audit.evidence import Input, Manifest
from trueup.audit.scope import Scope, stamp


@dataclass
class Replayed:
    """What the replay of one shard met."""

    shard: Input
    records: int = 0
    first: int | None = None
    last_settled: int | None = None
    unread: int = 0
    first_unread: int | None = None
    stopped: str | None = None
    stopped_at: int = 0
    """The offset after the last record replayed."""
    clock: int = 0
    first_forward: tuple[int, int] = (0, 0)
    """The offset and index at which its forwards begin."""
    received_before: dict[str, tuple[int, int]] = field(default_factory=dict)
    received: dict[str, tuple[int, int]] = field(default_factory=dict)
    """From each sender, the last forward taken in: before the first record, and after the last."""

    def note(self, offset: int, time: int, only_keeps_time: bool) -> None:
        self.records += 1
        self.stopped_at = offset + 1
        if self.first is None:
            self.first = time
        if offset < self.shard.settled:
            self.last_settled = time
        elif offset >= self.shard.processed:
            self.unread += not only_keeps_time
            self.first_unread = time if self.first_unread is None else self.first_unread


class Coverage(NamedTuple):
    start: int | None
    end: int | None
    gaps: list[str]
    """What was not checked and should have been. With any, an audit is not clean."""
    notes: list[str]


def coverage(manifest: Manifest, replays: list[Replayed], scope: Scope) -> Coverage:
    gaps = [f"{each.shard.name} is not checked: {each.stopped}" for each in replays if each.stopped]
    gaps += [
        f"{each.shard.name} is not checked: no worker has committed any of its records"
        for each in replays
        if each.first_unread is not None and not each.shard.processed
    ]
    notes = [
        f"An open transaction hides the records of {each.name} from {stamp(each.hidden_since)} on, from the workers too"
        for each in manifest.inputs
        if each.hidden_since is not None
    ]
    start, end = _start(manifest, replays, scope, gaps, notes), _end(manifest, replays, scope, gaps, notes)
    if start is None or end is None or start > end:
        if not gaps and (start is not None or scope.since is not None or scope.until is not None):
            gaps.append("the log has no record that could be checked in that span")
        return Coverage(None, None, gaps, notes)
    return Coverage(start, end, gaps, notes)


def _start(
    manifest: Manifest, replays: list[Replayed], scope: Scope, gaps: list[str], notes: list[str]
) -> int | None:
    limits = [
        (each.checkpoint_time, "the journal is replayed from checkpoints")
        for each in manifest.inputs
        if each.checkpoint_time is not None
    ]
    first = min((each.first for each in replays if each.first is not None), default=None)
    for output in manifest.outputs:
        if output.trimmed and first is not None and output.expired_before > first:
            limits.append((output.expired_before, f"retention has removed earlier {output.topic}"))
        elif output.trimmed:
            notes.append(f"{output.name} has lost its records before offset {output.start}")
    if not limits:
        return first if first is None or scope.since is None else max(first, scope.since)
    earliest, why = max(limits)
    if scope.since is None:
        notes.append(f"Nothing before {stamp(earliest)} is checked: {why}")
    elif scope.since < earliest:
        gaps.append(f"{stamp(scope.since)} to {stamp(earliest)} is not checked: {why}")
    return max(earliest, scope.since or 0)


def _end(
    manifest: Manifest, replays: list[Replayed], scope: Scope, gaps: list[str], notes: list[str]
) -> int | None:
    ends = [time for each in replays for time in (each.last_settled, each.shard.checkpoint_time) if time]
    end = max(ends, default=None)
    unread_from = (time for each in replays for time in (each.first_unread, each.shard.hidden_since))
    behind = min((time for time in unread_from if time is not None), default=None)
    if end is not None and behind is not None:
        end = min(end, behind)
        if scope.until is None and (unread := sum(each.unread for each in replays)):
            notes.append(f"Later events that no worker had processed yet: {unread:,}")
        elif scope.until is not None and behind <= scope.until:
            gaps.append(
                f"the records from {stamp(behind)} on are not checked: no worker has processed them yet"
            )
    if manifest.until is not None and scope.until is not None and scope.until > manifest.until:
        gaps.append(f"the export ends at {stamp(manifest.until)}")
    return (
        None if end is None else min(time for time in (end, scope.until, manifest.until) if time is not None)
    )
