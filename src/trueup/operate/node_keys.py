"""Adding, listing and revoking the nodes' keys."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from trueup.client.client import client_for
from trueup.core.inspect import RELAY_KEY, Key, read_keys, read_relay
from trueup.errors import TrueupError
from trueup.log.changelog_reader import ChangelogReader
from trueup.log.shards import CLUSTER
from trueup.messages.events import NodeKey
from trueup.messages.versions import rules_of
from trueup.operate.link import Link

_POLL_SECONDS = 0.1


class Keyring:
    """The keys as the cluster stage has committed them."""

    def __init__(self, link: Link) -> None:
        self.nodes: dict[str, dict[str, Key]] = {}
        self._link, self._partition = link, link.changelog(CLUSTER)
        self._changelog = ChangelogReader(CLUSTER, self._partition.topic)
        self._names: dict[bytes, str] = {}
        self._position = self._heard_to = 0

    async def catch_up(self) -> "Keyring":
        async for records in self._link.read(self._partition, self._position):
            self._position = records[-1].offset + 1 if records else self._position
            for key, value in self._changelog.read(records).items():
                if key == RELAY_KEY and (relay := read_relay(value)):
                    self._heard_to = self._changelog.summary.broker_time(relay.heard_to)
                elif row := read_keys(key, value):
                    self._names[key], self.nodes[row.node] = row.node, row.keys
                elif key in self._names:
                    del self.nodes[self._names.pop(key)]
        return self

    def require_rules(self) -> None:
        if self._changelog.head is None:
            raise TrueupError("no worker has run under this prefix yet: start `trueup run` first")
        if not rules_of(version := self._changelog.summary.health.rules).node_keys:
            raise TrueupError(f"the workers follow version {version} of the rules, which has no keys")

    async def change(self, events: Sequence[NodeKey], seconds: float) -> str | None:
        """Returns what is not yet as it should be once that time is up, if anything."""
        async with client_for(self._link.connection) as client:
            sent = round((await client.publish(*events))[-1].timestamp() * 1000)
        if not await self._until(lambda: all(map(self._shows, events)), seconds):
            late = next(event.node for event in events if not self._shows(event))
            return f"it is in the log, but no worker has applied it to {late}; see `trueup status`"
        if not events[0].revoked and not await self._until(lambda: self._heard_to >= sent, seconds):
            topic = self._link.topics.nodes
            return f"the workers are not reading {topic}, or are behind in it; their log says why"
        return None

    def _shows(self, event: NodeKey) -> bool:
        keys = self.nodes.get(event.node, {}).values()
        return event.revoked != any(event.public_key in (None, key.public) for key in keys)

    async def _until(self, condition: Callable[[], bool], seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await asyncio.sleep(_POLL_SECONDS)
                    await self.catch_up()
        return condition()
