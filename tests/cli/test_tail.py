import base64
import json
import signal

from tests.support.commands import command
from tests.support.processes import flags
from tests.support.waiting import eventually
from trueup.kafka.topics import ensure_topics
from trueup.log.reading import signature_headers
from trueup.messages import encode
from trueup.messages.internal import ORIGIN_HEADER, Barrier, Origin, Upgrade


async def write(connection, topic, *values, **options):
    async with connection.producer() as producer:
        for value in values:
            await producer.send_and_wait(topic, value, partition=0, **options)


async def test_it_prints_committed_commands_and_ends_at_the_end(connection, trueup):
    await ensure_topics(connection, 2)
    kill = command(
        "kill", job="web", task="a", node="n1", reason="from_a_later_release", why="one \x1b[2Jtoo many"
    )
    async with connection.producer(transactional_id=connection.prefix) as producer:
        for one, end in [(kill, producer.commit_transaction), (command("reap"), producer.abort_transaction)]:
            await producer.begin_transaction()
            await producer.send_and_wait(connection.topics.actions, encode(one), partition=1)
            await end()

    plain = await trueup.run("tail", "-e", *flags(connection))
    as_json = await trueup.run("tail", "actions", "-e", "--json", *flags(connection))

    assert plain.returncode == 0
    assert (
        plain.stdout.split("  ", 1)[1]
        == f"kill web a on n1 (from_a_later_release): one \\x1b[2Jtoo many [{kill.id}]\n"
    )
    assert json.loads(as_json.stdout) == json.loads(encode(kill))


async def test_it_follows_until_interrupted(connection, trueup):
    await ensure_topics(connection, 2)
    tail = trueup.start("tail", *flags(connection))
    for job in ("first", "second"):
        await write(connection, connection.topics.actions, encode(command("reap", job=job)))
        await eventually(lambda job=job: f"reap {job}" in tail.stdout)
    assert (await tail.stop(signal.SIGINT), tail.stderr.strip()) == (130, "")


async def test_events_have_the_brokers_time_and_trueups_own_are_hidden(connection, trueup):
    await ensure_topics(connection, 2)
    topic = connection.topics.events
    await write(connection, topic, b'{"type":"job","job":"web","time":1}', b"[]", b'{"type":"start"}')
    origin = [(ORIGIN_HEADER, Origin("cluster", 0, 0, 0, 0).to_header())]
    await write(connection, topic, encode(Barrier(barrier=1)), headers=origin)
    await write(connection, topic, encode(Upgrade(rules=2)), headers=signature_headers("ours"))

    async def tail(*more):
        process = await trueup.run("tail", "events", "-e", "--json", *more, *flags(connection))
        return [json.loads(line) for line in process.stdout.splitlines()]

    job, unreadable = await tail()
    assert (job["job"], job["time"] > "2025") == ("web", True)
    assert (unreadable["cause"], unreadable["value"]) == ("an event is a JSON object, not an array", "[]")
    assert [line["type"] for line in await tail("--all")] == [
        "job",
        "unreadable",
        "start",
        "barrier",
        "upgrade",
    ]


async def test_a_dead_letter_is_shown_whole_with_its_headers(connection, trueup):
    await ensure_topics(connection, 2)
    await write(connection, connection.topics.dead_letters, b"\x1b\xff", headers=[("cause", b"not JSON")])

    plain = await trueup.run("tail", "dead-letters", "-e", *flags(connection))
    letter = json.loads((await trueup.run("tail", "dead-letters", "-e", "--json", *flags(connection))).stdout)

    assert plain.stdout.endswith("dead_letter cause=not JSON: \\x1b\\xff\n")
    assert (base64.b64decode(letter["value_base64"]), letter["headers"]) == (
        b"\x1b\xff",
        {"cause": "not JSON"},
    )


async def test_a_missing_topic_is_one_line(connection, trueup):
    tail = await trueup.run("tail", "findings", *flags(connection))
    assert tail.returncode == 2
    assert (
        tail.stderr
        == f"trueup: no topic {connection.topics.findings} at {connection.brokers}: `trueup run` creates it\n"
    )
