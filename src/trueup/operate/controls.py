"""The policy and the pauses: what the workers have applied, and what is in the log for them to apply."""

from typing import NamedTuple

from trueup.core import Record
from trueup.core.inspect import (
    CONTROLS_KEY,
    ControlsView,
    JobView,
    ShardSummary,
    job_key,
    read_controls,
    read_view,
)
from trueup.log.changelog import Head
from trueup.log.changelog_reader import ChangelogReader, Rows
from trueup.log.reading import read_record
from trueup.log.shards import CLUSTER, Shard
from trueup.messages import Pause, Policy
from trueup.messages.versions import rules_of
from trueup.operate.delivery import Change
from trueup.operate.link import Link


class Controls(NamedTuple):
    cluster: ShardSummary
    latest: ControlsView
    """As they will be once the cluster stage has read all that is in its log."""


async def fetch_controls(link: Link) -> Controls:
    changelog, _ = await _read_changelog(link, CLUSTER, b"")
    return Controls(changelog.summary, await latest_controls(link, changelog))


async def latest_controls(link: Link, cluster: ChangelogReader) -> ControlsView:
    unread, head = [], cluster.head or Head("", 0)
    rules = rules_of(cluster.summary.health.rules)
    async for records in link.read(link.source(CLUSTER), head.position):
        for record in records:
            event, origin, _ = read_record(record.value, record.headers, head.signature, rules)
            if isinstance(event, Policy | Pause):
                unread.append(Record(record.offset, record.timestamp, event, origin))
    return cluster.summary.controls_after(unread)


async def fetch_job(link: Link, job: str) -> JobView | None:
    _, rows = await _read_changelog(link, link.shard_of(job), key := job_key(job))
    view = read_view(key, rows.get(key))
    return view if isinstance(view, JobView) else None


def pausing(event: Pause) -> Change:
    def shows_in(controls: ControlsView) -> bool:
        return event.paused == any(rule.paused and rule.jobs == event.jobs for rule in controls.pauses)

    return Change(event, (CONTROLS_KEY,), read_controls, shows_in)


async def _read_changelog(link: Link, shard: Shard, wanted: bytes) -> tuple[ChangelogReader, Rows]:
    changelog, kept = ChangelogReader(shard, link.changelog(shard).topic), {}
    async for records in link.read(link.changelog(shard)):
        if wanted in (rows := changelog.read(records)):
            kept[wanted] = rows[wanted]
    return changelog, kept
