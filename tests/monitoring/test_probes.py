import asyncio
import socket
from pathlib import Path

from tests.monitoring.watched import Watched, get
from tests.support.processes import flags
from tests.support.rig import names
from tests.support.waiting import eventually
from trueup.worker.endpoints import serving
from trueup.worker.health import Health

HINDERED = [str(Path(__file__).with_name("hindered.py"))]
STUCK_AFTER = 2
READY, RECOVERING, STUCK = ("ready", 200, 200), ("recovering", 200, 503), ("stuck", 503, 503)


async def test_a_stuck_worker_is_told_from_a_recovering_one(rig, tmp_path):
    (tmp_path / "long-changelog").touch()
    worker = await Watched.at(rig.launch("a", "--stuck-after", STUCK_AFTER, program=HINDERED))
    await worker.becomes(*RECOVERING)
    await asyncio.sleep(STUCK_AFTER + 1)
    await worker.becomes(*RECOVERING)
    assert worker.values("changelog_lag_records", shard="events-0") == [1000]

    async def stuck_by(hindrance, why):
        (tmp_path / hindrance).touch()
        await rig.start_tasks(names(10))
        # On a busy machine a slow commit can look stuck for a moment, before the hindrance takes hold.
        await eventually(
            lambda: why in get(f"{worker.url}/livez").json()["why"] and worker.probes() == STUCK, why
        )
        lag = worker.total("lag_records")
        (tmp_path / hindrance).unlink()
        return lag

    await stuck_by("hang", "has not moved")
    (tmp_path / "long-changelog").unlink()
    await worker.becomes(*READY)
    await eventually(lambda: len(worker.values("lag_records")) == 4, "each shard's first commit")
    await stuck_by("block", "event loop")
    await worker.becomes(*READY)
    assert await stuck_by("deaf", "has not moved") > 0
    await worker.becomes(*READY)


def test_workers_on_one_host_take_a_port_each():
    with serving("127.0.0.1", Health(1), "a") as first, serving("127.0.0.1", Health(1), "b") as second:
        assert 'prefix="a"' in get(f"{first}/metrics").text
        assert 'prefix="b"' in get(f"{second}/metrics").text
        assert Watched(first).probes() == ("starting", 200, 503)
        assert get(f"{first}/health").status_code == 404


async def test_a_named_port_that_is_taken_is_an_error(connection, trueup):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        worker = await trueup.run("run", *flags(connection), "--metrics", address)
    assert worker.returncode == 2
    assert worker.stderr.startswith(f"trueup: cannot serve metrics on {address}: Address already in use")
