"""Kafka is set up as docker-compose.yml has it, and the worker as the Kubernetes manifests have it."""

import asyncio
import json
import os
import re
from contextlib import contextmanager, suppress

import pytest
import yaml
from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network

from tests.containers import failures
from tests.containers.engine import ROOT, run
from tests.monitoring.watched import get
from tests.support.commands import in_background
from tests.support.records import read_json
from tests.support.rig import Rig
from tests.support.servers import free_ports
from tests.support.waiting import eventually
from trueup.kafka.connection import Connection

pytestmark = [pytest.mark.containers, pytest.mark.timeout(1200)]

KAFKA = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["kafka"]
*_, STATEFUL_SET = yaml.safe_load_all((ROOT / "deploy/kubernetes/workers.yaml").read_text())
(WORKER,) = STATEFUL_SET["spec"]["template"]["spec"]["containers"]
METRICS_PORT = WORKER["ports"][0]["containerPort"]


def expanded(text, variables):
    return re.sub(r"\$\{(\w+):-(.*?)\}", lambda match: str(variables.get(match[1], match[2])), str(text))


def log_of(container):
    return b"".join(container.get_logs()).decode()


@contextmanager
def running(container, network, port, published_port):
    # `with_bind_ports` cannot name an address, and would publish on all of them.
    container.with_network(network).ports[str(port)] = ("127.0.0.1", published_port)
    with container:
        try:
            yield container
        finally:
            print(log_of(container)[-5000:])


@pytest.fixture
def network():
    with Network() as created:
        yield created


@pytest.fixture
async def kafka(network):
    (port,) = free_ports(1)
    container = DockerContainer(expanded(KAFKA["image"], os.environ)).with_network_aliases("kafka")
    for name, value in KAFKA["environment"].items():
        container.with_env(name, expanded(value, {"KAFKA_PORT": port}))
    with running(container, network, 9092, port):
        await eventually(lambda: "Kafka Server started" in log_of(container), "Kafka", 180)
        yield Connection(f"127.0.0.1:{port}")


@pytest.fixture
def start_worker(image, network, tmp_path):
    """Each one finds the data of the one before."""
    settings = tmp_path / "kafka.properties"
    settings.write_text("bootstrap.servers=kafka:19092\n")
    settings.chmod(0o644)
    volume = run("docker", "volume", "create").strip()

    @contextmanager
    def start():
        (port,) = free_ports(1)
        confined = {"read_only": True, "cap_drop": ["ALL"]}
        container = DockerContainer(image, **confined).with_command([*WORKER["args"], "--session-timeout=6"])
        for variable in WORKER["env"]:
            container.with_env(variable["name"], variable["value"])
        container.with_volume_mapping(settings, "/etc/trueup/kafka.properties")
        container.with_volume_mapping(volume, "/data", "rw").with_tmpfs_mount("/tmp")
        with running(container, network, METRICS_PORT, port):
            yield container, f"http://127.0.0.1:{port}"

    yield start
    run("docker", "volume", "rm", volume)


async def probes_pass(url):
    def passing():
        with suppress(OSError):
            probes = ("startupProbe", "livenessProbe", "readinessProbe")
            return all(get(url + WORKER[probe]["httpGet"]["path"]).ok for probe in probes)

    await eventually(passing, "the probes", 180)


async def expect(rig, expected):
    """Play the scheduler's syncs until just these commands have come, each once."""

    async def sent():
        commands = await read_json(rig.connection, rig.topics.actions)
        first_tries = (each for each in commands if each["try"] == 1 and each["action"] != "probe")
        parts = ("action", "reason", "job", "task")
        return sorted(" ".join(each[part] for part in parts if part in each) for each in first_tries)

    async def sync():
        while await rig.send([{"type": "sync"}]):
            await asyncio.sleep(0.3)

    async def enough():
        return len(await sent()) >= len(expected)

    async with in_background(sync()):
        with suppress(AssertionError):
            await eventually(enough)
        # Longer than `grace`, so that a command too many would come.
        await asyncio.sleep(2 * failures.POLICY["grace"])
    await rig.settle()
    assert await sent() == sorted(expected)


async def test_five_failures_are_fixed_across_a_killed_container(kafka, start_worker, tmp_path):
    async with Rig.open(kafka, None, tmp_path) as rig:
        with start_worker() as (worker, url):
            await probes_pass(url)
            assert worker.exec("id -u").output == b"10001\n"
            is_compiled = b"is compiled" in worker.exec("trueup --version").output
            assert is_compiled == (os.environ.get("TRUEUP_CORE", "compiled") == "compiled")
            # The manifest starts it in shadow.
            await eventually(lambda: "in shadow" in log_of(worker), "the Ready line")
            await rig.send([failures.POLICY, {"type": "enforce", "level": "all"}])
            await rig.settle()
            await rig.send(failures.FIRST_ACT)
            await expect(rig, failures.FIRST_COMMANDS)
            worker.get_wrapped_container().kill()
            assert worker.get_wrapped_container().wait()["StatusCode"] == 137

        await rig.send(failures.SECOND_ACT)
        with start_worker() as (worker, url):
            await probes_pass(url)
            await expect(rig, failures.FIRST_COMMANDS + failures.SECOND_COMMANDS)

            audit = await asyncio.to_thread(worker.exec, "trueup audit --json")
            assert audit.exit_code == 0, audit.output.decode()
            summary = json.loads(audit.output.splitlines()[-1])
            assert summary["matched"] >= len(failures.FIRST_COMMANDS + failures.SECOND_COMMANDS)

            # It is the container's first process, which gets no signal that it has not asked for.
            worker.get_wrapped_container().stop(timeout=30)
            assert worker.get_wrapped_container().wait()["StatusCode"] == 0
            messages = [json.loads(line)["message"] for line in log_of(worker).splitlines()]
            assert not any("rebuilding" in message for message in messages)
