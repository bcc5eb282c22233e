"""Client properties under kcat's names, turned into aiokafka's arguments.

Any value may be a secret, so an error quotes only names and the values of enumerated properties' choices.
"""

import difflib
import os
import re
import ssl
from collections.abc import Iterable, Mapping
from typing import Any

from yarl import URL

from trueup.errors import TrueupError
from trueup.kafka.foreign_properties import without_foreign
from trueup.kafka.tokens import MskTokens, OidcTokens

_ALIASES = {"metadata.broker.list": "bootstrap.servers", "sasl.mechanisms": "sasl.mechanism"}
_MILLISECONDS = {
    "request.timeout.ms": "request_timeout_ms",
    "retry.backoff.ms": "retry_backoff_ms",
    "metadata.max.age.ms": "metadata_max_age_ms",
    "connections.max.idle.ms": "connections_max_idle_ms",
}
_TLS = (
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.endpoint.identification.algorithm",
    "enable.ssl.certificate.verification",
)
_PASSWORD = ("sasl.username", "sasl.password")
_OIDC_NEEDS = (
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
)
_OIDC = (
    *_OIDC_NEEDS,
    "sasl.oauthbearer.method",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.extensions",
    "https.ca.location",
)
_MECHANISMS = {
    **dict.fromkeys(("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"), _PASSWORD),
    "OAUTHBEARER": _OIDC,
    "AWS_MSK_IAM": ("sasl.aws.region",),
}
_SASL = ("sasl.mechanism", *_PASSWORD, *_OIDC, "sasl.aws.region")
_KNOWN = ("bootstrap.servers", "client.id", "security.protocol", *_MILLISECONDS, *_TLS, *_SASL)
# By the start of a name that a Java client's file may have.
_INSTEAD = {
    "sasl.jaas.": "use sasl.username and sasl.password, or the properties of another sasl.mechanism",
    "ssl.truststore.": "use ssl.ca.location, with a PEM file",
    "ssl.keystore.": "use ssl.certificate.location and ssl.key.location, with PEM files",
}
# What else stands before an = may be part of a secret, as in `sasl.password c2VjcmV0=` or a wrapped line.
_NAME = re.compile(r"[a-z]+([._-][a-z]+)+|acks|debug|retries|partitioner")
_EXTENSION = re.compile(r"\s*([A-Za-z]+)=([ -~]+?)\s*")
_MSK_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?:")


def parse_properties(lines: Iterable[str], source: str) -> dict[str, str]:
    """Read `name=value` lines; blank ones and `#` comments are skipped."""
    properties = {}
    for number, line in enumerate(lines, start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, equals, value = (part.strip() for part in line.partition("="))
        if not equals or not re.fullmatch(r"[\w.-]+", name):
            raise TrueupError(f"{source}: entry {number} is not of the form name=value")
        properties[_ALIASES.get(name, name)] = value
    return properties


def client_arguments(given: Mapping[str, str], brokers: str) -> dict[str, Any]:
    """The arguments that aiokafka's producer, consumer and admin client have in common."""
    properties = without_foreign({_ALIASES.get(name, name): value for name, value in given.items()})
    for name in properties:
        if name not in _KNOWN:
            raise _unsupported(name)
        if not isinstance(properties[name], str) or not properties[name]:
            raise TrueupError(f"the Kafka property {name} needs some text as its value")

    protocol = _choice(properties, "security.protocol", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
    arguments: dict[str, Any] = {
        "client_id": properties.get("client.id", "trueup"),
        "security_protocol": protocol,
    }
    for name, argument in _MILLISECONDS.items():
        if name in properties:
            if not properties[name].isdecimal() or not int(properties[name]):
                raise TrueupError(f"{name} must be a positive number of milliseconds")
            arguments[argument] = int(properties[name])

    if protocol.endswith("SSL"):
        arguments["ssl_context"] = _tls_context(properties)
    else:
        _refuse(properties, _TLS, "unless security.protocol is SSL or SASL_SSL")
    if protocol.startswith("SASL"):
        arguments |= _sasl_arguments(properties, brokers)
    else:
        _refuse(properties, _SASL, "unless security.protocol is SASL_SSL or SASL_PLAINTEXT")
    return arguments


def _unsupported(name: str) -> TrueupError:
    hints = [hint for start, hint in _INSTEAD.items() if name.startswith(start)]
    hints += [f"did you mean {near}?" for near in difflib.get_close_matches(name.lower(), _KNOWN, cutoff=0.8)]
    named = (
        f"the Kafka property {name!r}" if _NAME.fullmatch(name) else "a Kafka property with a malformed name"
    )
    return TrueupError(f"{named} is not supported" + (f"; {hints[0]}" if hints else ""))


def _choice(properties: Mapping[str, str], name: str, *choices: str) -> str:
    """The property's value among `choices`, the first of which is its default."""
    for choice in choices:
        if properties.get(name, choices[0]).lower() == choice.lower():
            return choice
    raise TrueupError(f"{name} must be one of {', '.join(choices)}")


def _refuse(properties: Mapping[str, str], names: Iterable[str], when: str) -> None:
    for name in names:
        if name in properties:
            raise TrueupError(f"{name} has no effect {when}")


def _need(properties: Mapping[str, str], *names: str) -> list[str]:
    for name in names:
        if name not in properties:
            raise TrueupError(f"SASL needs {name}")
    return [properties[name] for name in names]


def _sasl_arguments(properties: Mapping[str, str], brokers: str) -> dict[str, Any]:
    _need(properties, "sasl.mechanism")
    mechanism = _choice(properties, "sasl.mechanism", *_MECHANISMS)
    others = [name for name in _SASL[1:] if name not in _MECHANISMS[mechanism]]
    _refuse(properties, others, f"with sasl.mechanism={mechanism}")
    if _MECHANISMS[mechanism] == _PASSWORD:
        user, password = _need(properties, *_PASSWORD)
        return {"sasl_mechanism": mechanism, "sasl_plain_username": user, "sasl_plain_password": password}
    tokens = _oidc_tokens(properties) if mechanism == "OAUTHBEARER" else _msk_tokens(properties, brokers)
    return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens}


def _oidc_tokens(properties: Mapping[str, str]) -> OidcTokens:
    _choice(properties, "sasl.oauthbearer.method", "oidc")
    url, client, secret = _need(properties, *_OIDC_NEEDS)
    if not _is_web_address(url):
        raise TrueupError(f"{_OIDC_NEEDS[0]} must be an https:// or http:// address, with no user in it")
    extensions = {}
    for pair in filter(None, properties.get("sasl.oauthbearer.extensions", "").split(",")):
        if not (match := _EXTENSION.fullmatch(pair)):
            raise TrueupError("sasl.oauthbearer.extensions must be of the form name=value,name=value")
        extensions[match[1]] = match[2]
    scope = properties.get("sasl.oauthbearer.scope")
    return OidcTokens(url, (client, secret), scope, extensions, _trusting(properties, "https"))


def _is_web_address(text: str) -> bool:
    try:
        url = URL(text)
        return url.scheme in ("https", "http") and bool(url.host) and not (url.user or url.password)
    except ValueError:
        return False


def _msk_tokens(properties: Mapping[str, str], brokers: str) -> MskTokens:
    named = None if "sasl.aws.region" in properties else _MSK_REGION.search(brokers)
    return MskTokens(named[1] if named else _need(properties, "sasl.aws.region")[0])


def _trusting(properties: Mapping[str, str], family: str) -> ssl.SSLContext:
    location = properties.get(f"{family}.ca.location")
    is_directory = location is not None and os.path.isdir(location)
    try:
        return ssl.create_default_context(
            cafile=None if is_directory else location,
            capath=location if is_directory else None,
            cadata=properties.get(f"{family}.ca.pem"),
        )
    except (OSError, ValueError, TypeError) as error:
        name = f"{family}.ca.location" if location else f"{family}.ca.pem"
        raise TrueupError(f"cannot load the certificates of {name}: {error}") from None


def _tls_context(properties: Mapping[str, str]) -> ssl.SSLContext:
    context = _trusting(properties, "ssl")
    if _choice(properties, "ssl.endpoint.identification.algorithm", "https", "none") == "none":
        context.check_hostname = False
    if _choice(properties, "enable.ssl.certificate.verification", "true", "false") == "false":
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        if properties.get("ssl.endpoint.identification.algorithm", "").lower() == "https":
            raise TrueupError("ssl.endpoint.identification.algorithm=https needs certificate verification")

    if "ssl.certificate.location" in properties:
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(
                properties["ssl.certificate.location"],
                properties.get("ssl.key.location"),
                properties.get("ssl.key.password", ""),
            )
        except (OSError, ValueError) as error:
            raise TrueupError(
                f"cannot load ssl.certificate.location with ssl.key.location and ssl.key.password: {error}"
            ) from None
    elif "ssl.key.location" in properties or "ssl.key.password" in properties:
        raise TrueupError("a client key needs ssl.certificate.location")
    return context
