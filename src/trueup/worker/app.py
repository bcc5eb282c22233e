"""The Faust app: two topics, two agents and two tables, wired to the shards."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from aiokafka import AIOKafkaConsumer
from faust.types import TP, StreamT
from rocksdict import Cache

from trueup.kafka.aiokafka_patches import AS_PARSED
from trueup.log.shards import STAGES
from trueup.messages.events import InputTopic
from trueup.store.shard_store import Databases, rocksdb_options
from trueup.worker.assignor import Assignor
from trueup.worker.context import Context
from trueup.worker.faust import overrides
from trueup.worker.faust.inbox import Inboxes
from trueup.worker.shards import Shards

_REBALANCE_MS = 60_000
# A partition that has used up its fetch waits for the others' long poll to end, so a fetch must last a while.
_FETCH_BYTES = 4 << 20
_FETCH_WAIT_MS = 100


class Worker:
    """Faust keeps the membership and fetches. The shards process and commit."""

    def __init__(
        self, context: Context, directory: Path, on_failure: Callable[[BaseException], None]
    ) -> None:
        self._context = context
        self.app = overrides.App(
            context.group,
            broker=[f"kafka://{address}" for address in context.connection.addresses],
            store="rocksdb://",
            # Faust takes this for a format string.
            datadir=str(directory).replace("{", "{{").replace("}", "}}"),
            tabledir=directory,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            web_enabled=False,
            # Otherwise variables as common as APP_VERSION and TIMEZONE would outrank these settings.
            env={},
            Table=overrides.Table,
            TableManager=overrides.Tables,
        )
        inboxes = Inboxes(self._first_offset, self._on_inboxes_changed)
        options = rocksdb_options(Cache(context.options.cache_mb << 20))
        self.app.hooks = overrides.Hooks(
            inboxes, self._new_consumer, self._on_assignment, on_failure, options
        )
        databases = {stage: self._declare(stage) for stage in STAGES}
        self.shards = Shards(context, inboxes, databases, on_failure, self._rebalance)
        self._assignor = Assignor(context, self.shards.copies)
        self.app.on_partitions_revoked.connect(self._on_revoked)

    def _declare(self, stage: InputTopic) -> Databases:
        async def deliver(stream: StreamT[Any]) -> None:
            async for event in stream.events():
                batch = overrides.batch_in(event.message)
                batch.inbox.receive(batch)

        # Nothing is acknowledged to Faust: a position is committed with the rows that it led to.
        source, changelog = (
            self.app.topic(name, key_serializer="raw", value_serializer="raw", acks=False)
            for name in (self._context.source(stage), self._context.changelog(stage))
        )
        self.app.agent(source, name=stage)(deliver)
        table = self.app.Table(stage, key_type=bytes, value_type=bytes, changelog_topic=changelog)
        return cast(overrides.Store, cast(overrides.Table, table).data)

    def _new_consumer(self) -> AIOKafkaConsumer:
        session_ms = int(self._context.options.session_timeout * 1000)
        return self._context.connection.new_consumer(
            group_id=self._context.group,
            partition_assignment_strategy=[self._assignor],
            auto_offset_reset="none",
            fetch_max_wait_ms=_FETCH_WAIT_MS,
            max_partition_fetch_bytes=_FETCH_BYTES,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 4, 1000),
            rebalance_timeout_ms=_REBALANCE_MS,
            **AS_PARSED,
        )

    async def _first_offset(self, partition: TP) -> int:
        return (await self.app.consumer.earliest_offsets(partition))[partition]

    async def _on_revoked(self, *_: object, **__: object) -> None:
        self.shards.on_rebalance()

    async def _on_assignment(self) -> None:
        await self.shards.assign(self._assignor.roles, self._assignor.rules)

    def _on_inboxes_changed(self) -> None:
        cast(overrides.Consumer, self.app.consumer).on_inboxes_changed()

    def _rebalance(self) -> None:
        cast(overrides.Consumer, self.app.consumer).rejoin()
