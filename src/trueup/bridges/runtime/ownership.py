"""Keeps a prefix to one cluster. Another's listing would make all the first one's work look lost or unknown."""

import logging
import time
from pathlib import Path

import orjson
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError
from pydantic import BaseModel, ValidationError

from trueup.bridges.sdk.live import ClusterIdentity
from trueup.client import TrueupError
from trueup.client.following import connecting
from trueup.client.storage import open_database
from trueup.kafka.connection import Connection
from trueup.messages import Sync

log = logging.getLogger(__name__)

_SCHEMA = "CREATE TABLE owner (owner TEXT)"
# How far back from the end of the cluster topic a bridge's sync is looked for, in ever longer steps.
_LOOK_BACK = (100, 10_000, 300_000)
_LOOK_SECONDS = 60


class Owner(BaseModel):
    system: str
    address: str
    ids: list[str] = []

    @classmethod
    def of(cls, system: str, identity: ClusterIdentity) -> "Owner":
        return cls(system=system, address=identity.address, ids=sorted(identity.ids))

    def same_as(self, other: "Owner") -> bool:
        mine, theirs = (ClusterIdentity(each.address, frozenset(each.ids)) for each in (self, other))
        return self.system == other.system and mine.same_as(theirs)


class OwnedSync(Sync):
    """The rules ignore the extra field. It tells a bridge on another machine whose prefix this is."""

    bridge: Owner


class Ownership:
    def __init__(self, path: Path, connection: Connection, system: str, take_over: bool = False) -> None:
        self._database = open_database(path, _SCHEMA, version=1)
        self._connection, self._system, self._take_over = connection, system, take_over
        self._owner: Owner | None = None

    async def claim(self, identity: ClusterIdentity) -> Owner:
        """Raises TrueupError if the prefix, or this run of the bridge, has served another cluster."""
        owner = Owner.of(self._system, identity)
        earlier = self._owner
        if earlier is None and not self._take_over:
            # Kafka's word is the later one, if another machine has taken the prefix over.
            earlier = await self._in_kafka() or self._on_disk()
        if earlier is not None and not earlier.same_as(owner):
            other = "another cluster at that address" if earlier.address == owner.address else owner.address
            raise TrueupError(
                f"the prefix {self._connection.prefix} belongs to {earlier.system} at {earlier.address}, "
                f"and this is {other}: give each cluster its own --prefix, or --take-over if it has replaced that one"
            )
        if owner != self._owner:
            with self._database:
                self._database.execute("DELETE FROM owner")
                self._database.execute("INSERT INTO owner VALUES (?)", (owner.model_dump_json(),))
        self._owner = owner
        return owner

    def close(self) -> None:
        self._database.close()

    def _on_disk(self) -> Owner | None:
        row = self._database.execute("SELECT owner FROM owner").fetchone()
        return Owner.model_validate_json(row[0]) if row else None

    async def _in_kafka(self) -> Owner | None:
        topic = self._connection.topics.cluster
        partition, deadline = TopicPartition(topic, 0), time.monotonic() + _LOOK_SECONDS
        with connecting():
            # Uncommitted, so that someone's open transaction cannot hold the reading up.
            async with self._connection.consumer(isolation_level="read_uncommitted") as consumer:
                consumer.assign([partition])
                try:
                    first = (await consumer.beginning_offsets([partition]))[partition]
                    end = stop = (await consumer.end_offsets([partition]))[partition]
                    for back in _LOOK_BACK:
                        start, found = max(first, end - back), None
                        consumer.seek(partition, start)
                        while await consumer.position(partition) < stop:
                            if time.monotonic() > deadline:
                                raise KafkaError(f"no answer in time from {topic}")
                            for record in (await consumer.getmany(timeout_ms=200)).get(partition, ()):
                                found = _owner_in(record.value) or found
                        if found or start == first:
                            return found
                        stop = start
                except TopicAuthorizationFailedError:
                    log.info("May not read %s, so only the data directory says whose prefix this is", topic)
        return None


def _owner_in(value: bytes | None) -> Owner | None:
    if value is None or b'"bridge"' not in value:
        return None
    try:
        return OwnedSync.model_validate(orjson.loads(value)).bridge
    except (orjson.JSONDecodeError, ValidationError):
        return None
