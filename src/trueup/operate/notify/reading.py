"""Takes the chosen commands and findings from Kafka into the outbox."""

import logging
import time
from collections.abc import Callable

from aiokafka import ConsumerRecord, TopicPartition
from pydantic import ValidationError

from trueup.messages import Command, Finding
from trueup.operate.link import Batches, Link, Tail
from trueup.operate.notify.choosing import Choice
from trueup.operate.notify.outbox import Outbox, Place
from trueup.operate.notify.wording import News, news_of

log = logging.getLogger(__name__)

_POLL_MS = 500


class Reading:
    def __init__(self, link: Link, outbox: Outbox, choice: Choice, on_news: Callable[[], None]) -> None:
        self._link, self._outbox, self._choice, self._on_news = link, outbox, choice, on_news
        topics, numbers = (link.topics.actions, link.topics.findings), range(link.layout.partitions)
        self._partitions = [TopicPartition(topic, number) for topic in topics for number in numbers]
        self._places = outbox.places()

    async def find_places(self, since: int | None) -> None:
        """A first run begins at `since`, or else now. Any other goes on from where the last one stopped."""
        starts, ends = await self._link.starts(self._partitions), await self._link.ends(self._partitions)
        is_first, news = not self._places, []
        for partition in self._partitions:
            start, end = starts[partition], ends[partition]
            place = self._places.get(partition, Place(start))
            if is_first:
                found = None if since is None else await self._link.offset_at(partition, since)
                place = Place(end if found is None else min(found, end))
            elif place.next < start or not await self._is_same_topic(partition, place, end):
                why = f"partition {partition.partition} of {partition.topic} was cut or made anew while it was not read"
                news.append(
                    News(round(time.time() * 1000), "gap", f"{why}, so something may have gone untold")
                )
                place = Place(start)
            self._places[partition] = place
        self._keep(news)

    async def follow(self, *, to_the_end: bool) -> None:
        starts = {each: self._places[each].next for each in self._partitions}
        async with self._link.tail(starts, 20 if to_the_end else _POLL_MS) as tail:
            async for batches in tail.until(await self._link.ends(self._partitions)):
                await self._take(tail, batches)
            while not to_the_end:
                await self._take(tail, await tail.poll(_POLL_MS))

    async def _is_same_topic(self, partition: TopicPartition, place: Place, end: int) -> bool:
        if place.next > end:
            return False
        if place.last is None:
            return True
        reading = self._link.read(partition, place.last, place.last + 1)
        return all([record.timestamp == place.last_time async for records in reading for record in records])

    async def _take(self, tail: Tail, batches: Batches) -> None:
        places = dict(self._places)
        for partition in self._partitions:
            # The position is past transactions' markers too, so their expiry is not taken for a gap.
            places[partition] = places[partition]._replace(next=await tail.position(partition))
            if records := batches.get(partition):
                places[partition] = Place(places[partition].next, records[-1].offset, records[-1].timestamp)
        if places != self._places:
            self._places = places
            outputs = filter(
                None, (self._parsed(record) for records in batches.values() for record in records)
            )
            self._keep([news_of(each) for each in outputs if self._choice.has(each)])

    def _parsed(self, record: ConsumerRecord) -> Command | Finding | None:
        model = Command if record.topic == self._link.topics.actions else Finding
        try:
            return model.model_validate_json(record.value or b"")
        except ValidationError:
            place = record.offset, record.partition, record.topic
            log.warning("Offset %d of partition %d of %s is unreadable: run `trueup audit`", *place)
            return None

    def _keep(self, news: list[News]) -> None:
        self._outbox.add(news, self._places)
        if news:
            self._on_news()
