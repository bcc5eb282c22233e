"""Follows Kafka for the page. While it cannot, the last picture stays, and the page says why."""

import asyncio
import logging
from dataclasses import dataclass
from typing import NoReturn

from aiokafka import TopicPartition

from trueup.dashboard.recent_commands import KEPT, RecentCommands
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.messages import printable
from trueup.operate.link import Link, open_link
from trueup.operate.mirror import open_mirror
from trueup.operate.status import Survey, survey
from trueup.operate.view import View

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.5
_RETRY_SECONDS = 2.0
_FETCH_WAIT_MS = 200


@dataclass
class Picture:
    view: View
    survey: Survey
    recent_commands: RecentCommands


class Watcher:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.picture: Picture | None = None
        self.loading: float | None = None
        """The share of the changelogs that is read, while they are read from the start."""
        self.error: str | None = None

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
        async with open_mirror(link, self._on_progress, _FETCH_WAIT_MS) as mirror:
            starts, ends, recent_commands = (
                await link.starts(actions),
                await link.ends(actions),
                RecentCommands(),
            )
            recent = {each: max(starts[each], ends[each] - KEPT) for each in actions}
            async with link.tail(recent, _FETCH_WAIT_MS) as commands:
                while True:
                    async for batches in commands.until(await link.ends(actions)):
                        for partition, records in batches.items():
                            recent_commands.add(records)
                            await commands.keep_within(partition, KEPT)
                    await mirror.catch_up()
                    found = await survey(link, mirror.view, read_backlog=False)
                    self.picture, self.loading, self.error = (
                        Picture(mirror.view, found, recent_commands),
                        None,
                        None,
                    )
                    await asyncio.sleep(_ROUND_SECONDS)

    def _on_progress(self, share: float) -> None:
        self.loading, self.error = share, None
