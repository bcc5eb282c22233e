"""Send records in whole batches, and wait for each."""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder
from faust.types import TP

from trueup.kafka.connection import TopicNames

Outgoing = tuple[bytes | None, bytes | None, list[tuple[str, bytes]]]
"""Key, value and headers."""

PRODUCER_OPTIONS: Mapping[str, Any] = {
    "compression_type": "lz4",
    "max_batch_size": 512 << 10,
    "retry_backoff_ms": 20,
}

_ENDINGS = TopicNames.under("")
# Other people's programs read these topics, and some common clients have no LZ4.
_UNCOMPRESSED = (_ENDINGS.actions, _ENDINGS.findings, _ENDINGS.dead_letters, _ENDINGS.cluster)

_T = TypeVar("_T")


async def send(producer: AIOKafkaProducer, to: TP, records: Iterable[Outgoing]) -> int:
    """Returns the offset of the last record; there must be one.

    A batch leaves only once the one before it is acknowledged. Otherwise a later forward could arrive after an
    earlier one had failed, and the receiver would then drop the earlier one for good, as a repeat.
    """
    now = int(time.time() * 1000)
    batch = _new_batch(producer, to)
    for key, value, headers in records:
        if batch.append(key=key, value=value, headers=headers, timestamp=now) is None:
            await (await producer.send_batch(batch, to.topic, partition=to.partition))
            batch = _new_batch(producer, to)
            # An empty batch takes a record of any size.
            batch.append(key=key, value=value, headers=headers, timestamp=now)
    receipt = await (await producer.send_batch(batch, to.topic, partition=to.partition))
    return int(receipt.offset + batch.record_count() - 1)


def _new_batch(producer: AIOKafkaProducer, to: TP) -> BatchBuilder:
    """aiokafka sets compression for a whole producer, and one transaction writes to both kinds of topic."""
    if not to.topic.endswith(_UNCOMPRESSED):
        return producer.create_batch()
    transactional = producer._txn_manager.transactional_id is not None
    return BatchBuilder(PRODUCER_OPTIONS["max_batch_size"], 0, is_transactional=transactional)


async def send_each(producer: AIOKafkaProducer, records: Mapping[TP, Sequence[Outgoing]]) -> None:
    if records:
        await together(*(send(producer, to, some) for to, some in records.items()))


async def together(*steps: Awaitable[_T]) -> list[_T]:
    """Like `asyncio.gather`, but the first failure leaves none of the others running."""
    tasks = [asyncio.ensure_future(step) for step in steps]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
