"""Marks the tests that need Kafka, and fails any other that starts one, so that `make test-fast` needs none."""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest

KAFKA_FIXTURES = {"broker", "kafka"}
MAY_START_KAFKA = ("kafka", "live", "containers")
ADVICE = "this test starts Kafka: use the `broker` fixture, or mark it with @pytest.mark.kafka"

# In place of Java, since that also catches a Kafka that a child process starts.
_STAND_IN = f"""#!/bin/sh
if [ "$1" = -version ]; then echo 'version "99"' >&2; exit; fi
touch "$0.started"
echo '{ADVICE}' >&2
exit 1
"""
_JAVA = pytest.StashKey[Path]()


def pytest_configure(config):
    home = tempfile.TemporaryDirectory(prefix="no-java-")
    config.add_cleanup(home.cleanup)
    java = config.stash[_JAVA] = Path(home.name, "bin", "java")
    java.parent.mkdir()
    java.write_text(_STAND_IN)
    java.chmod(0o755)


def pytest_itemcollected(item):
    if KAFKA_FIXTURES.intersection(item.fixturenames):
        item.add_marker("kafka")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if any(map(item.get_closest_marker, MAY_START_KAFKA)):
        return (yield)
    with patch.dict(os.environ, JAVA_HOME=str(item.config.stash[_JAVA].parents[1])):
        return (yield)


@pytest.fixture(autouse=True)
def _fail_if_kafka_was_started(pytestconfig):
    yield
    started = pytestconfig.stash[_JAVA].with_suffix(".started")
    if started.exists():
        started.unlink()
        pytest.fail(ADVICE, pytrace=False)
