"""What managed services ask of a client, on a real broker that asks the same."""

import os
import re
import sys
import uuid
from base64 import urlsafe_b64decode
from pathlib import Path

import pytest
from aiokafka.admin import AIOKafkaAdminClient

from tests.managed.service import SECRET, ManagedKafka, token_server
from tests.support.rig import Rig, names
from tests.support.waiting import eventually
from trueup.cli.options import load_settings
from trueup.dispatch.announcing import ensure_launch_topic
from trueup.errors import TrueupError
from trueup.kafka.connection import MAX_MESSAGE_BYTES, Connection
from trueup.kafka.topics import _describe, ensure_topics

pytestmark = pytest.mark.live
PAGE = Path(__file__).parents[2] / "docs" / "guides" / "managed-kafka.md"
OIDC, MSK = re.findall(r"```properties\n(.*?)```", PAGE.read_text(), re.DOTALL)
FOR_LIBRDKAFKA = f"""security.protocol=SASL_SSL
sasl.mechanisms=PLAIN
sasl.username=KEY
sasl.password={SECRET}
session.timeout.ms=45000
"""
FOR_JAVA = f"""security.protocol=SASL_SSL
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username='KEY' password='{SECRET}';
sasl.mechanism=PLAIN
client.dns.lookup=use_all_dns_ips
acks=all
schema.registry.url=https://127.0.0.1:1
basic.auth.user.info=KEY:{SECRET}
"""


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with ManagedKafka(tmp_path_factory.mktemp("managed")) as running:
        yield running


@pytest.fixture
def provider(kafka):
    with token_server(kafka.authority) as running:
        yield running


@pytest.fixture
def connect(kafka, tmp_path):
    """From a client file, in which a later line replaces an earlier one."""

    def connection(*texts, address=kafka.cloud):
        path = tmp_path / "client.properties"
        path.write_text(
            "\n".join([*texts, f"bootstrap.servers={address}", f"ssl.ca.location={kafka.ca_file}"])
        )
        return load_settings({"kafka_config": path, "prefix": f"t{uuid.uuid4().hex[:10]}"}).connection()

    return connection


@pytest.fixture
def oidc(kafka, provider):
    return f"""{OIDC}
sasl.oauthbearer.token.endpoint.url=https://127.0.0.1:{provider.server_port}/token
sasl.oauthbearer.client.secret={SECRET}
https.ca.location={kafka.ca_file}"""


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Made-up credentials, and nowhere else to look for any."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    return monkeypatch


async def settings_of(connection, topic):
    async with connection.admin() as admin:
        return (await _describe(admin, [topic]))[1][topic]


@pytest.mark.parametrize(
    ("text", "ignored"),
    [(FOR_LIBRDKAFKA, "session.timeout.ms"), (FOR_JAVA, "client.dns.lookup")],
    ids=["c", "java"],
)
async def test_a_client_file_is_taken_and_only_the_refused_settings_give_way(connect, caplog, text, ignored):
    connection = connect(text)
    topics = await ensure_topics(connection, 1)
    await ensure_launch_topic(connection)

    changelog = await settings_of(connection, connection.topics.events_changelog)
    assert (changelog["segment.bytes"], changelog["segment.ms"]) == (str(50 << 20), "86400000")
    assert (topics.dead_letter_bytes, topics.tombstone_seconds) == (MAX_MESSAGE_BYTES, 7 * 86400)
    assert (await settings_of(connection, f"{connection.prefix}.launches"))["retention.ms"] == "3600000"
    assert f"refused segment.bytes={32 << 20} (it has {50 << 20})" in caplog.text
    assert f"no use for: {ignored}" in caplog.text and "hunter2" not in caplog.text


async def test_a_refusal_that_names_nothing_costs_no_required_setting(kafka):
    connection = Connection(kafka.address, "curt")
    await ensure_topics(connection, 1)
    journal = await settings_of(connection, connection.topics.events)
    assert (journal["message.timestamp.type"], journal["max.message.bytes"]) == ("LogAppendTime", "8388608")
    assert journal["retention.ms"] == str(14 * 86_400_000)


async def test_a_refusal_of_what_is_required_is_fatal(kafka):
    with pytest.raises(
        TrueupError, match=r"cannot create the topic small\.events: 'max.message.bytes' may not"
    ):
        await ensure_topics(Connection(kafka.address, "small"), 1)


async def test_settings_that_are_not_reported_are_named_and_the_worst_is_assumed(kafka, monkeypatch, caplog):
    describe = AIOKafkaAdminClient.describe_configs

    async def sparing(*arguments):
        # Apache Kafka reports them all, whatever its plug-ins.
        answers = await describe(*arguments)
        for *_, entries in (resource for answer in answers for resource in answer.resources):
            entries[:] = [entry for entry in entries if entry[0] == "cleanup.policy"] + [
                ("max.message.bytes", None)
            ]
        return answers

    monkeypatch.setattr(AIOKafkaAdminClient, "describe_configs", sparing)
    topics = await ensure_topics(Connection(kafka.address, "sparing"), 1)
    assert topics.dead_letter_bytes < 1 << 20 and topics.tombstone_seconds == 3600
    assert "does not report delete.retention.ms, max.message.bytes, message.timestamp.type" in caplog.text


async def test_a_worker_outlives_its_tokens(kafka, connect, provider, oidc, trueup, tmp_path):
    connection = connect(oidc)
    async with Rig.open(Connection(kafka.address, connection.prefix), trueup, tmp_path) as rig:
        provider.lifetime = 10
        worker = trueup.start(
            "run", "-F", "client.properties", "--prefix", connection.prefix, "--metrics", "off"
        )
        await rig.start_tasks(names(3))
        await worker.logged("Ready:")
        issued = provider.issued
        await eventually(lambda: provider.issued >= issued + 2, "the first token to expire")
        await rig.stop_tasks(names(3))
        await rig.expect_kills(names(3))
    assert "closed" not in worker.stderr
    assert await worker.stop() == 0
    assert "hunter2" not in worker.stderr


async def test_one_token_serves_many_connections(connect, provider, oidc):
    await ensure_topics(connection := connect(oidc), 1)
    await ensure_topics(connection)
    assert provider.issued == 1


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ("sasl.oauthbearer.client.secret=hunter2", "status 401, invalid_client"),
        ("sasl.oauthbearer.scope=other", "invalid_token"),
        ("sasl.oauthbearer.token.endpoint.url=https://127.0.0.1:{port}/", "not JSON with an access_token"),
        ("https.ca.location={empty}", "certificate verify failed"),
    ],
)
async def test_a_failed_login_is_named_in_one_line(
    connect, provider, oidc, tmp_path, caplog, mistake, complaint
):
    with pytest.raises(TrueupError, match=f"^[^\n]*{complaint}[^\n]*$") as error:
        await ensure_topics(connect(oidc, mistake.format(port=provider.server_port, empty=tmp_path)))
    assert "hunter2" not in str(error.value) + caplog.text


async def test_awss_signer_gives_the_token(kafka, connect, aws):
    await ensure_topics(connect(MSK, "sasl.aws.region=eu-west-1", address=kafka.iam), 1)
    with pytest.raises(TrueupError, match="invalid_token"):
        await ensure_topics(connect(MSK, "sasl.aws.region=us-east-1", address=kafka.iam))
    aws.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(TrueupError, match="found no AWS credentials"):
        await ensure_topics(connect(MSK, "sasl.aws.region=eu-west-1", address=kafka.iam))


@pytest.mark.parametrize("host", ["b-1.shop.abc.c2.kafka", "boot-abc.c1.kafka-serverless"])
async def test_the_region_is_read_from_the_brokers_name(connect, aws, host):
    # Making a connection opens nothing, and neither does signing.
    tokens = connect(MSK, address=f"{host}.ap-south-1.amazonaws.com:9098")._arguments[
        "sasl_oauth_token_provider"
    ]
    assert b"%2Fap-south-1%2Fkafka-cluster%2F" in urlsafe_b64decode(await tokens.token() + "==")


def test_the_missing_extra_is_named(connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(TrueupError, match=r"extra \[msk\]"):
        connect(MSK, "sasl.aws.region=eu-west-1")
