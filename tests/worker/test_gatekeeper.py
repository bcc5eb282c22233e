"""When a shard counts as behind, on a made-up clock: it never starves, and sends from as fresh a view as it can get."""

from types import SimpleNamespace

import orjson
import pytest

from trueup.core import Layout, MemoryStore
from trueup.kafka.connection import Connection
from trueup.kafka.topics import Topics
from trueup.log.changelog import Head
from trueup.log.reading import signature_headers
from trueup.log.shards import Shard
from trueup.messages.internal import ORIGIN_HEADER, Origin
from trueup.worker import gatekeeper
from trueup.worker.context import Context
from trueup.worker.lookout import Subscription
from trueup.worker.processor import Processor

SHARD = Shard("events", 0)
STEP = 0.1


class World:
    """One shard and its input. It stands in for the clock, the lookout and the group's offsets too."""

    cluster_end = 0

    def __init__(self):
        self.now, self.log, self.kills, self.gates = 0.0, [], {}, 0
        context = Context(Connection("127.0.0.1:1", "t"), None, Topics(1, 1 << 20, 0), Layout(1, lambda _: 0))
        self._store, self._fetched = MemoryStore(), 0
        self._processor = Processor(context, SHARD, self._store, Head("", 0, "signature"))
        self._keeper = None
        self.append(b'{"type": "upgrade", "rules": 2}', signature_headers("signature"))

    def monotonic(self):
        return self.now

    def broker_time(self):
        return 1_800_000_000_000 + int(self.now * 1000)

    async def look_since(self, *_):
        pass

    async def await_cluster_stage(self, *_):
        pass

    def is_recent(self, shard, offset, seconds):
        return shard != SHARD or self.now - self.log[offset].at <= seconds

    def append(self, value, headers=()):
        stamp = self.broker_time()
        self.log.append(
            SimpleNamespace(offset=len(self.log), timestamp=stamp, at=self.now, value=value, headers=headers)
        )

    def want(self, task, want):
        for event in ({"type": "intent", "want": want}, {"type": "status", "state": "running"}):
            self.append(orjson.dumps(event | {"job": "j", "task": task, "node": "n"}))

    async def run(self, seconds, written, read, commit_seconds=0):
        """Each step, so many records are written, and at most so many are read."""
        processor, end = self._processor, self.now + seconds
        keeper = self._keeper = self._keeper or gatekeeper.Gatekeeper(
            SHARD, processor, self, Subscription(0), self, SimpleNamespace()
        )

        async def no_more():
            return False

        while self.now < end:
            self.now += STEP
            for _ in range(written):
                self.append(b'{"type": "start"}')
            processor.waiting.extend(self.log[self._fetched : processor.head.position + read])
            self._fetched = processor.head.position + len(processor.waiting)
            if keeper.must_close:
                await keeper.close_gates()
            batch = await processor.process(no_more)
            try:
                await keeper.check(batch, self.now)
                self.now += commit_seconds
                await keeper.check_again(batch)
            except gatekeeper.Withheld:
                processor.rewind(batch)
                continue
            self._store.write(*batch.changes)
            for _, value, headers in batch.outbox.own:
                self.append(value, headers)
                self.gates += 1
            processor.on_commit(batch.head)
            keeper.on_commit(len(self.log) - 1 if batch.outbox.own else None)
            self.kills |= {each.task: self.now for each in batch.outbox.commands if each.try_ == 1}


@pytest.fixture
async def world(monkeypatch):
    monkeypatch.setattr(gatekeeper, "time", world := World())
    await world.run(1, 0, 10)
    world.gates = 0
    return world


def fall_behind(world, records):
    for _ in range(records):
        world.append(b'{"type": "start"}')
    world.now += 5


async def test_ordinary_flow_has_no_gate_and_no_delay(world):
    world.want("t", "stopping")
    await world.run(STEP / 2, 1, 10)
    assert (list(world.kills), world.gates) == (["t"], 0)


@pytest.mark.parametrize(
    ("written", "commit_seconds"), [(5, 0), (10, 0), (0, 7)], ids=["steady", "growing", "slow broker"]
)
async def test_overload_does_not_starve_a_command(world, written, commit_seconds):
    world.want("t", "stopping")
    fall_behind(world, 200 if written else 0)
    await world.run(150 if commit_seconds else 20, written, 5, commit_seconds)
    assert list(world.kills) == ["t"]


async def test_a_shard_that_is_gaining_reads_what_was_written_while_it_caught_up(world):
    world.want("kept", "stopping")
    world.want("stopped", "stopping")
    fall_behind(world, 1000)
    await world.run(5, 1, 10)
    world.want("kept", "running")
    await world.run(10, 1, 10)
    assert list(world.kills) == ["stopped"]


async def test_a_freeze_during_overload_makes_the_gate_count_for_nothing(world):
    world.want("kept", "stopping")
    fall_behind(world, 200)
    await world.run(6, 5, 5)
    assert (world.kills, world.gates) == ({}, 2)
    world.want("kept", "running")
    world.now += 20
    await world.run(20, 5, 5)
    assert world.kills == {}


@pytest.mark.parametrize("behind", [0, 200])
async def test_a_scheduled_pause_holds_from_its_time_until_its_end_however_the_log_lags(world, behind):
    begins = world.broker_time() + 3000
    pause = {"type": "pause", "paused": True, "begins": begins / 1000, "lasts": 60}
    origin = (ORIGIN_HEADER, Origin("cluster", 0, 0, 0, world.broker_time()).to_header())
    world.append(orjson.dumps(pause), [origin, *signature_headers("signature")])
    await world.run(2.5, 1, 10)
    for _ in range(behind):
        world.append(b'{"type": "start"}')
    world.want("t", "stopping")
    world.now += 1.5
    await world.run(40, 5, 5)
    assert world.kills == {}
    await world.run(40, 1, 50)
    assert list(world.kills) == ["t"]
