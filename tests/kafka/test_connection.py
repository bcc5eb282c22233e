import asyncio
import socket

import pytest

from tests.support.waiting import eventually
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.kafka.partitioning import job_partitioner
from trueup.kafka.topics import ensure_topics

SASL = {"sasl.mechanism": "PLAIN", "sasl.username": "me", "sasl.password": "hunter2"}


def test_an_address_without_a_port_gets_kafkas():
    assert Connection("a, b:1,[::1]").addresses == ["a:9092", "b:1", "[::1]:9092"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("kafka://me:hunter2@a:1",), "must be just HOST or HOST:PORT"),
        (("a:70000",), "must be just HOST or HOST:PORT"),
        (("a", "../up"), "the prefix"),
        (("a", "p", {"security.protocl": "SSL"}), "did you mean security.protocol"),
        (("a", "p", SASL), "no effect unless security.protocol"),
        (("a", "p", {"security.protocol": "SASL_PLAINTEXT"}), "SASL needs sasl.mechanism"),
        (("a", "p", {"security.protocol": "SSL", "ssl.ca.pem": "hunter2"}), "ssl.ca.pem"),
        (("a", "p", {"request.timeout.ms": "soon"}), "positive number of milliseconds"),
    ],
)
def test_a_wrong_setting_is_named_without_its_secret(arguments, complaint):
    with pytest.raises(TrueupError, match=complaint) as error:
        Connection(*arguments)
    assert "hunter2" not in str(error.value)


async def test_an_unreachable_broker_gives_one_line():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(TrueupError, match=f"^cannot reach Kafka at {address}: [^\n]+$"):
            await ensure_topics(Connection(address))


async def test_a_job_is_where_a_default_producer_puts_its_key(connection):
    await ensure_topics(connection, 5)
    partition_of = job_partitioner(5)
    async with connection.producer() as producer:
        for job in ("web", "hdfs/journal", "größe", "x" * 1000, *"abcdef"):
            receipt = await producer.send_and_wait(connection.topics.events, b"{}", key=job.encode())
            assert receipt.partition == partition_of(job)


async def test_an_address_that_never_answers_is_passed_over(connection):
    await ensure_topics(connection, 1)
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        silent = ",".join(f"127.0.0.1:{each.getsockname()[1]}" for each in (one, two))
        # aiokafka shuffles the addresses, so of six clients nearly always one meets a silent address first.
        degraded = Connection(f"{silent},{connection.brokers}", connection.prefix)

        async def use():
            async with degraded.admin(), degraded.consumer(), degraded.producer() as producer:
                return (await producer.send_and_wait(degraded.topics.cluster, b"{}")).offset

        assert sorted(await asyncio.gather(use(), use())) == [0, 1]


async def test_an_admin_client_keeps_its_view_of_the_cluster_fresh(connection):
    """Or it would go on believing a broker that is cut off from the others."""
    async with connection.admin() as admin:
        await ensure_topics(connection, 1)
        known = admin._client.cluster.topics
        await eventually(lambda: connection.topics.events in known(), "the new topics to be noticed")
