"""One real Kafka with a listener for each way of connecting, and the authorizer on."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import trustme
from aiokafka.errors import TopicAuthorizationFailedError
from aiokafka.protocol.admin import CreateAclsRequest
from cryptography.hazmat.primitives import serialization

from tests.support.servers import free_ports
from tests.support.waiting import eventually
from trueup.kafka.connection import Connection
from trueup.kafka.distribution import find_java, kafka_jars
from trueup.kafka.local import LocalBroker

PASSWORD = "hunter2 #x:y"
KEY_PASSWORD = "hunter2-key"
# STRICT takes nothing less than TLS, a client certificate and SASL together.
LISTENERS = {
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "LOGIN": "SASL_PLAINTEXT",
    "BOTH": "SASL_SSL",
    "STRICT": "SASL_SSL",
}
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")

_DOCS = Path(__file__).parents[2] / "docs" / "guides" / "security.md"
_RESOURCES = {"topic": 2, "group": 3, "transactional-id": 5}
_OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Describe": 8, "DescribeConfigs": 10}
_LITERAL, _PREFIXED, _ALLOW = 3, 4, 3


class Right(NamedTuple):
    operation: str
    resource: str
    names: list[str]


def documented_rights(role):
    rows = re.findall(rf"^\| {role} \| (\w+) \| ([\w-]+) \| (.+) \|$", _DOCS.read_text(), re.MULTILINE)
    assert rows, f"the docs give no rights to {role}"
    return [Right(operation, kind, re.findall("`(.+?)`", names)) for operation, kind, names in rows]


def _pkcs8(certificate, password=None):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    cipher = (
        serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    )
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, cipher)


class SecuredKafka(LocalBroker):
    """`admin` and users without a name may do anything. Any other is named by a certificate, and has no rights."""

    def __init__(self, directory):
        self.directory, self.authority = directory, trustme.CA()
        self.ca_file = directory / "ca.pem"
        self.authority.cert_pem.write_to_path(self.ca_file)
        server = self.authority.issue_cert("127.0.0.1")
        (directory / "server.pem").write_bytes(_pkcs8(server) + server.cert_chain_pems[0].bytes())
        self.listeners = dict(
            zip(LISTENERS, (f"127.0.0.1:{p}" for p in free_ports(len(LISTENERS))), strict=True)
        )
        protocols = {**LISTENERS, "PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        properties = {
            "listeners": ",".join(f"{name}://{address}" for name, address in self.listeners.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "../server.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": "../ca.pem",
            "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.strict.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(("PLAIN", *SCRAM)),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "group.min.session.timeout.ms": "1000",
            "super.users": "User:ANONYMOUS;User:admin",
        }
        module = "org.apache.kafka.common.security"
        for listener in ("listener.name.login", "listener.name.both", "listener.name.strict"):
            plain = f'{module}.plain.PlainLoginModule required user_admin="{PASSWORD}";'
            properties[f"{listener}.plain.sasl.jaas.config"] = plain
            for mechanism in SCRAM:
                scram = f"{module}.scram.ScramLoginModule required;"
                properties[f"{listener}.{mechanism.lower()}.sasl.jaas.config"] = scram
        super().__init__(directory, properties=properties)

    def _config_tool(self):
        tool = [
            find_java(),
            "-XX:TieredStopAtLevel=1",
            "-cp",
            kafka_jars() / "*",
            "kafka.admin.ConfigCommand",
        ]
        return [*tool, "--bootstrap-server", self.address]

    def configure(self, *arguments):
        """Runs what kafka-configs.sh runs."""
        subprocess.run([*self._config_tool(), *arguments], check=True, stderr=subprocess.DEVNULL)

    def add_scram_user(self):
        tool = [*self._config_tool(), "--alter", "--user", "admin", "--add-config-file"]
        running = []
        # Kafka takes only one of a user's credentials at a time.
        for mechanism in SCRAM:
            file = self.directory / mechanism
            file.write_text(f"{mechanism}=password={PASSWORD}\n")
            running.append(subprocess.Popen([*tool, file]))
        assert [each.wait() for each in running] == [0, 0]

    def tls(self):
        return {"security.protocol": "SSL", "ssl.ca.location": str(self.ca_file)}

    def certificate(self, user, authority=None):
        issued = (authority or self.authority).issue_cert(f"{user}.test", common_name=user)
        certificate, key = self.directory / f"{user}.pem", self.directory / f"{user}.key"
        issued.cert_chain_pems[0].write_to_path(certificate)
        key.write_bytes(_pkcs8(issued, KEY_PASSWORD))
        files = {"ssl.certificate.location": str(certificate), "ssl.key.location": str(key)}
        return self.tls() | files | {"ssl.key.password": KEY_PASSWORD}

    def login(self, mechanism, protocol="SASL_SSL"):
        user = {"sasl.mechanism": mechanism, "sasl.username": "admin", "sasl.password": PASSWORD}
        return (self.tls() if protocol == "SASL_SSL" else {}) | {"security.protocol": protocol} | user

    def connection(self, listener, prefix, properties):
        return Connection(self.listeners[listener], prefix, properties)

    async def grant(self, name, prefix, rights):
        user = f"{name}-{prefix}"
        async with Connection(self.address).admin() as admin:
            for operation, resource, names in rights:
                for pattern in (each.replace("trueup", prefix) for each in names):
                    kind = _PREFIXED if pattern.endswith("*") else _LITERAL
                    subject = (_RESOURCES[resource], pattern.rstrip("*"), kind)
                    answer = await admin._send_request(
                        CreateAclsRequest(*subject, f"User:{user}", "*", _OPERATIONS[operation], _ALLOW)
                    )
                    assert answer.creation_responses[0][0] == 0, answer

    async def user(self, name, prefix, rights):
        """The connection of a new user who has just these rights, written as for the prefix `trueup`."""
        user = f"{name}-{prefix}"
        # The last one is how the test sees that those before it are in force.
        await self.grant(name, prefix, [*rights, Right("Describe", "topic", ["marker"])])
        connection = self.connection("MUTUAL", prefix, self.certificate(user))
        async with connection.admin() as admin:

            async def in_force():
                (topic,) = await admin.describe_topics(["marker"])
                return topic["error_code"] != TopicAuthorizationFailedError.errno

            await eventually(in_force, f"the rights of {user}")
        return connection


def config_flags(connection, directory):
    """The connection, as a user would give it to a command."""
    path = directory / f"{len(list(directory.glob('*.properties')))}.properties"
    lines = {"bootstrap.servers": connection.brokers, **connection.properties}
    path.write_text("".join(f"{name}={value}\n" for name, value in lines.items()), encoding="utf-8")
    return ["-F", path, "--prefix", connection.prefix]
