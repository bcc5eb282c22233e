import asyncio
from itertools import islice

import pytest
from aiokafka import TopicPartition

from trueup.audit import reader as reading
from trueup.errors import TrueupError
from trueup.kafka.topics import ensure_topics

VALUES = [b"%d" % number * 5000 for number in range(100, 400)]


@pytest.fixture
def partition(connection, monkeypatch):
    """It holds several fetches' worth of records."""

    async def fill():
        await ensure_topics(connection)
        async with connection.producer() as producer:
            for value in VALUES:
                await producer.send_and_wait(connection.topics.events, value, partition=0)

    asyncio.run(fill())
    monkeypatch.setattr(reading, "_SILENCE_SECONDS", 5)
    return TopicPartition(connection.topics.events, 0)


def test_a_read_whose_consumer_stops_fetching_goes_on_where_it_was(connection, partition):
    said = []
    with reading.open_reader(connection, said.append) as reader:
        records = reader.read(partition, 0, len(VALUES))
        first = list(islice(records, 10))
        reader._consumers["read_committed"]._fetcher.error_future.cancel()
        assert [raw.value for raw in (*first, *records)] == VALUES
    assert said[0].startswith("Connecting again: nothing came for 5 s at offset")


def test_a_read_that_stays_silent_names_its_place(connection, partition):
    place = f"twice, nothing came for 5 s at offset {len(VALUES)} of partition 0 of {partition.topic}"
    with reading.open_reader(connection) as reader, pytest.raises(TrueupError, match=place):
        list(reader.read(partition, 0, len(VALUES) + 1))
