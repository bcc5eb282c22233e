"""What the commands say when workers are missing."""

import signal
from unittest import mock

import orjson
from aiokafka.errors import LeaderNotAvailableError

from tests.operate.site import SHARDS, running
from tests.support.processes import flags
from trueup.messages.internal import ORIGIN_HEADER, Origin
from trueup.operate import delivery
from trueup.operate.link import Link, Tail


async def test_with_no_worker_changes_wait_in_the_log_and_are_taken_later(empty_site, trueup):
    site = empty_site
    await site.status(lambda s: s["workers"] == [])
    paused = await trueup.run("pause", *flags(site.connection), "--timeout", "1h")
    assert paused.returncode == 1
    assert "NOT yet taken by cluster-0 events-0 events-1: no worker is running" in paused.stdout
    for assignment in ("grace=1m", "protect=true"):
        *_, told = (await site.cli("policy", "--set", assignment, "-y", "--json", "--timeout", 0)).lines
        assert told["not_taken"] == SHARDS

    status = await site.status()
    assert (status["old"], status["partitions"][0]["lag"]) == (SHARDS, 3)
    assert status["holds"][0]["why"].endswith("(not yet taken by cluster-0 events-0 events-1)")
    assert (await site.cli("status")).out.startswith("OLD DATA")
    assert "protect cluster false (default) true" in (await site.cli("policy")).rows

    await site.start_worker()
    status = await site.status(lambda s: not s["old"] and "not yet" not in s["holds"][0]["why"])
    assert [each["by"] for each in status["holds"]] == ["pause", "protect"]
    assert (await site.cli("policy", "--json")).lines[0]["policy"] == {"grace": 60, "protect": True}


async def test_a_pause_reads_none_of_the_stored_state(site, monkeypatch):
    await site.send(*(event for number in range(500) for event in running("many", f"t{number}")))
    await site.status(lambda s: s["tasks"]["found"] >= 500)
    poll, read = Tail.poll, []

    async def counted(tail, *arguments):
        batches = await poll(tail, *arguments)
        read.extend(record.key for records in batches.values() for record in records)
        return batches

    monkeypatch.setattr(Tail, "poll", counted)
    assert (await site.cli("pause")).status == 0
    assert read
    assert not [key for key in read if key.startswith(b"A")]


async def test_a_pause_goes_out_even_if_the_changelogs_cannot_be_read(site, monkeypatch):
    monkeypatch.setattr(delivery, "_MARK_SECONDS", 0)
    assert (await site.cli("pause", "slow")).status == 0

    monkeypatch.setattr(Link, "ends", mock.AsyncMock(side_effect=LeaderNotAvailableError))
    paused = await site.cli("pause", "blind")
    assert (paused.status, "NOT known to be taken" in paused.out) == (1, True)
    monkeypatch.undo()
    await site.status(lambda s: {h["scope"] for h in s["holds"] if h["since"]} == {"jobs slow", "jobs blind"})


async def test_status_lists_the_workers_and_a_pause_names_a_frozen_one_s_partitions(site):
    first = site.worker
    second = await site.start_worker("b")

    def settled(status):
        claims = {(each["worker"], each["claimed_by"]) for each in status["partitions"]}
        return len(claims) == 2 and all(worker for worker, _ in claims) and len({c for _, c in claims}) == 2

    status = await site.status(settled)
    assert sorted(shard for each in status["workers"] for shard in each["owns"]) == SHARDS
    assert sorted(shard for each in status["workers"] for shard in each["standby"]) == SHARDS
    pids = {each["name"]: int(each["claimed_by"].split()[-1]) for each in status["partitions"]}
    frozen = first if pids["cluster-0"] == second.pid else second
    assert (await site.cli("resume")).status == 0

    frozen.signal(signal.SIGSTOP)
    paused = await site.cli("pause", "--timeout", 2, "--json")
    frozen.signal(signal.SIGCONT)
    told = orjson.loads(paused.out)
    assert (paused.status, told["result"], told["holds"]) == (1, "timed_out", True)
    assert told["not_taken"] == [shard for shard in SHARDS if pids[shard] == frozen.pid]


async def test_a_pause_that_a_partition_drops_is_not_called_taken(empty_site, trueup):
    """Under version 1, a mirrored forward makes a partition take every true one for a repeat."""
    site = empty_site
    origin = Origin("cluster", 0, 5_000_000, 0, 0).to_header()
    async with site.connection.producer() as producer:
        tick = {"value": b'{"type":"tick"}', "partition": 1, "headers": [(ORIGIN_HEADER, origin)]}
        await producer.send_and_wait(site.topics.events, **tick)
    await trueup.start("run", *flags(site.connection), "--rules", 1).logged("Ready:")
    [told] = (await site.cli("pause", "--json")).lines
    assert (told["result"], told["not_taken"], told["holds"]) == ("ignored", ["events-1"], False)
