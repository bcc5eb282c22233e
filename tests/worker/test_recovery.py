"""A store is only a copy of its changelog."""

import shutil
from contextlib import closing

import orjson
import pytest
from rocksdict import Cache, Rdict

from tests.support.records import read_records
from tests.support.rig import PARTITIONS, Rig, intent, names, status
from tests.support.waiting import eventually
from trueup.core import MemoryStore, reindex
from trueup.kafka.connection import Connection
from trueup.log.changelog import CLAIM_KEY
from trueup.store.shard_store import INDEX_KEY, LINK_PREFIX, RESTORE_POINT_KEY, RestorePoint, rocksdb_options

TASKS = names(120)
GHOST = b"\0a row whose deletion was missed"


def encode(point):
    return orjson.dumps(tuple(point))


def database(rig, partition=0):
    return closing(Rdict(str(rig.state() / f"events-{partition}.db"), rocksdb_options(Cache(1 << 20))))


async def run_and_stop(rig):
    worker = await rig.worker()
    await rig.start_tasks(TASKS)
    await rig.stop_tasks(TASKS[:40])
    await rig.expect_kills(TASKS[:40])
    assert await worker.stop() == 0


async def carry_on(rig):
    """Restart, see that no state was lost, and that the stores hold just the changelog's rows."""
    worker = await rig.worker()
    await rig.stop_tasks(TASKS[40:])
    await rig.expect_kills(TASKS)
    assert await worker.stop() == 0

    async def stores_match():
        records = await read_records(rig.connection, rig.topics.events_changelog)
        for partition in range(PARTITIONS):
            rows = {record.key: record.value for record in records if record.partition == partition}
            with database(rig, partition) as db:
                stored = {
                    key: value
                    for key, value in db.items()
                    if not key[:1].islower()
                    and not key.startswith((RESTORE_POINT_KEY, INDEX_KEY, LINK_PREFIX))
                }
                index = {key for key in db.keys() if key[:1].islower()}  # noqa: SIM118
            if index != reindex(MemoryStore(), stored).keys() or stored != {
                key: value for key, value in rows.items() if value is not None and key != CLAIM_KEY
            }:
                return False
        return True

    await eventually(stores_match, timeout=5)
    return worker.stderr


async def test_a_restart_keeps_its_store(rig):
    await run_and_stop(rig)
    assert "rebuilding" not in await carry_on(rig)


async def test_a_wiped_disk_is_rebuilt_with_progress_shown(rig):
    await run_and_stop(rig)
    shutil.rmtree(rig.state())
    log = await carry_on(rig)
    for shard in ("cluster-0", "events-0", "events-1", "events-2"):
        assert f"{shard}: rebuilding from the changelog, " in log
        assert f"{shard}: restored " in log


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda mark: mark._replace(current_at=mark.current_at - 8 * 86400), "delete.retention.ms"),
        (lambda mark: mark._replace(head_offset=None), "interrupted"),
        (lambda mark: mark._replace(head_offset=10**9), "another changelog"),
    ],
    ids=["long offline", "half rebuilt", "ahead of the changelog"],
)
async def test_a_store_that_may_hold_too_much_is_rebuilt(rig, change, reason):
    await run_and_stop(rig)
    with database(rig) as db:
        db[GHOST] = b"1"
        db[RESTORE_POINT_KEY] = encode(change(RestorePoint(*orjson.loads(db[RESTORE_POINT_KEY]))))
    [line] = [line for line in (await carry_on(rig)).splitlines() if "discarding" in line]
    assert "events-0" in line and reason in line


async def test_a_damaged_store_is_rebuilt(rig):
    await run_and_stop(rig)
    (rig.state() / "events-0.db" / "CURRENT").write_text("nonsense")
    assert "is damaged and will be rebuilt" in await carry_on(rig)


async def test_a_store_from_other_topics_is_not_believed(rig, trueup, tmp_path):
    other = Connection(rig.connection.brokers, f"{rig.connection.prefix}-other")
    async with Rig.open(other, trueup, tmp_path) as elsewhere:
        worker = await elsewhere.worker()
        await elsewhere.start_tasks(["foreign"])
        await elsewhere.settle()
        await worker.stop()
    await run_and_stop(rig)
    shutil.rmtree(rig.state())
    elsewhere.state().rename(rig.state())
    assert (await carry_on(rig)).count("built from another changelog") == PARTITIONS + 1


async def test_indexes_that_an_interrupted_rebuild_left_are_made_afresh(rig):
    await run_and_stop(rig)
    with database(rig) as db:
        for key in [key for key in db.keys() if key[:1].islower()]:  # noqa: SIM118
            del db[key]
        db[b"z an entry of a row that has changed since"] = b""
        db[RESTORE_POINT_KEY] = encode((*orjson.loads(db[RESTORE_POINT_KEY])[:2], False))
        db[INDEX_KEY] = b""
    assert "discarding" not in await carry_on(rig)


async def test_indexes_are_rebuilt_so_that_a_stopped_job_finds_all_its_tasks(rig):
    tasks = names(6000)
    worker = await rig.worker()
    await rig.send(
        event | {"job": "big"} for task in tasks for event in (intent(task, "running"), status(task))
    )
    await rig.settle()
    await worker.stop()
    shutil.rmtree(rig.state())

    await rig.worker()
    await rig.send([{"type": "job", "job": "big", "stopped": True}])
    await rig.expect_kills(tasks)
