"""An audit by a user who may only read the topics, on a Kafka that enforces that."""

import socket

import pytest
from aiokafka.errors import TopicAuthorizationFailedError
from aiokafka.protocol.admin import CreateAclsRequest

from tests.audit.runs import counts
from tests.audit.topics import audit_now, delete_before
from tests.support.records import read_records
from tests.support.rig import Rig, names
from tests.support.waiting import eventually
from trueup.kafka.connection import Connection
from trueup.kafka.local import LocalBroker
from trueup.kafka.topics import partition_counts

TOPIC, PREFIXED, READ, ALLOW = 2, 4, 3, 3
LOGIN = {
    "security.protocol": "SASL_PLAINTEXT",
    "sasl.mechanism": "PLAIN",
    "sasl.username": "auditor",
    "sasl.password": "test",
}


@pytest.fixture
def guarded(tmp_path):
    """Connections for an administrator and for the auditor."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    properties = {
        "listeners": f"SASL_PLAINTEXT://{address}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain."
        'PlainLoginModule required user_auditor="test";',
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "group.min.session.timeout.ms": "1000",
    }
    with LocalBroker(tmp_path, properties=properties) as broker:
        yield Connection(broker.address), Connection(address, properties=LOGIN)


@pytest.mark.kafka
async def test_the_right_to_read_topics_is_enough(guarded, trueup, tmp_path):
    administrator, auditor = guarded
    async with Rig.open(administrator, trueup, tmp_path) as rig:
        worker = rig.launch()
        await rig.start_tasks(names(5))
        await rig.stop_tasks(names(5))
        await worker.logged("Ready:")
        await rig.expect_kills(names(5))
        await worker.stop()
    async with administrator.admin() as admin, auditor.admin() as limited:
        assert await partition_counts(limited) == {}
        await admin._send_request(
            CreateAclsRequest(TOPIC, "trueup.", PREFIXED, "User:auditor", "*", READ, ALLOW)
        )
        await eventually(lambda: partition_counts(limited), "the right to take effect")
    async with auditor.producer(enable_idempotence=False) as producer:
        with pytest.raises(TopicAuthorizationFailedError):
            await producer.send_and_wait(auditor.topics.actions, b"")
    # This makes the audit ask for the topic's retention, which it may not know.
    first = (await read_records(administrator, administrator.topics.actions))[0]
    await delete_before(administrator, first.topic, {first.partition: first.offset + 1})

    summary, _ = await audit_now(auditor)

    assert (counts(summary)[1:], summary["gaps"]) == ([1, 0, 0], [])
    assert summary["matched"] >= 4
