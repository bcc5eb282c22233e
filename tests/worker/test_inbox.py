from types import SimpleNamespace

import pytest

from trueup.worker.faust.inbox import Batch, Inbox, OutOfRange


def fetched(inbox, start, end, size=1):
    inbox.fetch_from = end
    records = [SimpleNamespace(offset=offset, value=b"x" * size) for offset in range(start, end)]
    return Batch(inbox, start, end, 100, records)


async def offsets(inbox):
    return [record.offset for record in (await inbox.take(0)).records]


async def test_what_follows_a_dropped_batch_is_refused_and_both_are_fetched_again():
    inbox = Inbox(5)
    fetched(inbox, 5, 8)
    inbox.receive(fetched(inbox, 8, 10))
    assert (await inbox.take(0), inbox.fetch_from) == (None, 5)


async def test_a_record_that_arrives_twice_is_taken_once():
    inbox = Inbox(0)
    for start, end in ((0, 3), (0, 2), (0, 3), (1, 5)):
        inbox.receive(fetched(inbox, start, end))
    assert await offsets(inbox) == [0, 1, 2, 3, 4]


async def test_fetching_waits_while_the_reader_is_behind():
    inbox = Inbox(0)
    inbox.receive(fetched(inbox, 0, 8, size=1 << 20))
    assert not inbox.has_room
    await inbox.take()
    assert inbox.has_room


async def test_a_missing_offset_is_an_error():
    inbox = Inbox(7)
    inbox.receive(Batch(inbox, 7, 7, 7, out_of_range=True))
    with pytest.raises(OutOfRange, match="7"):
        await inbox.take()
