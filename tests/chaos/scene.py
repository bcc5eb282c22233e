"""All that a fault can harm, and the conditions that it can wait for."""

import asyncio
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from tests.chaos.brokers import Cluster
from tests.chaos.fleet import Fleet
from tests.chaos.network import Network
from tests.chaos.traffic import PARTITIONS, Traffic
from trueup.kafka.connection import Connection


@dataclass
class Scene:
    dice: Random
    directory: Path
    cluster: Cluster
    network: Network
    fleet: Fleet
    traffic: Traffic
    connection: Connection
    admin: AIOKafkaAdminClient
    consumer: AIOKafkaConsumer

    async def commands_flow(self):
        await self.arrived(self.traffic.canaries(), "commands on every partition")

    async def arrived(self, needs, what):
        await self.fleet.until(lambda: not self.traffic.awaited.keys() & needs, what)

    async def victim(self, number=signal.SIGKILL):
        member = await self.fleet.owner(self.dice)
        await asyncio.sleep(self.dice.random() / 2)
        await member.stop(number)
        return member

    async def replaced(self, member):
        """Wait until the others do the work of a worker that has fallen silent."""

        def taken():
            owned = [shard for each in self.fleet.running if each is not member for shard in each.owned or ()]
            return len(set(owned)) == PARTITIONS + 1

        await self.fleet.until(taken, f"the others to take over from {member.name}")
        await self.commands_flow()

    async def journal_is_read(self):
        """Wait until the workers have committed all that the scheduler and executors have said so far."""
        await self.traffic.flushed()
        journal = [TopicPartition(self.connection.topics.events, number) for number in range(PARTITIONS)]
        ends = await self.consumer.end_offsets(journal)

        async def reached():
            with suppress(KafkaError):
                done = await self.admin.list_consumer_group_offsets(self.connection.prefix)
                return all(each in done and done[each].offset >= end for each, end in ends.items())

        await self.fleet.until(reached, "the workers to read the journal")

    async def partitions(self):
        """Kafka's description of each partition, by its topic and number."""
        topics = await self.fleet.until(self._topics, "Kafka to describe its topics")
        return {(topic["topic"], each["partition"]): each for topic in topics for each in topic["partitions"]}

    async def in_sync(self):
        async def whole():
            described = (await self.partitions()).values()
            return all(len(each["isr"]) == len(self.cluster.brokers) for each in described)

        await self.fleet.until(whole, "every replica to be in sync")

    async def _topics(self):
        with suppress(KafkaError):
            return await self.admin.describe_topics()
