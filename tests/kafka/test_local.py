import signal
import socket

import pytest

from tests.support.records import read_records
from tests.support.waiting import eventually
from trueup.kafka import local
from trueup.kafka.connection import Connection
from trueup.kafka.local import LocalBroker, running_broker
from trueup.kafka.topics import ensure_topics


def listening(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


async def started(trueup):
    process = trueup.start("broker", "--data-dir", "a dir")
    await process.logged("is listening on", timeout=240)
    return process, await eventually(lambda: process.stdout.strip())


@pytest.mark.kafka
async def test_the_broker_keeps_its_records_and_never_outlives_its_command(trueup, tmp_path):
    first, address = await started(trueup)
    assert running_broker(tmp_path / "a dir") == address
    connection = Connection(address)
    await ensure_topics(connection, 1)
    async with connection.producer() as producer:
        await producer.send_and_wait(connection.topics.events, b"kept")

    rival = await trueup.run("broker", "--data-dir", "a dir")
    assert (rival.returncode, "already running" in rival.stderr) == (2, True)

    await first.stop(signal.SIGKILL)
    await eventually(lambda: not listening(address), "the orphaned Kafka to end")
    assert running_broker(tmp_path / "a dir") is None

    second, address = await started(trueup)
    records = await eventually(lambda: read_records(Connection(address), connection.topics.events))
    assert [record.value for record in records] == [b"kept"]
    assert await second.stop() == 0
    assert not listening(address)


async def test_a_port_in_use_gives_one_line(trueup, broker):
    process = await trueup.run("broker", "--port", broker.port)
    assert process.returncode == 2
    assert process.stderr == f"trueup: cannot listen on {broker.address}: the port is in use or reserved\n"


@pytest.mark.kafka
def test_a_restart_waits_for_the_port_that_a_dying_server_still_holds(tmp_path, monkeypatch):
    dying, free_port = socket.create_server(("127.0.0.1", 0)), local.free_port
    port = dying.getsockname()[1]
    (tmp_path / "kafka").mkdir()
    (tmp_path / "kafka" / "port").write_text(str(port))

    def try_and_then_let_go(preferred=0):
        with dying:
            return free_port(preferred)

    monkeypatch.setattr(local, "free_port", try_and_then_let_go)
    with LocalBroker(tmp_path) as broker:
        assert broker.port == port
        assert listening(broker.address)
