"""Read a shard's input, and make sure that it is still the log that the shard has read so far."""

from contextlib import aclosing
from functools import partial

from aiokafka import AIOKafkaConsumer, TopicPartition
from faust.types import TP

from trueup.kafka.connection import Connection
from trueup.log.changelog import Head
from trueup.worker.asking import Asker
from trueup.worker.faust.inbox import Batch, Inbox, OutOfRange


class Trimmed(Exception):
    """The next record to be read is gone."""


class Replaced(Exception):
    """The partition is another one than was read so far."""


class Journal:
    """A topic that was made anew has the old one's offsets, but not its timestamps."""

    def __init__(
        self, connection: Connection, asker: Asker[AIOKafkaConsumer], source: TP, inbox: Inbox
    ) -> None:
        self._connection = connection
        self._asker = asker
        self._source = TopicPartition(*source)
        self._inbox = inbox
        self._harmless: object = None

    async def take(self, timeout: float | None) -> Batch | None:
        try:
            return await self._inbox.take(timeout)
        except OutOfRange as error:
            starts = await self._asker.ask(lambda consumer: consumer.beginning_offsets([self._source]))
            raise (Trimmed if starts[self._source] > error.args[0] else Replaced) from None

    async def check(self, head: Head) -> None:
        """The same as `prove`, at the cost of one short request: cheap enough for every commit."""
        if (time := head.last_time) is None:
            return
        answer = await self._asker.ask(lambda consumer: consumer.offsets_for_times({self._source: time}))
        found = answer.get(self._source)
        if found is None or (found.timestamp != time and found != self._harmless):
            # Retention, or a clock that has stepped back, gives such an answer too.
            await self.prove(head)
            self._harmless = found

    async def prove(self, head: Head) -> None:
        """Raises Replaced unless the record before the head's position is the one that was read there, or is gone."""
        source, last = self._source, head.position - 1

        async def is_the_same(consumer: AIOKafkaConsumer) -> bool:
            if (await consumer.end_offsets([source]))[source] <= last:
                return False
            if head.last_time is None or (await consumer.beginning_offsets([source]))[source] > last:
                return True
            consumer.assign([source])
            consumer.seek(source, last)
            record = await consumer.getone()
            return (record.offset, record.timestamp) == (last, head.last_time)

        connect = partial(self._connection.consumer, isolation_level="read_uncommitted", fetch_max_wait_ms=10)
        async with aclosing(Asker(connect)) as asker:
            if not await asker.ask(is_the_same):
                raise Replaced
