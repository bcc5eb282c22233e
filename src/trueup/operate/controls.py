"""The policy and the pauses: what the workers have taken, and what is in the log for them to take."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple, cast

from trueup.core import ClusterStage, MemoryStore, Record, Table
from trueup.core.state.codec import decode_row
from trueup.core.state.jobs import Job
from trueup.core.state.keys import name
from trueup.core.state.shard import ClusterCounters, Controls, PauseRule
from trueup.log.changelog import HEAD_KEY, Head
from trueup.log.reading import read_record
from trueup.log.shards import Shard
from trueup.messages import Pause, Policy
from trueup.operate.delivery import Change
from trueup.operate.link import CLUSTER, Link, check_format

CONTROL_KEYS = (Controls.TAG, ClusterCounters.TAG, HEAD_KEY)


class Standing(NamedTuple):
    taken: Controls
    latest: Controls
    """As they will be once the cluster stage has read all that is in its log."""


async def read_controls(link: Link) -> Standing:
    rows = await _read_rows(link, CLUSTER, CONTROL_KEYS)
    taken = cast(Controls, decode_row(Controls.TAG, rows.get(Controls.TAG) or b"{}"))
    return Standing(taken, await latest_controls(link, rows))


async def latest_controls(link: Link, rows: Mapping[bytes, bytes | None]) -> Controls:
    """Fold the policies and pauses that no worker has yet, onto the cluster stage's rows for CONTROL_KEYS."""
    store, head = MemoryStore(), rows.get(HEAD_KEY)
    store.write({key: rows.get(key) for key in (Controls.TAG, ClusterCounters.TAG)})
    stage = ClusterStage(Table(store), link.layout)
    async for records in link.read(link.source(CLUSTER), Head.decode(head).position if head else 0):
        for record in records:
            event, origin, _ = read_record(record.value, record.headers)
            if isinstance(event, Policy | Pause):
                stage.step(Record(record.offset, record.timestamp, event, origin))
    return stage.state.controls


async def read_job(link: Link, job: str) -> Job | None:
    key = Job.TAG + name(job)
    value = (await _read_rows(link, link.shard_of(job), (key,))).get(key)
    return cast(Job, decode_row(key, value)) if value else None


def pause_of(pauses: tuple[PauseRule, ...], job: str | None) -> PauseRule | None:
    """The pause that withholds a job's commands or, with no job, a node's probes."""
    matching = (rule for rule in pauses[::-1] if rule.jobs == "*" or (job and fnmatchcase(job, rule.jobs)))
    rule = next(matching, None)
    return rule if rule is not None and rule.paused else None


def pausing(event: Pause) -> Change:
    def shows_in(controls: Controls) -> bool:
        return event.paused == any(rule.paused and rule.jobs == event.jobs for rule in controls.pauses)

    return Change(event, (Controls.TAG,), shows_in)


async def _read_rows(link: Link, shard: Shard, keys: Collection[bytes]) -> dict[bytes, bytes | None]:
    rows = {}
    async for records in link.read(link.changelog(shard)):
        for record in records:
            if record.key in keys:
                check_format(record)
                rows[record.key] = record.value
    return rows
