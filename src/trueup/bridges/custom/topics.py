"""The sources that one consumer group reads."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from trueup.bridges.custom.decoding import Decoder
from trueup.bridges.custom.events import Made, Record, next_seq
from trueup.bridges.custom.model import Source
from trueup.bridges.custom.progress import Progress
from trueup.bridges.sdk.live import Gap, KafkaCluster

# How long the copies get to reach the ends, before a sync is put off.
_REACH_SECONDS = 3.0
_STALL_SECONDS = 60.0


class Topics:
    def __init__(self, kafka: KafkaCluster, group: str) -> None:
        self.kafka, self.group = kafka, group
        self.sources: dict[str, list[tuple[Source, Decoder]]] = {}

    def __str__(self) -> str:
        return ", ".join(self.sources)

    def has_scheduler(self, topic: str) -> bool:
        return any(source.is_scheduler for source, _ in self.sources[topic])

    def skipped(self, partition: TopicPartition) -> int:
        """The offset up to which the operator has accepted what was missed."""
        return max(each.skip_failed.get(partition.partition, -1) for each, _ in self.sources[partition.topic])

    async def partitions(self, admin: AIOKafkaAdminClient) -> list[TopicPartition]:
        # Asking for a topic by name would make a default broker create it.
        counts = {each["topic"]: len(each["partitions"]) for each in await admin.describe_topics()}
        for topic in self.sources:
            if not counts.get(topic):
                raise Gap(f"there is no topic {topic} at {self.kafka.brokers}, or this user may not see it")
        return [TopicPartition(topic, number) for topic in self.sources for number in range(counts[topic])]

    async def read_all(self) -> AsyncIterator[tuple[Source, Record, Made]]:
        """From the start to the present end, with no group."""
        clock = asyncio.get_running_loop().time
        async with self.kafka.admin() as admin, self.kafka.consumer() as consumer:
            consumer.assign(partitions := await self.partitions(admin))
            ends, seqs, moved = await consumer.end_offsets(partitions), dict.fromkeys(partitions, 0), clock()
            while behind := [each for each, end in ends.items() if await consumer.position(each) < end]:
                for partition, records in (await consumer.getmany(*behind, timeout_ms=200)).items():
                    for raw in records:
                        seqs[partition] = next_seq(seqs[partition], raw.timestamp or 0)
                        for source, decoder in self.sources[partition.topic]:
                            yield source, *await decoder.events(raw, seqs[partition])
                    moved = clock()
                if clock() - moved > _STALL_SECONDS:
                    raise Gap(f"cannot read {behind[0].topic} to its end")

    @asynccontextmanager
    async def watched(self) -> AsyncIterator["Watch"]:
        # Uncommitted, since an open transaction hides the records after it, even committed ones.
        async with (
            self.kafka.admin() as admin,
            self.kafka.consumer(isolation_level="read_uncommitted") as consumer,
        ):
            consumer.assign(partitions := await self.partitions(admin))
            consumer.pause(*partitions)
            yield Watch(self, admin, consumer, partitions)


class Watch:
    """Tells from the group's offsets whether all the copies together have read everything."""

    def __init__(
        self,
        topics: Topics,
        admin: AIOKafkaAdminClient,
        consumer: AIOKafkaConsumer,
        known: list[TopicPartition],
    ) -> None:
        self._topics, self._admin, self._consumer, self._partitions = topics, admin, consumer, known

    async def objection(self, now: int) -> str | None:
        """None only if all that the topics hold at this moment is in the journal."""
        topics, clock = self._topics, asyncio.get_running_loop().time
        for topic in topics.sources:
            numbers = self._consumer.partitions_for_topic(topic) or ()
            self._partitions = sorted({*self._partitions, *(TopicPartition(topic, n) for n in numbers)})
        with topics.kafka.reaching():
            ends, deadline = await self._consumer.end_offsets(self._partitions), clock() + _REACH_SECONDS
            while True:
                done = await self._admin.list_consumer_group_offsets(
                    topics.group, partitions=self._partitions
                )
                behind = [each for each, end in ends.items() if each not in done or done[each].offset < end]
                if not behind or clock() > deadline:
                    break
                await asyncio.sleep(0.1)
            # An offset beyond the end is from before Kafka lost records, which no copy has noticed yet.
            ahead = [each for each in ends if each in done and done[each].offset > ends[each]]
            later = await self._consumer.end_offsets(ahead) if ahead else {}
            behind += [each for each in ahead if done[each].offset > later[each]]
        objections = (Progress.read(done[each].metadata).objection(each, now) for each in sorted(done))
        lag = f"{min(behind).topic} has not been read to its end" if behind else None
        return next(filter(None, objections), lag)
