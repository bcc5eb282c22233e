"""The client."""

import os
from collections.abc import Mapping
from contextlib import aclosing, closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NoReturn, Self

from trueup.client.following import bookmarks_after, connecting, reading, require_topic
from trueup.client.ledger import Ledger
from trueup.client.node_key import PrivateKey
from trueup.client.pauses import Pauses
from trueup.client.receiver import Filter, Handler, read_command, receive
from trueup.client.sender import Outgoing, Sender, checked_encoding
from trueup.client.signer import Signer
from trueup.kafka.connection import Connection
from trueup.kafka.partitioning import job_partitioner
from trueup.messages import Event, Inventory, Sync

TIMEOUT = 30.0


class Client:
    """One program's connection to trueup's topics. Open it with `async with`.

    `properties` are Kafka properties under kcat's names. `timeout` is how many seconds a `publish` may take.
    With `node_key`, the file of a node's key, it speaks only for that node, and signs what it sends.
    """

    def __init__(
        self,
        brokers: str,
        prefix: str = "trueup",
        properties: Mapping[str, str] | None = None,
        *,
        timeout: float = TIMEOUT,
        node_key: str | os.PathLike[str] | None = None,
    ) -> None:
        self._connection = Connection(brokers, prefix, properties)
        self._sender = Sender(self._connection, timeout)
        self._partition_of = job_partitioner(1)
        self._signer = None
        if node_key is not None:
            self._signer = Signer(self._sender, self._connection.topics.nodes, PrivateKey.read(node_key))

    async def __aenter__(self) -> Self:
        topics = self._connection.topics
        partitions = await require_topic(self._connection, topics.nodes if self._signer else topics.events)
        self._partition_of = job_partitioner(partitions)
        with connecting():
            await self._sender.start()
        if self._signer:
            try:
                await self._signer.start()
            except BaseException:
                await self._sender.stop()
                raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._sender.stop()

    async def publish(self, *events: Event) -> list[datetime]:
        """Send events in order, and return the broker's time for each once all are acknowledged.

        A sync or an inventory first waits for all that this client has sent before it. After `Unreachable`
        every later call fails too: open the client again, and send everything afresh.
        """
        if self._signer:
            times = await self._signer.publish(events)
        else:
            times = await self._sender.send([self._outgoing(event) for event in events])
        return [datetime.fromtimestamp(time / 1000, UTC) for time in times]

    async def serve(
        self, handler: Handler, *, only: Filter, ledger: str | os.PathLike[str] | None = None
    ) -> NoReturn:
        """Call `handler` with each command that `only` chooses, one at a time, and acknowledge it.

        It is called once for an id, or once for each try of a kill or a probe, and never after the command has
        expired or a pause has overtaken it. `ledger` is a file that makes this hold over restarts.
        """
        with closing(Ledger(Path(ledger) if ledger else None)) as memory:
            topic = self._connection.topics.actions
            async with (
                reading(self._connection, topic, memory.bookmarks()) as reader,
                aclosing(Pauses(self._connection)) as pauses,
            ):
                async for batch in reader.batches():
                    for record in batch:
                        command = read_command(record.value)
                        if command and only(command):
                            paused = partial(pauses.overtook, command, record)
                            if ack := await receive(command, handler, memory, paused):
                                await self.publish(ack)
                    memory.save_bookmarks(bookmarks_after(batch))
        raise AssertionError("a topic has no end")

    def _outgoing(self, event: Event) -> Outgoing:
        topics, key = self._connection.topics, event.key
        topic, partition = (
            (topics.events, self._partition_of(key)) if event.topic == "events" else (topics.cluster, 0)
        )
        barrier = isinstance(event, Sync | Inventory)
        return Outgoing(topic, partition, key.encode(), checked_encoding(event), barrier)


def client_for(connection: Connection) -> Client:
    return Client(connection.brokers, connection.prefix, connection.properties, node_key=connection.node_key)
