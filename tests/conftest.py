import signal
import uuid

import pytest

from tests.support.processes import Processes
from tests.support.rig import Rig
from trueup.kafka.connection import Connection
from trueup.kafka.local import LocalBroker

pytest_plugins = ["tests.support.boxed", "tests.support.cores", "tests.support.kafka_marker"]


def pytest_configure():
    # A shell's background job ignores SIGINT, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One real Kafka for the whole run. Short sessions let takeover tests finish quickly."""
    properties = {"group.min.session.timeout.ms": "1000", "log.cleaner.backoff.ms": "500"}
    with LocalBroker(tmp_path_factory.mktemp("broker"), properties=properties) as running:
        yield running


@pytest.fixture
def connection(broker):
    """A connection with a prefix of this test's own. Its topics do not exist yet."""
    return Connection(broker.address, f"t{uuid.uuid4().hex[:10]}")


@pytest.fixture
def trueup(tmp_path):
    """Runs `trueup` commands in the test's directory, and ends them afterwards."""
    with Processes(tmp_path) as processes:
        yield processes


@pytest.fixture
async def rig(connection, trueup, tmp_path):
    """Workers on topics of this test's own, and a way to send them events."""
    async with Rig.open(connection, trueup, tmp_path) as opened:
        yield opened
