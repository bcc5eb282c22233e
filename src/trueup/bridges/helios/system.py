"""Helios's own Kafka topics."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote

from trueup.bridges.helios.translation import HeliosTranslation
from trueup.bridges.sdk import Update
from trueup.bridges.sdk.live import ClusterIdentity, KafkaCluster, Plan, Refused, Sink, System, TopicReader
from trueup.messages import Command


class Helios(System):
    """The topics' history stands in for a listing."""

    def __init__(self, kafka: KafkaCluster, topics: tuple[str, ...]) -> None:
        self._topics = TopicReader(kafka, topics)
        self.name = f"Helios's topics at {kafka.brokers}"
        self._translation: HeliosTranslation

    @asynccontextmanager
    async def connect(self, epoch: int, patience: float) -> AsyncIterator[HeliosTranslation]:
        self._translation = HeliosTranslation(epoch, patience)
        async with self._topics.opened():
            if self._topics.lost_start:
                self._translation.stop_reaping()
            yield self._translation

    async def identity(self) -> ClusterIdentity:
        return self._topics.identity

    async def list_all(self, sink: Sink) -> None:
        history: list[Update] = []
        while not await self._topics.reached_ends():
            for record in await self._topics.fetch():
                for part in [record] if isinstance(record, str) else self._translation.read(record):
                    if isinstance(part, Update):
                        history.append(part)
                    else:
                        sink.unreadable(part)
        # The topics have no keys, so one task's events are spread over the partitions.
        history.sort(key=lambda update: update.position, reverse=True)
        while history:
            history.pop().apply()
            self._translation.take_events()

    async def follow(self, sink: Sink) -> None:
        await self.list_all(sink)
        sink.end_listing()
        while True:
            for record in await self._topics.fetch():
                if isinstance(record, str):
                    sink.unreadable(record)
                else:
                    sink.changed(record)

    async def catch_up(self, sink: Sink) -> bool:
        """Measured against the ends as they were at the last check, since busy topics are always a little ahead."""
        reached = await self._topics.reached_ends()
        await self._topics.find_ends()
        return reached

    async def plan(self, command: Command) -> Plan:
        job, host = quote(command.job or "", safe=":"), quote(command.node or "")
        if command.action == "place":
            return Plan(f"PUT /hosts/{host}/jobs/{job} with the goal START")
        if command.action == "reap":
            return Plan(f"DELETE /jobs/{job}")
        if command.action in ("cancel", "requeue", "finalize"):
            return Plan(f"DELETE /hosts/{host}/jobs/{job}")
        if command.action == "kill":
            return Plan(f"stop the job's container on {host} with `docker kill`")
        raise Refused(f"Helios has no call for {command.action}")
