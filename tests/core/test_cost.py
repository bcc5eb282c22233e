"""Cost follows what changes, not what is stored. It is counted in reads and writes, from a cold cache."""

import pytest

from tests.core.transcript import START, event_from, events
from trueup.core import MemoryStore, Pipeline, Table
from trueup.core.engine.pipeline import MemoryShard

# Each is done in turn to job j, which has tasks t0, t1… in slots 0, 1…, ten on each node.
STEPS = [
    "tick",
    "sync",
    "status t5 running n0",
    "status t5 failed n0",
    "sync",
    "intent t5#1 assigned n1 slot=5",
    "status t5#1 running n1",
    "intent extra running n1",
    "status stray running n1",
    "sync",
    "node n0 down",
    "sync",
    "inventory n1 t10 t11",
    "heartbeat n1",
    "pause paused=true",
    "pause paused=false",
    "job count={count} surge=1",
    "sync",
    "start",
]


class CountingStore(MemoryStore):
    reads = writes = 0

    def get(self, key):
        self.reads += 1
        return super().get(key)

    def keys(self, start, stop, limit):
        self.reads += 1
        return super().keys(start, stop, limit)

    def write(self, *batches):
        self.writes += sum(map(len, batches))
        super().write(*batches)


class ColdLane(MemoryShard):
    def __init__(self, build):
        super().__init__(build)
        self.build, self.store = build, CountingStore()
        self.table = Table(self.store)
        self.stage = build(self.table)

    def forget(self):
        self.flush()
        self.table = Table(self.store)
        self.stage = self.build(self.table)


def costs(tasks, per_job):
    pipeline = Pipeline(shard=ColdLane)
    lanes = [pipeline.cluster, *pipeline.journal]

    def feed(line, second):
        for fields in events(line.split()):
            pipeline.feed(event_from(fields), START + 1000 * second)

    def spent():
        for lane in lanes:
            lane.forget()
        return sum(lane.store.reads for lane in lanes), sum(lane.store.writes for lane in lanes)

    feed("policy inventory_every=0", 0)
    for number in range(tasks):
        job = f"job{number // per_job}" if number >= per_job else "j"
        if number % per_job == 0:
            feed(f"job {job} count={per_job}", 0)
        if number % 10 == 0:
            feed(f"node n{number // 10} up", 0)
        feed(f"run {job}/t{number} n{number // 10} slot={number % per_job}", 0)
    feed("sync", 1)
    measured, before = [], spent()
    for place, step in enumerate(STEPS):
        feed(step.format(count=per_job), 20 * (place + 1))
        after = spent()
        measured.append((step, after[0] - before[0], after[1] - before[1]))
        before = after
    return measured


@pytest.mark.parametrize("per_job", [20, 4000], ids=["many jobs", "one job"])
def test_an_event_costs_the_same_however_much_is_stored(per_job):
    small = costs(100, min(per_job, 100))
    assert costs(4000, per_job) == small
    assert all(reads < 20 and writes < 10 for _, reads, writes in small[:2]), "an idle tick or sync does work"


def test_one_events_long_work_is_written_as_it_goes(monkeypatch):
    """Each ordered read scans the writes that are pending."""
    monkeypatch.setattr("trueup.core.engine.pipeline._WORK_BETWEEN_FLUSHES", 100)
    pipeline = Pipeline(shard=ColdLane)
    pipeline.feed(event_from({"type": "job", "job": "j", "count": 1000}), START)
    placed = pipeline.feed(event_from({"type": "sync"}), START + 1)
    assert [command.slot for command in placed] == list(range(1000))
    stored = pipeline.journal[0].store.values.values()
    assert sum(b'"needs"' in row for row in stored) >= 900
