"""Where Kafka is, and the one place where clients for it are made."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from trueup.errors import TrueupError
from trueup.kafka.aiokafka_patches import patch_aiokafka
from trueup.kafka.failover import fail_over
from trueup.kafka.properties import client_arguments

CONNECT_SECONDS = 10.0
MAX_MESSAGE_BYTES = 8 << 20
"""What trueup's topics must accept: the largest event, with room for what trueup adds to it."""

# A broker that is cut off from the others goes on answering: that nothing is new, that a group's offsets have not
# moved, and that transactions must wait.
_WATCHFUL = {"metadata_max_age_ms": 5000}
# How a broker turns away a client that does not connect as its listener demands.
_HUNG_UP = ("closed", "reset", "Reset", "Broken pipe", "broken", "alert")
_ADDRESS = re.compile(r"(?P<host>\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(?P<port>[0-9]{1,5}))?", re.ASCII)
_PREFIX = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}")


@dataclass(frozen=True)
class TopicNames:
    events: str
    cluster: str
    actions: str
    findings: str
    dead_letters: str
    events_changelog: str
    cluster_changelog: str
    checkpoints: str

    @property
    def nodes(self) -> str:
        """It exists only once a node has a key."""
        return self.events.removesuffix("events") + "nodes"

    @classmethod
    def under(cls, prefix: str) -> "TopicNames":
        return cls(*(f"{prefix}.{name.replace('_', '-')}" for name in cls.__dataclass_fields__))


class Connection:
    """Brokers, a topic prefix and kcat-style properties. Making one checks them and opens nothing."""

    def __init__(
        self,
        brokers: str,
        prefix: str = "trueup",
        properties: Mapping[str, str] | None = None,
        node_key: Path | None = None,
    ) -> None:
        if not _PREFIX.fullmatch(prefix):
            raise TrueupError(f"the prefix {prefix!r} must be up to 200 letters, digits, '.', '_' and '-'")
        self.addresses = _addresses(brokers)
        self.brokers = ",".join(self.addresses)
        self.prefix = prefix
        self.properties = dict(properties or {})
        self.node_key = node_key
        """The file with which a client signs what it sends, if it speaks for one node."""
        self.topics = TopicNames.under(prefix)
        for name in ("bootstrap.servers", "metadata.broker.list"):
            if set(_addresses(self.properties.get(name, brokers))) != set(self.addresses):
                raise TrueupError(f"the Kafka property {name} names other brokers than {self.brokers}")
        self._arguments = {
            **client_arguments(self.properties, self.brokers),
            "bootstrap_servers": self.addresses,
        }

    def __repr__(self) -> str:
        return f"Connection({self.brokers!r}, {self.prefix!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A TLS context cannot be pickled."""
        return Connection, (self.brokers, self.prefix, self.properties, self.node_key)

    def no_topic(self, topic: str) -> TrueupError:
        """Kafka hides a topic from a user who has no right on it."""
        secured = self._arguments["security_protocol"] != "PLAINTEXT"
        hidden = ", or this user may not see it" if secured else ""
        when = " once a node has a key" if topic == self.topics.nodes else ""
        return TrueupError(f"no topic {topic} at {self.brokers}: `trueup run` creates it{when}{hidden}")

    def new_producer(self, **options: Any) -> AIOKafkaProducer:
        """An idempotent producer, not yet started."""
        defaults = {"enable_idempotence": True, "max_request_size": MAX_MESSAGE_BYTES}
        if "transactional_id" in options:
            defaults |= _WATCHFUL
        producer = AIOKafkaProducer(**defaults | options | self._arguments)
        fail_over(producer.client)
        return producer

    def new_consumer(self, *topics: str, **options: Any) -> AIOKafkaConsumer:
        """A consumer of committed records, not yet started. It commits no offset unless told to."""
        patch_aiokafka()
        defaults = {
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            **_WATCHFUL,
        }
        consumer = AIOKafkaConsumer(*topics, **defaults | options | self._arguments)
        fail_over(consumer._client)
        return consumer

    @asynccontextmanager
    async def producer(self, **options: Any) -> AsyncIterator[AIOKafkaProducer]:
        producer = self.new_producer(**options)
        await self.start(producer)
        try:
            yield producer
        finally:
            await close(producer)

    @asynccontextmanager
    async def consumer(self, *topics: str, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
        consumer = self.new_consumer(*topics, **options)
        await self.start(consumer)
        try:
            yield consumer
        finally:
            await close(consumer)

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        admin = AIOKafkaAdminClient(**_WATCHFUL | self._arguments)
        fail_over(admin._client)
        await self.start(admin)
        try:
            yield admin
        finally:
            await close(admin)

    async def start(self, client: Any) -> None:
        """Start an aiokafka client, or close it and say in one line why Kafka cannot be reached."""
        with _first_complaint() as complaints:
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    await client.start()
                return
            except TimeoutError:
                cause = f"no answer in {CONNECT_SECONDS:.0f} s"
            except (KafkaError, OSError) as error:
                cause = complaints[0] if complaints else str(error)
                if "IllegalSaslState" in cause:
                    cause = "that listener does not take SASL; check security.protocol"
                elif "token" not in cause and any(sign in cause for sign in _HUNG_UP):
                    cause += "; check security.protocol, and whether the broker wants a client certificate"
            except BaseException:
                await close(client)
                raise
            await close(client)
        raise TrueupError(f"cannot reach Kafka at {self.brokers}: {' '.join(cause.split())}")


async def close(client: Any, seconds: float = CONNECT_SECONDS) -> None:
    """Stop an aiokafka client. A producer would wait for ever to flush to a broker that is gone."""
    await wind_down(client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop(), seconds)


async def wind_down(closing: Coroutine[Any, Any, None], seconds: float) -> None:
    """Give aiokafka that long to close something.

    In a task of its own, since it may both swallow the caller's cancellation and let out one of its own.
    """
    task = asyncio.create_task(closing)
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if task.done() and not task.cancelled():
        with suppress(KafkaError):
            task.result()


def _addresses(brokers: str) -> list[str]:
    if "@" in brokers:
        # Nothing is quoted, since what precedes an @ may be a password.
        raise TrueupError("a broker address must be just HOST or HOST:PORT; give a user as sasl.username")
    return [_address(part.strip()) for part in brokers.split(",")]


def _address(text: str) -> str:
    match = _ADDRESS.fullmatch(text)
    if not match or not 0 < int(match["port"] or 9092) < 65536:
        raise TrueupError(f"the broker address {text!r} must be just HOST or HOST:PORT")
    return f"{match['host']}:{match['port'] or 9092}"


@contextmanager
def _first_complaint() -> Iterator[list[str]]:
    """aiokafka logs why a broker could not be reached, and raises an error that does not say."""
    complaints: list[str] = []

    def divert(record: logging.LogRecord) -> bool:
        if not str(record.msg).startswith("Unable") or not isinstance(record.args, tuple):
            return True
        complaints.append(str(record.args[-1]) or type(record.args[-1]).__name__)
        return False

    logger = logging.getLogger("aiokafka")
    logger.addFilter(divert)
    try:
        yield complaints
    finally:
        logger.removeFilter(divert)
