"""Follows Kafka for the page. While it cannot, the last snapshot stays, and the page says why."""

import asyncio
import logging
import time
from dataclasses import dataclass
from typing import NoReturn

from aiokafka import TopicPartition

from trueup.dashboard.recent_commands import KEPT, RecentCommands
from trueup.dashboard.trend import Trend
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.messages import printable
from trueup.operate.findings import RecentFindings
from trueup.operate.link import Link, open_link
from trueup.operate.state import State, follow_state
from trueup.operate.status import KafkaFacts, ask_kafka, old_shards

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.5
_RETRY_SECONDS = 2.0
_FETCH_WAIT_MS = 200


@dataclass
class Snapshot:
    state: State
    kafka: KafkaFacts
    commands: RecentCommands
    findings: RecentFindings


class Watcher:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.snapshot: Snapshot | None = None
        self.loading: float | None = None
        """The share of the changelogs that is read, while they are read from the start."""
        self.error: str | None = None
        self.trend = Trend()

    async def run(self) -> NoReturn:
        while True:
            try:
                async with open_link(self.connection) as link:
                    await self._follow(link)
            except TrueupError as error:
                if str(error) != self.error:
                    log.warning("%s; trying again", printable(str(error)))
                self.error, self.loading = str(error), None
            await asyncio.sleep(_RETRY_SECONDS)

    async def _follow(self, link: Link) -> NoReturn:
        """From the start each time: after a long outage, deletions may have been compacted away."""
        actions = [TopicPartition(link.topics.actions, number) for number in range(link.layout.partitions)]
        async with follow_state(link, self._on_progress, _FETCH_WAIT_MS) as state:
            starts, ends, latest = await link.starts(actions), await link.ends(actions), RecentCommands()
            findings = RecentFindings(link)
            recent = {each: max(starts[each], ends[each] - KEPT) for each in actions}
            async with link.tail(recent, _FETCH_WAIT_MS) as commands:
                while True:
                    async for batches in commands.until(await link.ends(actions)):
                        for partition, records in batches.items():
                            latest.add(records)
                            await commands.keep_within(partition, KEPT)
                    await state.catch_up()
                    found = await ask_kafka(link, state, findings, read_backlog=False)
                    self.snapshot = Snapshot(state, found, latest, findings)
                    self.loading = self.error = None
                    if not old_shards(state):
                        self.trend.add(time.time(), state.total_drift())
                    await asyncio.sleep(_ROUND_SECONDS)

    def _on_progress(self, share: float) -> None:
        self.loading, self.error = share, None
