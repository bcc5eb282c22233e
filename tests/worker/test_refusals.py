"""What a worker will not run on, and how it says so."""

import re
import socket

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from tests.support.processes import flags
from tests.support.records import read_records
from tests.support.rig import names
from trueup.kafka.connection import Connection
from trueup.kafka.local import running_broker
from trueup.kafka.topics import events_partitions


async def refusal(process):
    assert await process.wait() == 2, process.stderr
    assert "Traceback" not in process.stderr
    return process.stderr.splitlines()[-1]


async def test_a_store_of_an_unknown_format_is_left_untouched(rig):
    await (await rig.worker()).stop()
    (rig.state() / "format").write_text("9.9\n")

    def files():
        return {path: path.read_bytes() for path in rig.state().rglob("*") if path.is_file()}

    before = files()
    assert "has format version 9.9" in await refusal(rig.launch())
    assert files() == before


@pytest.mark.parametrize(("headers", "version"), [([("trueup-format", b"9.9")], "9.9"), ([], "none")])
async def test_a_changelog_of_an_unknown_format_is_left_untouched(rig, headers, version):
    await rig.producer.send_and_wait(rig.topics.cluster_changelog, b"?", b"Key", headers=headers)
    assert f"cluster-changelog, at offset 0, has format version {version}" in await refusal(rig.launch())
    assert len(await read_records(rig.connection, rig.topics.cluster_changelog)) == 1


async def test_a_worker_stops_rather_than_skip_events_that_retention_removed(rig):
    worker = await rig.worker()
    await rig.settle()
    await worker.stop()
    await rig.stop_tasks(names(5), partition=0)
    async with rig.connection.admin() as admin:
        await admin.delete_records({TopicPartition(rig.topics.events, 0): RecordsToDelete(-1)})
    assert re.search(r"partition 0 of \S+events no longer holds offset \d+", await refusal(rig.launch()))


async def test_wrong_settings_are_named(rig):
    assert "has 3 partitions and must have 4" in await refusal(rig.launch("a", "--partitions", 4))
    await rig.worker()
    assert "give each its own --data-dir" in await refusal(rig.launch())


async def test_an_unreachable_broker_gives_one_line(trueup):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        process = trueup.start("run", "-b", f"127.0.0.1:{deaf.getsockname()[1]}")
        assert "cannot reach Kafka" in await refusal(process)
    assert len(process.stderr.splitlines()) == 1


@pytest.mark.kafka
async def test_with_no_broker_set_it_runs_a_local_kafka_and_stops_it_again(trueup, tmp_path):
    worker = trueup.start("run", "--partitions", 2)
    await worker.logged("Ready:", timeout=240)
    connection = Connection(running_broker(tmp_path / "trueup-data"))
    assert await events_partitions(connection) == 2

    hasty = trueup.start("run", *flags(connection), "--data-dir", "b", "--session-timeout", 1)
    assert "refuses a --session-timeout of 1 s" in await refusal(hasty)

    assert await worker.stop() == 0
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", int(connection.brokers.split(":")[1]))) != 0
