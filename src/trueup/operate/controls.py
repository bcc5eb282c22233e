"""The policy, levels and pauses: what the workers have applied, and what is in the log for them to apply."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, cast

from trueup.core import Record
from trueup.core.inspect import (
    CONTROLS_KEY,
    ControlsView,
    JobView,
    ShardSummary,
    is_job_key,
    job_key,
    read_controls,
    read_view,
)
from trueup.log.changelog import Head
from trueup.log.changelog_reader import ChangelogReader
from trueup.log.reading import read_record
from trueup.log.shards import CLUSTER, Shard
from trueup.messages import Pause
from trueup.messages.controls import Control, PauseRule, covers
from trueup.messages.versions import NEWEST, Rules, rules_of
from trueup.operate.delivery import Change
from trueup.operate.link import Link

_MATCH_SECONDS = 5


class Controls(NamedTuple):
    cluster: ShardSummary
    latest: ControlsView
    """As they will be once the cluster stage has read all that is in its log."""
    pending: list[Control]
    """Those that it has yet to read."""

    @property
    def rules(self) -> Rules:
        return _rules_for_next(self.cluster)


async def fetch_controls(link: Link) -> Controls:
    changelog, _ = await read_rows(link, CLUSTER, lambda _: False)
    unread, summary = await _unread(link, changelog), changelog.summary
    return Controls(summary, summary.controls_after(unread), [cast(Control, each.event) for each in unread])


async def latest_controls(link: Link, cluster: ChangelogReader) -> ControlsView:
    return cluster.summary.controls_after(await _unread(link, cluster))


def _rules_for_next(cluster: ShardSummary) -> Rules:
    """A prefix that no worker has read yet will begin under the newest."""
    return NEWEST if cluster.offset < 0 else rules_of(cluster.health.rules)


async def _unread(link: Link, cluster: ChangelogReader) -> list[Record]:
    unread, head = [], cluster.head or Head("", 0)
    rules = _rules_for_next(cluster.summary)
    async for records in link.read(link.source(CLUSTER), head.position):
        for record in records:
            event, origin, _ = read_record(record.value, record.headers, head.signature, rules)
            if isinstance(event, Control):
                unread.append(Record(record.offset, record.timestamp, event, origin))
    return unread


async def fetch_job(link: Link, job: str) -> JobView | None:
    key = job_key(job)
    _, rows = await read_rows(link, link.shard_of(job), key.__eq__)
    view = read_view(key, rows.get(key))
    return view if isinstance(view, JobView) else None


async def matches_a_job(link: Link, glob: str) -> bool | None:
    """None if the state is too large to tell soon."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_MATCH_SECONDS):
            for shard in link.shards[1:]:
                _, rows = await read_rows(link, shard, is_job_key)
                if any(covers(glob, cast(JobView, read_view(*row)).job) for row in rows.items()):
                    return True
            return False
    return None


def pausing(event: Pause) -> Change:
    sent = PauseRule.sent_at(event, 0)

    def is_concerned(rule: PauseRule) -> bool:
        same_times = (rule.begins, rule.ends is None) == (sent.begins, sent.ends is None)
        return same_times if event.paused else bool(rule.begins is None or event.scheduled)

    def shows_in(controls: ControlsView) -> bool:
        return event.paused == any(
            r.paused and r.jobs == event.jobs and is_concerned(r) for r in controls.pauses
        )

    return Change(event, (CONTROLS_KEY,), read_controls, shows_in, restrains=event.paused)


async def read_rows(
    link: Link, shard: Shard, is_wanted: Callable[[bytes], bool]
) -> tuple[ChangelogReader, dict[bytes, bytes]]:
    changelog = ChangelogReader(shard, link.changelog(shard).topic)
    kept: dict[bytes, bytes] = {}
    async for records in link.read(link.changelog(shard)):
        for key, value in changelog.read(records).items():
            if value is None:
                kept.pop(key, None)
            elif is_wanted(key):
                kept[key] = value
    return changelog, kept
