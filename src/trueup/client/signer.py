"""Signs a node's events, and writes them to the nodes topic. Not public."""

import asyncio
import secrets
import time
from collections.abc import Iterator, Sequence

from trueup.client.node_key import PrivateKey
from trueup.client.sender import Outgoing, Sender, checked_encoding
from trueup.errors import TrueupError
from trueup.log import node_records
from trueup.messages import Event
from trueup.messages.limits import MAX_RECORD_BYTES
from trueup.messages.signing import FRESH_MS, key_id


class Signer:
    """It dates records by the broker's clock, which each acknowledgement tells, so the node's own may be wrong."""

    def __init__(self, sender: Sender, topic: str, key: PrivateKey) -> None:
        self._sender, self._topic, self._key = sender, topic, key
        self._key_id = key_id(key.public).encode()
        self._turn = asyncio.Lock()
        self._session, self._sent, self._clock_offset = "", 0, 0.0

    async def start(self) -> None:
        self._session, self._sent = secrets.token_hex(8), 0
        await self._send([])

    async def publish(self, events: Sequence[Event]) -> list[int]:
        try:
            encoded = [checked_encoding(node_records.own_word(event, self._key.node)) for event in events]
        except ValueError as error:
            raise TrueupError(f"nothing was sent: {error}") from None
        times: list[int] = []
        async with self._turn:
            for some in _in_records(encoded):
                self._sent = max(self._sent + 1, round(time.monotonic() * 1000 + self._clock_offset))
                entered = await self._send(some)
                if abs(entered - self._sent) > FRESH_MS:
                    # The workers refuse it, and an inventory must not follow a status that was lost.
                    raise self._sender.fail("the broker's clock has jumped, or this machine was suspended")
                times += [entered] * len(some)
        return times

    async def _send(self, events: list[bytes]) -> int:
        value = node_records.encode_report(self._topic, self._session, self._sent, events)
        headers = [
            (node_records.KEY_HEADER, self._key_id),
            (node_records.SIGNATURE_HEADER, self._key.secret.sign(value).hex().encode()),
        ]
        record = Outgoing(self._topic, 0, self._key.node.encode(), value, barrier=True, headers=headers)
        (entered,) = await self._sender.send([record])
        self._clock_offset = entered - time.monotonic() * 1000
        return entered


def _in_records(events: list[bytes]) -> Iterator[list[bytes]]:
    some: list[bytes] = []
    size = 0
    for event in events:
        if some and (len(some) == node_records.MAX_EVENTS or size + len(event) > MAX_RECORD_BYTES):
            yield some
            some, size = [], 0
        some.append(event)
        size += len(event)
    if some:
        yield some
