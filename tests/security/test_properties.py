"""Properties that cannot be honoured, and mistakes that could put a secret in an error."""

from pathlib import Path

import pytest

from trueup.cli.options import load_settings
from trueup.client import Client
from trueup.errors import TrueupError

TLS = "security.protocol=SSL\n"
SASL = "security.protocol=SASL_SSL\nsasl.username=me\nsasl.password=hunter2\n"
OIDC = (
    "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n"
    "sasl.oauthbearer.client.id=me\nsasl.oauthbearer.client.secret=hunter2\n"
)
ENDPOINT = "sasl.oauthbearer.token.endpoint.url=https://127.0.0.1/token\n"
JAAS = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (SASL + "sasl.mechanisms=GSSAPI", "must be one of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512"),
        (SASL + "sasl.mechanism=OAUTHBEARER", "sasl.username has no effect with sasl.mechanism=OAUTHBEARER"),
        (OIDC, "needs sasl.oauthbearer.token.endpoint.url"),
        (OIDC + "sasl.oauthbearer.method=default", "must be one of oidc"),
        (OIDC + "sasl.oauthbearer.token.endpoint.url=https://me:hunter2@a/", "with no user in it"),
        (OIDC + "sasl.oauthbearer.token.endpoint.url=hunter2", "must be an https://"),
        (OIDC + ENDPOINT + "sasl.oauthbearer.extensions=hunter2", "of the form name=value"),
        (OIDC + ENDPOINT + "https.ca.location=absent.pem", "certificates of https.ca.location"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM", "needs sasl.aws.region"),
        (SASL + JAAS + "username='me' password='hunter2-other';", "and sasl.password disagree"),
        (JAAS + "username='me' password='hunter2\\\\';", "use sasl.username"),
        (JAAS + "username='me' password='hunter2' tokenauth='true';", "use sasl.username"),
        (SASL + "sasl.mechanism=hunter2", "must be one of"),
        (SASL + "sasl.mechanism=PLAIN\nsasl.password=", "sasl.password needs some text"),
        ("sasl.password=hunter2", "no effect unless security.protocol is SASL"),
        ("security.protocol=SASL_PLAINTEXT\nssl.ca.location=ca.pem", "no effect unless"),
        ('sasl.jaas.config=Module required password="hunter2";', "use sasl.username and sasl.password"),
        ("ssl.keystore.password=hunter2", "use ssl.certificate.location"),
        ("ssl.truststore.location=a.jks", "use ssl.ca.location"),
        (TLS + "ssl.crl.location=crl.pem", "'ssl.crl.location' is not supported"),
        (TLS + "ssl.cipher.suites=HIGH", "'ssl.cipher.suites' is not supported"),
        (TLS + "ssl.key.pem=hunter2", "'ssl.key.pem' is not supported"),
        ("acks=0", "'acks' is not supported"),
        ("isolation.level=read_uncommitted", "'isolation.level' is not supported"),
        ("SASL.Password=hunter2", "did you mean sasl.password"),
        (TLS + "ssl.ca.location=", "ssl.ca.location needs some text"),
        (TLS + "ssl.ca.location=absent.pem", "cannot load the certificates of ssl.ca.location"),
        (TLS + "ssl.ca.location=" + "hunter2" * 999, "cannot load the certificates of ssl.ca.location"),
        (TLS + "ssl.key.password=hunter2", "needs ssl.certificate.location"),
        (TLS + "ssl.certificate.location=hunter2\0", "cannot load ssl.certificate.location"),
        (
            TLS + "enable.ssl.certificate.verification=false\nssl.endpoint.identification.algorithm=https",
            "needs certificate verification",
        ),
        ("sasl.password hunter2=", "entry 1 is not of the form"),
        ("sasl.password:hunter2=", "entry 1 is not of the form"),
        ("sasl.password=\\\nhunter2", "entry 2 is not of the form"),
        ("sasl.password=wrapped\nhunter2==", "a malformed name"),
        ("bootstrap.servers=me:hunter2,x@a:1", "must be just HOST or HOST:PORT"),
    ],
    ids=lambda value: ascii(value[-40:]),
)
def test_a_file_is_refused_without_showing_its_secret(text, complaint):
    Path("kafka.properties").write_text(f"{text}\n" + "bootstrap.servers=a\n" * ("bootstrap" not in text))
    with pytest.raises(TrueupError, match=complaint) as error:
        load_settings({"kafka_config": Path("kafka.properties")}).connection()
    assert "hunter2" not in str(error.value)


def test_a_property_given_in_place_of_a_file_is_not_shown():
    with pytest.raises(TrueupError, match="use -X") as error:
        load_settings({"kafka_config": Path("sasl.password=hunter2")})
    assert "hunter2" not in str(error.value)


def test_settings_and_connections_print_no_secret():
    settings = load_settings({"brokers": "a"}, [*SASL.splitlines(), "sasl.mechanism=PLAIN"])
    assert settings.connection().properties["sasl.password"] == "hunter2"
    assert "hunter2" not in f"{settings} {settings.connection()}"


def test_a_client_does_not_ignore_brokers_among_its_properties():
    Client("a,b", properties={"bootstrap.servers": "b:9092,a"})
    with pytest.raises(TrueupError, match="names other brokers"):
        Client("a", properties={"bootstrap.servers": "b"})
