"""Put questions to Kafka until they are answered."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Generic, TypeVar

from aiokafka import errors

from trueup.errors import TrueupError

log = logging.getLogger(__name__)

REFUSALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
    errors.MessageSizeTooLargeError,
)
"""What trying again cannot mend."""

# A frozen broker never answers, and a new client learns who has taken its place.
_ANSWER_SECONDS = 4
_RETRY_SECONDS = 0.25

_Client = TypeVar("_Client")
_Answer = TypeVar("_Answer")


async def cancel(task: asyncio.Task[None]) -> None:
    # More than once, since aiokafka can swallow a cancellation.
    while task.cancel():
        await asyncio.wait([task], timeout=_ANSWER_SECONDS)


class Asker(Generic[_Client]):
    """Keeps one client, which it replaces after any failure."""

    def __init__(self, connect: Callable[[], AbstractAsyncContextManager[_Client]]) -> None:
        self._connect = connect
        self._client: _Client | None = None
        self._open = AsyncExitStack()
        self._turn = asyncio.Lock()

    async def ask(self, question: Callable[[_Client], Awaitable[_Answer]]) -> _Answer:
        async with self._turn:
            while True:
                try:
                    if self._client is None:
                        self._client = await self._open.enter_async_context(self._connect())
                    async with asyncio.timeout(_ANSWER_SECONDS):
                        return await question(self._client)
                except REFUSALS:
                    raise
                except (errors.KafkaError, TrueupError, TimeoutError) as error:
                    log.debug("Kafka did not answer: %r", error)
                await self.aclose()
                await asyncio.sleep(_RETRY_SECONDS)

    async def aclose(self) -> None:
        self._client = None
        await self._open.aclose()
