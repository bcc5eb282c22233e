"""A transaction's size is bounded on any machine, however fast."""

import math
from types import SimpleNamespace

import orjson
import pytest

from trueup.core import Layout
from trueup.core.state.store import MemoryStore
from trueup.kafka.connection import Connection
from trueup.kafka.topics import Topics
from trueup.log.changelog import Head
from trueup.log.shards import Shard
from trueup.messages import limits
from trueup.messages.internal import ORIGIN_HEADER, Origin
from trueup.worker import processor as processing
from trueup.worker.context import Context

NOW = 1_800_000_000_000
LARGE = "x" * (limits.MAX_SPEC_BYTES - 2)
COUNT = 400


@pytest.fixture(autouse=True)
def never_out_of_time(monkeypatch):
    monkeypatch.setattr(processing, "_TRANSACTION_SECONDS", math.inf)
    monkeypatch.setattr(processing, "_SLICE_SECONDS", math.inf)


async def transactions(records):
    """The values that each transaction publishes. A record is a value and its headers."""

    async def no_more():
        return False

    context = Context(Connection("127.0.0.1:1", "t"), None, Topics(1, 1 << 20, 0), Layout(1, lambda _: 0))
    store = MemoryStore()
    processor = processing.Processor(context, Shard("events", 0), store, Head("", 0))
    processor.waiting.extend(
        SimpleNamespace(offset=offset, timestamp=NOW + offset, key=None, value=value, headers=headers)
        for offset, (value, headers) in enumerate(records)
    )
    published = []
    while processor.waiting:
        folded = await processor.process(no_more)
        store.write(*folded.changes)
        processor.on_commit(folded.head)
        mail = folded.outbox.outputs | folded.outbox.to_cluster
        published.append([value for some in mail.values() for _, value, _ in some])
    assert processor.head.position == len(records)
    return published


def largest(published):
    return max(sum(map(len, values)) for values in published)


async def test_one_record_that_calls_for_many_large_commands_takes_several_transactions():
    job = {"type": "job", "job": "big", "count": COUNT, "spec": LARGE}
    sync = {"type": "settled_sync", "live": 0, "unknown": 0}
    from_cluster = [(ORIGIN_HEADER, Origin("cluster", 0, 0, 0, NOW + 1).to_header())]
    published = await transactions([(orjson.dumps(job), []), (orjson.dumps(sync), from_cluster)])
    assert [orjson.loads(value)["slot"] for values in published for value in values] == list(range(COUNT))
    assert largest(published) < 24 << 20


@pytest.mark.parametrize(
    "value",
    [LARGE.encode(), orjson.dumps({"type": "heartbeat", "node": "n", "labels": {"a": "b"}})],
    ids=["dead letters", "forwards"],
)
async def test_whatever_is_published_counts_towards_the_size(value, monkeypatch):
    monkeypatch.setattr(processing, "_TRANSACTION_BYTES", 1)
    assert list(map(len, await transactions([(value, [])] * 3))) == [1, 1, 1]
