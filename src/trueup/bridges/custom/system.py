"""The file's sources and actions as one running system."""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from trueup.bridges.custom.actions import ToProgram, ToTopic, plan_all
from trueup.bridges.custom.decoding import Decoder, Format
from trueup.bridges.custom.events import Jobs, jobs_of
from trueup.bridges.custom.listings import Listings
from trueup.bridges.custom.loading import Keys, Loaded
from trueup.bridges.custom.model import Endpoint
from trueup.bridges.custom.programs import run_sources
from trueup.bridges.custom.relay import Prepare, now_millis, relay
from trueup.bridges.custom.rounds import Rounds
from trueup.bridges.custom.topics import Topics, Watch
from trueup.bridges.custom.translation import CustomTranslation
from trueup.bridges.sdk import Translation, TrueupError
from trueup.bridges.sdk.live import (
    ClusterIdentity,
    Gap,
    KafkaCluster,
    Plan,
    Refused,
    SharedSystem,
    Sink,
    first_to_end,
)
from trueup.messages import Command, Event, printable

log = logging.getLogger(__name__)

_MAX_DECLARED = 200_000


class Custom(SharedSystem):
    def __init__(
        self, loaded: Loaded, kafka: KafkaCluster | None, show: Callable[[str], None] | None
    ) -> None:
        self._loaded, self._file, self._kafka, self._show = loaded, loaded.file, kafka, show
        self._directory = loaded.path.absolute().parent
        self.name = self._file.name or loaded.path.name
        self._formats: list[tuple[Keys, Format]] = []
        self._groups: dict[object, Topics] = {}
        self._actions: list[ToProgram | ToTopic] = []
        self._objection: str | None = None
        self._listings: Listings
        self._rounds: Rounds
        self._watches: list[Watch]
        self._reading: CustomTranslation
        self._patience = 0.0
        for number, source in enumerate(self._file.source):
            if source.topic is None:
                self._require_program(("source", number), source)
                continue
            cluster, format = self._open_topic(("source", number), source)
            group = source.group or f"{kafka.prefix if kafka else ''}.bridge"
            topics = self._groups.setdefault(
                (cluster.brokers, source.kafka_config, group), Topics(cluster, group)
            )
            topics.sources.setdefault(source.topic, []).append((source, Decoder(source, format)))

    def _require_program(self, keys: Keys, endpoint: Endpoint) -> None:
        name = (endpoint.command or ("",))[0]
        if not shutil.which(self._directory / name if "/" in name else name):
            raise self._loaded.mistake((*keys, "command"), f"there is no program {name}")

    def _open_topic(self, keys: Keys, endpoint: Endpoint) -> tuple[KafkaCluster, Format]:
        cluster, brokers, config = self._kafka, endpoint.brokers, endpoint.kafka_config
        try:
            # trueup's credentials are not for another cluster.
            if brokers:
                cluster = KafkaCluster.with_file(brokers, config) if config else KafkaCluster(brokers)
            if cluster is None:
                raise ValueError(f"say where {endpoint.topic} is: set brokers here, or give -b")
            cluster.check()
            self._formats.append((keys, format := Format(endpoint)))
        except (ValueError, TrueupError) as error:
            raise self._loaded.mistake(keys, str(error)) from None
        return cluster, format

    async def _load_schemas(self) -> None:
        for keys, format in self._formats:
            try:
                await format.load()
            except ValueError as error:
                raise self._loaded.mistake((*keys, "schema_file"), str(error)) from None

    async def identity(self) -> ClusterIdentity:
        """It is the first thing that a live bridge asks, so whatever is wrong with the file shows here."""
        for number, action in enumerate(self._file.action if not self._actions else ()):
            if action.topic:
                self._actions.append(ToTopic(action, *self._open_topic(("action", number), action)))
            else:
                self._require_program(("action", number), action)
                self._actions.append(ToProgram(action, self._directory))
        await self._load_schemas()
        for topics in self._groups.values():
            async with topics.kafka.admin() as admin:
                await topics.partitions(admin)
        for each in self._actions:
            if isinstance(each, ToTopic):
                async with each.kafka.admin() as admin:
                    # A misspelt topic would be created, and every command written to it lost.
                    if each.action.topic not in await admin.list_topics():
                        raise Gap(f"there is no topic {each.action.topic} at {each.kafka.brokers}")
        return ClusterIdentity(self.name, frozenset(each.topic for each in self._file.source if each.topic))

    @asynccontextmanager
    async def connect(self, epoch: int, patience: float) -> AsyncIterator[Translation]:
        if self.journal is None:
            await self._load_schemas()
            self._reading = CustomTranslation(self._file, patience, self._show)
            yield self._reading
            return
        self._patience, self._listings = patience, Listings(self._file, epoch, patience)
        self._rounds = Rounds(self._file, self._directory, self.journal, asyncio.get_running_loop().time)
        async with AsyncExitStack() as stack:
            self._watches = [
                await stack.enter_async_context(each.watched()) for each in self._groups.values()
            ]
            for each in self._actions:
                if isinstance(each, ToTopic):
                    each.producer = await stack.enter_async_context(each.kafka.producer())
            yield self._listings

    async def list_all(self, sink: Sink) -> None:
        """For `check` and `replay`. It commits nothing, and writes no dead letter."""
        records = [each for topics in self._groups.values() async for each in topics.read_all()]
        records.sort(key=lambda each: each[1].seq or (each[1].time or 0) << 20)
        for run in await run_sources(self._file.programs, self._directory):
            if run.failure:
                raise Gap(f"{run.source.name}: {run.failure}")
            records += ((run.source, *row) for row in run.rows)
        for source in self._file.source:
            self._reading.heard_from(source)
        for source, record, made in records:
            self._reading.take(source, record, made)
            if made.cause:
                sink.unreadable(f"{source.name}: {made.cause}")

    def _shares(self, patience: float) -> bool:
        """Only the leader knows the epoch, which the definition of each job that a topic names must then have."""
        return not (self._file.uses_epochs and Jobs(self._file, patience).needed)

    async def share(self, patience: float) -> None:
        jobs = Jobs(self._file, patience)

        def declaring(events: list[Event]) -> list[Event]:
            if len(jobs.declared) > _MAX_DECLARED:
                jobs.declared.clear()
            return jobs.declaring(events, now_millis())

        await (self._relay(declaring) if self._shares(patience) else asyncio.Future())

    async def follow(self, sink: Sink) -> None:
        def noting(events: list[Event]) -> list[Event]:
            self._listings.declare(jobs_of(events))
            return events

        sink.end_listing()
        await (asyncio.Future() if self._shares(self._patience) else self._relay(noting))

    async def _relay(self, prepare: Prepare) -> None:
        assert self.journal is not None
        relays = [relay(each, self._file.max_age, self.journal, prepare) for each in self._groups.values()]
        await (first_to_end(*relays) if relays else asyncio.Future())

    async def catch_up(self, sink: Sink) -> bool:
        clock = asyncio.get_running_loop().time
        began = clock()
        self._listings.begin_round()
        taken, objection = await self._rounds.run()
        for watch in self._watches if taken.whole else ():
            objection = objection or await watch.objection(now_millis())
        if taken.whole and not objection and clock() - began > self._file.max_age:
            objection = "the sources took longer than max_age to answer"
        whole = taken.whole and not objection
        if objection and objection != self._objection:
            log.warning("Sending no sync, because %s", printable(objection))
        elif whole and self._objection:
            log.info("Every source is read to its end")
        self._objection = None if whole else objection or self._objection
        self._listings.advance(now_millis())
        self._listings.take(taken._replace(whole=whole))
        return whole

    def takes(self, command: Command) -> bool:
        """A side for which the file has neither a source nor this action has a receiver of its own."""
        sources = self._file.executors if command.for_executor else self._file.scheduler
        return bool(sources) or any(command.action in each.on for each in self._file.action)

    async def plan(self, command: Command) -> Plan:
        if (command.reason == "unknown_task" or command.action == "adopt") and not self._file.is_complete:
            raise Refused("the file does not say that the scheduler's sources are complete")
        if command.action == "kill":
            self._listings.ask(command)
        return await plan_all(self._actions, command)
