"""A Kafka cluster on loopback whose brokers can be killed, frozen and cut off, and whose clocks can be set."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.chaos.network import HOST
from trueup.kafka.local import LocalBroker, free_port

# Kafka's own waits are cut to about a third, so that a fault is soon over.
QUICK = {
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 3000,
    "controller.quorum.fetch.timeout.ms": 1500,
    "replica.lag.time.max.ms": 5000,
    "replica.fetch.backoff.ms": 200,
    "request.timeout.ms": 5000,
    "leader.imbalance.check.interval.seconds": 10,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 2000,
}


def find_faketime():
    found = [each for place in ("lib*", "lib/*") for each in Path("/usr").glob(f"{place}/faketime/*MT.so.1")]
    assert found, "stepping the clocks needs libfaketime: `make chaos` installs it"
    return found[0]


class Broker(LocalBroker):
    """Clients and the other brokers reach it only through its relays."""

    def __init__(self, cluster, number, directory, network, faketime):
        super().__init__(directory / f"broker-{number}")
        self.number = number
        self._cluster, self._faketime = cluster, faketime
        if faketime:
            # Before this, the group coordinator can hang when the clock steps back (KAFKA-19888).
            self.version = "4.1.2"
        self._clock = directory / f"clock-{number}"
        self._controller_port = 0
        self.public = network.relay(self, lambda: self.port)
        self.voter = network.relay(self, lambda: self._controller_port)
        self.set_clock(0)

    @property
    def pid(self):
        """Java's, not its wrapper's."""
        return psutil.Process(self._process.pid).children()[0].pid

    @contextmanager
    def frozen(self):
        java = psutil.Process(self.pid)
        java.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            java.send_signal(signal.SIGCONT)

    def set_clock(self, seconds_ahead):
        """It takes effect within a second."""
        self.ahead = seconds_ahead
        draft = self._clock.with_suffix(".new")
        draft.write_text(f"{seconds_ahead:+d}\n")
        draft.replace(self._clock)

    def _choose_port(self):
        return free_port()

    def _settings(self):
        brokers, self._controller_port = self._cluster.brokers, free_port()
        copies = len(brokers)
        return {
            **super()._settings(),
            **QUICK,
            "node.id": self.number,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{self._controller_port}",
            "advertised.listeners": f"PLAINTEXT://{self.public},CONTROLLER://{self.voter}",
            "controller.quorum.voters": ",".join(f"{each.number}@{each.voter}" for each in brokers),
            "offsets.topic.replication.factor": copies,
            "transaction.state.log.num.partitions": copies,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": max(1, copies - 1),
            "min.insync.replicas": max(1, copies - 1),
        }

    def _spawn(self, command, lock):
        if self._faketime and "kafka.Kafka" in command:
            command = [
                "env",
                f"LD_PRELOAD={self._faketime}",
                f"FAKETIME_TIMESTAMP_FILE={self._clock}",
                "FAKETIME_CACHE_DURATION=1",
                # A real step leaves the monotonic clock alone, and Java's timed waits depend on that.
                "FAKETIME_DONT_FAKE_MONOTONIC=1",
                "FAKETIME_FORCE_MONOTONIC_FIX=0",
                *command,
            ]
        return super()._spawn(command, lock)


class Cluster:
    def __init__(self, size, directory, network, *, clocks):
        faketime = find_faketime() if clocks else None
        self.brokers = [Broker(self, number, directory, network, faketime) for number in range(size)]
        for broker in self.brokers:
            broker.cluster_id = self.brokers[0].cluster_id
        self.addresses = ",".join(broker.public for broker in self.brokers)

    def start(self, brokers):
        """Together, since none is ready before most of them run."""
        with ThreadPoolExecutor() as threads:
            list(threads.map(Broker.start, brokers))

    def others(self, broker):
        return [each for each in self.brokers if each is not broker]

    def __enter__(self):
        try:
            self.start(self.brokers)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self.brokers:
            broker.kill()
