"""Chooses one leader among a bridge's copies: whichever Kafka gives the one partition of the cluster topic."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import NoReturn

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError
from aiokafka.structs import OffsetAndMetadata

from trueup.bridges.runtime.sending import now_millis
from trueup.bridges.sdk import to_millis
from trueup.client import Client, Unreachable
from trueup.client.following import connecting
from trueup.client.receiver import Filter, Handler
from trueup.client.service import first_to_end
from trueup.kafka.connection import Connection, close
from trueup.messages import Command, Event

log = logging.getLogger(__name__)

_GROUP_OPTIONS = {"session_timeout_ms": 10_000, "heartbeat_interval_ms": 1000, "auto_offset_reset": "latest"}
_FENCE_SECONDS = 30


class _Terms(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer
        self.changed = asyncio.Event()
        self.leads = False

    def on_partitions_revoked(self, revoked: object) -> None:
        self.leads = False
        self.changed.set()

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self.leads = bool(assigned)
        self.changed.set()
        if not assigned:
            log.info("Another copy leads, so this one stands by to sync and to act")


class _Leader(Client):
    """Before it writes or acts, Kafka confirms that it still leads: it may have been frozen for any time."""

    def __init__(self, connection: Connection, consumer: AIOKafkaConsumer, acted_until: int) -> None:
        super().__init__(connection.brokers, connection.prefix, connection.properties)
        self._consumer, self._token = consumer, TopicPartition(connection.topics.cluster, 0)
        self._inherited = self._acted_until = acted_until

    async def _confirm(self) -> None:
        try:
            async with asyncio.timeout(_FENCE_SECONDS):
                await self._consumer.commit({self._token: OffsetAndMetadata(0, str(self._acted_until))})
        except (CommitFailedError, IllegalStateError):
            # The rebalance that is coming ends this term.
            await asyncio.sleep(_FENCE_SECONDS)
            raise Unreachable("this copy no longer leads") from None
        except (KafkaError, TimeoutError) as error:
            raise Unreachable(f"cannot confirm that this copy leads: {error!r}") from None

    async def publish(self, *events: Event) -> list[datetime]:
        await self._confirm()
        return await super().publish(*events)

    async def serve(
        self, handler: Handler, *, only: Filter, ledger: str | os.PathLike[str] | None = None
    ) -> NoReturn:
        """The last leader's ledger is on its own disk. trueup tries again whatever is skipped and still called for."""

        async def handle(command: Command) -> None:
            await self._confirm()
            await handler(command)
            self._acted_until = max(self._acted_until, to_millis(command.time))

        def is_new(command: Command) -> bool:
            return only(command) and to_millis(command.time) > self._inherited

        await super().serve(handle, only=is_new, ledger=ledger)


async def when_leading(
    connection: Connection, lead: Callable[[Client], Awaitable[None]], applies: bool
) -> None:
    """Run `lead` afresh in each term that this copy gets. Any copy's coming or going ends a term."""
    group, token = f"{connection.prefix}.bridge-leader", TopicPartition(connection.topics.cluster, 0)
    # The member whose name sorts first gets the partition, so a copy that watches never holds up one that acts.
    name = f"{connection.properties.get('client.id', 'trueup')}-{'applies' if applies else 'watches'}"
    named = Connection(connection.brokers, connection.prefix, connection.properties | {"client.id": name})
    consumer = named.new_consumer(group_id=group, **_GROUP_OPTIONS)
    terms = _Terms(consumer)

    async def term() -> None:
        with connecting():
            async with connection.admin() as admin:
                noted = (await admin.list_consumer_group_offsets(group, partitions=[token])).get(token)
        acted_until = int(noted.metadata) if noted and (noted.metadata or "").isdecimal() else 0
        # A time ahead of ours came from a wrong clock, and would silence every command until then.
        async with _Leader(connection, consumer, min(acted_until, now_millis())) as leader:
            await lead(leader)

    async def serve_terms() -> None:
        while True:
            terms.changed.clear()
            await first_to_end(terms.changed.wait(), *([term()] if terms.leads else []))

    async def stay_in_group() -> None:
        with connecting():
            while True:
                await consumer.getmany(timeout_ms=1000)

    with connecting():
        await connection.start(consumer)
    try:
        consumer.subscribe([token.topic], listener=terms)
        await first_to_end(serve_terms(), stay_in_group())
    finally:
        await close(consumer)
