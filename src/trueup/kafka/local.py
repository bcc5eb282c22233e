"""A real Apache Kafka on loopback, for a first try, the demo and the tests."""

import base64
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from trueup.errors import TrueupError
from trueup.kafka import exit_with_parent, locks
from trueup.kafka.distribution import KAFKA_VERSION, find_java, kafka_jars

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
_START_SECONDS = 120
_PORT_SECONDS = 5
_JVM_OPTIONS = (
    "-Xms64m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
_READY = "Kafka Server started"
_SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "log.cleaner.dedupe.buffer.size": str(32 << 20),
    "log.index.size.max.bytes": str(1 << 20),
    "num.io.threads": "4",
    "num.network.threads": "2",
}


def running_broker(data_dir: Path) -> str | None:
    """The address of the local Kafka that is running in this data directory, if one is."""
    home = data_dir / "kafka"
    with suppress(OSError):
        if locks.is_held(home / "ready.lock"):
            return f"{HOST}:{int((home / 'port').read_text())}"
    return None


def free_port(preferred: int = 0) -> int | None:
    """`preferred` if nothing listens there; with no preference, any port that is free."""
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((HOST, preferred))
        return int(probe.getsockname()[1])
    return None


def _once_free(port: int) -> int | None:
    """A server that was killed holds its port a little longer than its locks."""
    deadline = time.monotonic() + _PORT_SECONDS
    while (free := free_port(port)) is None and time.monotonic() < deadline:
        time.sleep(0.05)
    return free


class LocalBroker:
    """One KRaft process that keeps its data under `data_dir`/kafka, and ends when this process does.

    With no `port` it takes the one it had last time if that is free, so that clients find it again.
    `properties` add to or replace the server's settings; a `listeners` there adds to the built-in two.
    """

    version = KAFKA_VERSION

    def __init__(
        self, data_dir: Path, port: int | None = None, properties: Mapping[str, str] | None = None
    ) -> None:
        self._home = data_dir.absolute() / "kafka"
        self._wanted_port = port
        self._properties = dict(properties or {})
        self._process: subprocess.Popen[bytes] | None = None
        self._held = ExitStack()
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        """Used only if the directory is new."""
        self.port = port or 0
        self.log_file = self._home / "server.log"

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Block until Kafka answers."""
        try:
            self._lock("owner.lock")
            # A server whose owner was killed may still be shutting down; its wrapper process holds this lock.
            server_lock = self._lock("server.lock", wait=exit_with_parent.GRACE_SECONDS + 5)
            java = [str(find_java()), *_JVM_OPTIONS, "-cp", str(kafka_jars(self.version) / "*")]
            settings = str(self._write_settings())
            if not (self._home / "data" / "meta.properties").exists():
                tool = [
                    "kafka.tools.StorageTool",
                    "format",
                    f"--cluster-id={self.cluster_id}",
                    "-c",
                    settings,
                ]
                if self._spawn([*java, *tool], server_lock).wait():
                    raise self._failure()
                self._end_process()
            self._spawn([*java, "kafka.Kafka", settings], server_lock)
            self._wait_until_ready()
            self._lock("ready.lock")
        except BaseException:
            self.stop()
            raise
        log.info("Apache Kafka %s is listening on %s", self.version, self.address)

    def stop(self) -> None:
        self._end_process()
        self._held.close()

    def kill(self) -> None:
        """End Kafka with no shutdown, as a crash would."""
        if self._process and self.running:
            os.killpg(self._process.pid, signal.SIGKILL)
        self.stop()

    def _lock(self, name: str, wait: float = 0.2) -> int:
        file = locks.acquire(self._home / name, wait=wait)
        if file is None:
            raise TrueupError(f"a local Kafka is already running in {self._home.parent}")
        return self._held.enter_context(file).fileno()

    def _choose_port(self) -> int:
        if self._wanted_port:
            port = _once_free(self._wanted_port)
        else:
            try:
                last = int((self._home / "port").read_text())
            except (OSError, ValueError):
                last = 0
            port = _once_free(last) or free_port()
        if port is None:
            raise TrueupError(f"cannot listen on {HOST}:{self._wanted_port}: the port is in use or reserved")
        return port

    def _settings(self) -> dict[str, str]:
        controller = f"{HOST}:{free_port()}"
        listeners = f"PLAINTEXT://{self.address}"
        if "listeners" in self._properties:
            listeners += f",{self._properties['listeners']}"
        return {
            **_SINGLE_NODE,
            **self._properties,
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "controller.quorum.voters": f"1@{controller}",
            # Relative to the server's working directory: a path may hold what a properties file cannot.
            "log.dirs": "data",
        }

    def _write_settings(self) -> Path:
        self.port = self._choose_port()
        (self._home / "port").write_text(str(self.port))
        path = self._home / "server.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in self._settings().items()))
        return path

    def _spawn(self, command: list[str], lock: int) -> "subprocess.Popen[bytes]":
        with self.log_file.open("wb") as output:
            # In a session of its own, so that Ctrl-C reaches the worker first and it can still commit.
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", exit_with_parent.__file__, *command],
                cwd=self._home,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[lock],
                start_new_session=True,
            )
        return self._process

    def _end_process(self) -> None:
        if self._process is not None:
            self._process.communicate()  # Closing the wrapper's input is the signal to stop.
            self._process = None

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while _READY not in self.log_file.read_text(errors="replace"):
            if not self.running or time.monotonic() > deadline:
                raise self._failure()
            time.sleep(0.05)

    def _failure(self) -> TrueupError:
        causes = re.findall(r"\w+(?:Exception|Error): (.+)", self.log_file.read_text(errors="replace"))
        cause = f": {causes[-1]}" if causes else ""
        return TrueupError(f"the local Kafka did not start{cause} (see {self.log_file})")
