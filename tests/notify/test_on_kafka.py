"""`trueup notify` as a process, between Kafka and webhooks."""

import signal

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from tests.support.commands import command
from tests.support.processes import flags
from tests.support.waiting import eventually
from trueup.kafka.topics import ensure_topics
from trueup.messages import encode


@pytest.fixture
async def kill(connection):
    """Publishes kills of these tasks in one transaction, as a worker does."""
    await ensure_topics(connection, 2)

    async def publish(*tasks, partitions=1):
        async with (
            connection.producer(transactional_id=connection.prefix) as producer,
            producer.transaction(),
        ):
            for number, task in enumerate(tasks):
                value = encode(command("kill", job="web", task=task))
                await producer.send(connection.topics.actions, value, partition=number % partitions)

    return publish


@pytest.fixture
def start(connection, trueup):
    async def started(*urls, quiet=0):
        process = trueup.start("notify", *urls, "--quiet-for", quiet, *flags(connection))
        await process.logged("Ready:")
        return process

    return started


def tasks(hook):
    return [[part.split(",")[0] for part in body.split("task ")[1:]] for body in hook.bodies]


async def test_a_storm_is_one_digest_and_what_came_before_the_first_start_is_left(kill, start, hook):
    await kill("old")
    notify = await start(hook.url, quiet=3)
    await kill(*(f"t{n}" for n in range(3000)), partitions=2)
    await notify.logged("went to")
    assert await notify.stop() == 0
    [digest] = hook.taken
    assert digest["title"].endswith(": 3,000 commands and findings")
    assert "And 2,995 more" in digest["message"]


async def test_restarts_neither_lose_nor_repeat(kill, start, hook):
    notify = await start(hook.url)
    await kill("told")
    await notify.logged("went to")
    hook.status = 500
    await kill("refused")
    await notify.logged("HTTP status 500")
    await notify.stop(signal.SIGKILL)
    assert "hunter2" not in notify.stderr + notify.stdout

    await kill("meanwhile")
    hook.status = 200
    notify = await start(hook.url)
    await notify.logged("went to", 2)

    # A stop waits for an answer that is on its way.
    hook.answering.clear()
    await kill("stopping")
    await eventually(lambda: len(hook.taken) == 4)
    notify.signal(signal.SIGTERM)
    await notify.logged("Stopping")
    hook.answering.set()
    assert await notify.wait() == 0

    # A crash cannot, so that one message comes again, as it was and with the same key.
    hook.answering.clear()
    await kill("crashing")
    notify = await start(hook.url)
    await eventually(lambda: len(hook.taken) == 5)
    await notify.stop(signal.SIGKILL)
    await kill("last")
    hook.answering.set()
    await (await start(hook.url)).logged("went to", 2)

    assert tasks(hook) == [
        [each] for each in ("told", "refused", "meanwhile", "stopping", "crashing", "crashing", "last")
    ]
    assert (hook.taken[4], hook.keys[4]) == (hook.taken[5], hook.keys[5])
    assert len(set(hook.keys)) == 6


async def test_a_failing_url_holds_up_no_other_and_its_successor_gets_what_waited(
    kill, connection, trueup, hooks, tmp_path
):
    good, bad = hooks
    bad.status = 404
    await kill("a")

    async def once(*arguments):
        return await trueup.run("notify", *arguments, "-e", "--since", "1h", *flags(connection))

    assert (await once(good.url, bad.url)).returncode == 1
    bad.status = 200
    assert (await once(good.url, f"{bad.url}/mended")).returncode == 0
    assert tasks(good) == tasks(bad) == [["a"]]
    assert not any(b"hunter2" in each.read_bytes() for each in (tmp_path / "trueup-data/notify").iterdir())
    another = await once(f"{good.url}/pager", "--commands", "none")
    assert (another.returncode, "--name of its own" in another.stderr) == (2, True)


async def test_records_that_were_lost_unread_are_told_as_a_gap(kill, connection, trueup, hook):
    async def once():
        assert (await trueup.run("notify", hook.url, "-e", *flags(connection))).returncode == 0

    await once()
    await kill("expired", "kept")
    async with connection.admin() as admin:
        await admin.delete_records({TopicPartition(connection.topics.actions, 0): RecordsToDelete(1)})
    await once()
    assert tasks(hook) == [["kept"]]
    assert "may have gone untold" in hook.bodies[0]
