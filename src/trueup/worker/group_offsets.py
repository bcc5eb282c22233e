"""What the owners of other shards have committed. A group offset is part of its shard's transaction."""

import asyncio
import logging
import time
from collections.abc import Callable
from hashlib import blake2b

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.structs import OffsetAndMetadata

from trueup.log.shards import CLUSTER, Shard
from trueup.worker.asking import Asker
from trueup.worker.context import Context

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_RELAY_SECONDS = 30
_COMPLAINT_SECONDS = 30


class GroupOffsets:
    """Each offset's metadata is the signature in its shard's head, and so tells how far the switch has come."""

    def __init__(self, context: Context, consumer: Asker[AIOKafkaConsumer]) -> None:
        self._context = context
        self._admin = Asker(context.connection.admin)
        self._consumer = consumer

    async def signatures(self) -> set[str]:
        """Of all shards. One that has none gives the empty text."""
        return {each.metadata or "" for each in await self._committed(self._context.shards)}

    async def any_has_read(self) -> bool:
        return any(each.offset > 0 for each in await self._committed(self._context.shards))

    async def new_signature(self) -> str:
        """Owners that ask at the same time agree, and a mirror of the topics gets another."""
        cluster = await self._admin.ask(lambda admin: admin.describe_cluster())
        name = f"{cluster['cluster_id']} {self._context.connection.prefix}"
        return blake2b(name.encode(), digest_size=8).hexdigest()

    async def await_cluster_stage(self, on_wait: Callable[[], None]) -> None:
        """Wait until it has forwarded all that it can now read, and what the nodes have signed."""
        await self._await_relay(on_wait)
        source = self._source(CLUSTER)
        end = (await self._consumer.ask(lambda consumer: consumer.end_offsets([source])))[source]
        complain_at = time.monotonic() + _COMPLAINT_SECONDS
        while (await self._committed([CLUSTER]))[0].offset < end:
            on_wait()
            if time.monotonic() > complain_at:
                log.warning("Holding commands until %s has read to offset %d", CLUSTER, end)
                complain_at += _COMPLAINT_SECONDS
            await asyncio.sleep(_POLL_SECONDS)

    async def _await_relay(self, on_wait: Callable[[], None]) -> None:
        """Not for ever, since any node can fill that topic."""
        source, group = TopicPartition(self._context.connection.topics.nodes, 0), self._context.group
        end, deadline = None, time.monotonic() + _RELAY_SECONDS
        while time.monotonic() < deadline:
            # Asked for by name, a topic that the worker has no right to would be an error.
            relayed = (await self._admin.ask(lambda admin: admin.list_consumer_group_offsets(group))).get(
                source
            )
            if relayed is None:
                return
            if end is None:
                end = (await self._consumer.ask(lambda consumer: consumer.end_offsets([source])))[source]
            if relayed.offset >= end:
                return
            on_wait()
            await asyncio.sleep(_POLL_SECONDS)

    async def aclose(self) -> None:
        await self._admin.aclose()

    async def _committed(self, shards: list[Shard]) -> list[OffsetAndMetadata]:
        sources, group = [self._source(shard) for shard in shards], self._context.group
        found = await self._admin.ask(lambda admin: admin.list_consumer_group_offsets(group, None, sources))
        return [found.get(source, OffsetAndMetadata(-1, "")) for source in sources]

    def _source(self, shard: Shard) -> TopicPartition:
        return TopicPartition(self._context.source(shard.stage), shard.partition)
