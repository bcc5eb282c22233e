"""Keeps trueup's Kafka clients working while a broker is frozen, or cut off without a word.

aiokafka 0.14.0 gives such a broker 40 s each time that it turns to it: for the first contact, for metadata, and
for any request. While it waits to connect to one broker it connects to no other, and until a request has failed it
does not ask whether the leader has changed.
"""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.cluster import ClusterMetadata
from aiokafka.conn import CloseReason
from aiokafka.errors import KafkaConnectionError, KafkaError, RequestTimedOutError
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import BrokerMetadata

from trueup.kafka.logins import login_is_due, patch_logins, renew_login

log = logging.getLogger("aiokafka")

_T = TypeVar("_T")
Node = int | str

_HEAD_START_SECONDS = 0.5
# Above the longest wait of a fetch, so that an idle consumer asks for nothing more.
_SUSPICION_SECONDS = 1.0


def fail_over(client: AIOKafkaClient) -> None:
    """Only this client behaves differently, since `trueup.client` shares its process with other people's."""
    patch_logins()
    client.__class__ = _Client
    client._connecting = defaultdict(asyncio.Lock)


class _Client(AIOKafkaClient):  # type: ignore[misc]
    _get_conn_lock = nullcontext()
    _connecting: defaultdict[tuple[Node, int], asyncio.Lock]
    _last_to_answer: Node | None = None
    _sync_task: asyncio.Task[None] | None

    async def bootstrap(self) -> None:
        seeds = {
            f"seed-{number}": BrokerMetadata(f"seed-{number}", host, port, None)
            for number, (host, port, _) in enumerate(self.hosts)
        }
        self.cluster._bootstrap_brokers = seeds
        # Asking for no topic keeps this short. The second round finds a broker that answers where it says it is.
        if not await self._ask_any(list(seeds), self.cluster, []):
            raise KafkaConnectionError(f"Unable to bootstrap from {self.hosts}")
        for seed in seeds:
            if connection := self._conns.pop((seed, ConnectionGroup.DEFAULT), None):
                connection.close()
        if len(self.cluster.brokers()) > 1:
            await self._ask_any(self._nodes(), self.cluster, [])
        self._sync_task = self._sync_task or asyncio.create_task(self._md_synchronizer())

    def get_random_node(self) -> Node | None:
        """For a request that any broker can serve."""
        return self._last_to_answer if self._last_to_answer in self._nodes() else super().get_random_node()

    async def send(self, node_id: Node, request: Any, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        try:
            return await self._while_listed(node_id, super().send(node_id, request, group=group))
        except TimeoutError:
            if connection := self._conns.get((node_id, group)):
                connection.close(reason=CloseReason.CONNECTION_TIMEOUT)
            raise RequestTimedOutError from None

    async def _get_conn(self, node_id: Node, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        if not any(broker.nodeId == node_id for broker in self.cluster.brokers()):
            # One that is cut off from only the other brokers still answers, as the leader that it no longer is.
            self.force_metadata_update()
            return None
        connection = self._conns.get((node_id, group))
        if connection is not None and connection.connected() and not login_is_due(connection):
            return connection
        try:
            return await self._while_listed(node_id, self._connect(node_id, group))
        except TimeoutError:
            return None

    async def _connect(self, node: Node, group: int) -> Any:
        async with self._connecting[node, group]:
            if (connection := self._conns.get((node, group))) and login_is_due(connection):
                await renew_login(connection)
            return await super()._get_conn(node, group=group)

    async def _while_listed(self, node: Node, answer: Awaitable[_T]) -> _T:
        """Wait for a broker until the others stop listing it, which they do once Kafka has moved its work.

        If they stop listing another, this one may be waiting for that, as a leader does for a transaction's
        coordinator. It would for 30 s, but a new request is served at once.
        """
        timer: asyncio.TimerHandle

        def check(before: set[Node]) -> None:
            nonlocal timer
            listed = set(self._nodes())
            if node not in listed:
                wait.reschedule(0)
            elif before - listed:
                wait.reschedule(self._loop.time() + 2 * _SUSPICION_SECONDS)
            else:
                self.force_metadata_update()
                timer = self._loop.call_later(_SUSPICION_SECONDS, check, listed)

        async with asyncio.timeout(None) as wait:
            timer = self._loop.call_later(_SUSPICION_SECONDS, check, set())
            try:
                return await answer
            finally:
                timer.cancel()

    async def _metadata_update(self, cluster: ClusterMetadata, topics: set[str] | None) -> bool:
        return await self._ask_any(self._nodes(), cluster, list(topics) if topics else None)

    async def _ask_any(self, nodes: list[Node], cluster: ClusterMetadata, topics: list[str] | None) -> bool:
        async def ask(node: Node) -> bool:
            if (connection := await self._get_conn(node)) is None:
                return False
            try:
                metadata = await connection.send(MetadataRequest(topics))
            except (KafkaError, TimeoutError) as error:
                log.warning("Unable to get metadata from %s: %s", node, error)
                return False
            if metadata.brokers:
                cluster.update_metadata(metadata)
                self._last_to_answer = node
            return bool(metadata.brokers)

        return await _any_succeeds(ask, nodes)

    def _nodes(self) -> list[Node]:
        nodes = [broker.nodeId for broker in self.cluster.brokers()]
        return random.sample(nodes, len(nodes))


async def _any_succeeds(ask: Callable[[Node], Coroutine[Any, Any, bool]], nodes: Sequence[Node]) -> bool:
    """Try each in turn, and go on to the next without giving up on one that is slow."""
    untried = list(nodes)
    trying: set[asyncio.Task[bool]] = set()
    try:
        while untried or trying:
            if untried:
                trying.add(asyncio.create_task(ask(untried.pop(0))))
            patience = _HEAD_START_SECONDS if untried else None
            done, trying = await asyncio.wait(trying, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if any(task.result() for task in done):
                return True
        return False
    finally:
        for task in trying:
            task.cancel()
