"""A real Kafka that refuses what managed services refuse, and an OpenID Connect provider that it trusts."""

import json
import ssl
import subprocess
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch
from urllib.parse import parse_qs

import trustme
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.security.secured import _pkcs8
from tests.support.programs import program
from tests.support.servers import free_ports
from trueup.kafka.distribution import kafka_jars
from trueup.kafka.local import LocalBroker

SECRET = "hunter2/+="
_SECURITY = "org.apache.kafka.common.security"
_VALIDATOR = f"{_SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"


def _encoded(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


class Provider(BaseHTTPRequestHandler):
    """The scope that is asked for becomes the token's audience."""

    key = rsa.generate_private_key(65537, 2048)

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if self.headers["Authorization"] != f"Basic {b64encode(f'trueup:{SECRET}'.encode()).decode()}":
            return self._answer(401, error="invalid_client", error_description=f"it is not {SECRET}")
        if form["grant_type"] != ["client_credentials"] or self.path != "/token":
            return self._answer(200, page="Welcome")
        self.server.issued += 1
        now, lifetime = int(time.time()), self.server.lifetime
        claims = {"sub": "trueup", "aud": form["scope"], "iat": now, "exp": now + lifetime}
        signed = ".".join(
            _encoded(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "k"}, claims)
        )
        signature = self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return self._answer(200, access_token=f"{signed}.{_encoded(signature)}", expires_in=lifetime)

    def _answer(self, status, **fields):
        self.send_response(status)
        self.send_header("Content-Length", len(body := json.dumps(fields).encode()))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def token_server(authority):
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.issued, server.lifetime = 0, 600
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()


class ManagedKafka(LocalBroker):
    def __init__(self, directory):
        self._directory, self.authority, self.ca_file = directory, trustme.CA(), directory / "ca.pem"
        self.authority.cert_pem.write_to_path(self.ca_file)
        server = self.authority.issue_cert("127.0.0.1")
        (directory / "server.pem").write_bytes(_pkcs8(server) + server.cert_chain_pems[0].bytes())
        modulus = _encoded(Provider.key.public_key().public_numbers().n.to_bytes(256))
        keys = directory / "keys.json"
        keys.write_text(json.dumps({"keys": [{"kty": "RSA", "kid": "k", "e": "AQAB", "n": modulus}]}))
        self._keys = keys.as_uri()
        self.cloud, self.iam = (f"127.0.0.1:{port}" for port in free_ports(2))
        # The second option only keeps the broker from refusing to start with no login of its own.
        bearer = (
            f'{_SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        )
        properties = {
            "create.topic.policy.class.name": "Service$Policy",
            "listeners": f"CLOUD://{self.cloud},IAM://{self.iam}",
            "listener.security.protocol.map": "CLOUD:SASL_SSL,IAM:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "../server.pem",
            "group.min.session.timeout.ms": "1000",
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "sasl.oauthbearer.jwks.endpoint.url": self._keys,
            "sasl.oauthbearer.jwt.validator.class": f"{_SECURITY}.oauthbearer.BrokerJwtValidator",
            "sasl.oauthbearer.expected.audience": "kafka",
            "listener.name.iam.oauthbearer.sasl.jaas.config": bearer,
            "listener.name.iam.oauthbearer.sasl.server.callback.handler.class": "Service$Iam",
        }
        cloud = {
            "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
            "plain.sasl.jaas.config": f'{_SECURITY}.plain.PlainLoginModule required user_KEY="{SECRET}";',
            "oauthbearer.sasl.jaas.config": bearer,
            "oauthbearer.sasl.server.callback.handler.class": _VALIDATOR,
            # With any limit, a connection also ends when its token does.
            "oauthbearer.connections.max.reauth.ms": "3600000",
        }
        properties |= {f"listener.name.cloud.{name}": value for name, value in cloud.items()}
        super().__init__(directory, properties=properties)

    def start(self):
        classes = self._directory / "classes"
        source = Path(__file__).with_name("Service.java")
        subprocess.run(
            [program("javac"), "--release", "17", "-cp", kafka_jars() / "*", "-d", classes, source],
            check=True,
        )
        options = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self._keys}"
        with (
            patch("trueup.kafka.local.kafka_jars", lambda _: Path(f"{classes}:{kafka_jars()}")),
            patch.dict("os.environ", JDK_JAVA_OPTIONS=options),
        ):
            super().start()
