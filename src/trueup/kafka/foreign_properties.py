"""What a client file that was written for other programs may hold, as managed services hand them out."""

import logging
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache

from trueup.errors import TrueupError

log = logging.getLogger(__name__)

# None of these bears on who trueup is, whom it trusts, or what it may lose.
_HARMLESS = (
    *("group.id", "group.instance.id", "group.protocol", "partition.assignment.strategy", "client.rack"),
    *("session.timeout.ms", "heartbeat.interval.ms", "max.poll.interval.ms", "max.poll.records"),
    *("auto.offset.reset", "enable.auto.commit", "auto.commit.interval.ms", "enable.auto.offset.store"),
    *("linger.ms", "batch.size", "batch.num.messages", "buffer.memory", "queue.buffering.*", "queued.*"),
    *("compression.type", "compression.codec", "compression.level", "partitioner", "max.in.flight*"),
    *("fetch.*", "max.partition.fetch.bytes", "max.request.size", "message.max.bytes", "max.block.ms"),
    *("retries", "message.send.max.retries", "delivery.timeout.ms", "message.timeout.ms"),
    *("socket.*", "reconnect.backoff.*", "retry.backoff.max.ms", "default.api.timeout.ms"),
    *("client.dns.lookup", "broker.address.*", "api.version.*", "broker.version.fallback"),
    *("key.serializer", "value.serializer", "key.deserializer", "value.deserializer"),
    *("schema.registry.*", "basic.auth.*", "bearer.auth.*"),
    *("debug", "log_level", "log.connection.close", "statistics.interval.ms", "enable.metrics.push"),
)
# What trueup does anyway. With any other value, the property is refused.
_AS_IT_IS = {
    "acks": ("all", "-1"),
    "request.required.acks": ("all", "-1"),
    "enable.idempotence": ("true",),
    "isolation.level": ("read_committed",),
    "sasl.client.callback.handler.class": ("software.amazon.msk.auth.iam.IAMClientCallbackHandler",),
    "sasl.jaas.config": ("software.amazon.msk.auth.iam.IAMLoginModule required;",),
}
# With no backslash, since Java's files and JAAS would each unescape it.
_OPTION = r"""\s+(username|password)\s*=\s*("[^"\\]*"|'[^'\\]*')"""
_LOGIN = re.compile(
    rf"org\.apache\.kafka\.[\w.]+\.(?:Plain|Scram)LoginModule\s+required{_OPTION}{_OPTION}\s*;?"
)


def without_foreign(given: Mapping[str, str]) -> dict[str, str]:
    """Leaves out what needs no heed, and puts a Java client's user and password under kcat's names."""
    ignored = tuple(name for name in given if any(fnmatchcase(name, pattern) for pattern in _HARMLESS))
    if ignored:
        _note_once(ignored)
    properties = {
        name: value
        for name, value in given.items()
        if name not in ignored and value not in _AS_IT_IS.get(name, ())
    }
    if login := _LOGIN.fullmatch(str(properties.get("sasl.jaas.config"))):
        del properties["sasl.jaas.config"]
        for name, quoted in (login.group(1, 2), login.group(3, 4)):
            if properties.setdefault(f"sasl.{name}", quoted[1:-1]) != quoted[1:-1]:
                raise TrueupError(f"sasl.jaas.config and sasl.{name} disagree")
    return properties


@cache
def _note_once(names: tuple[str, ...]) -> None:
    log.warning("Ignoring Kafka properties that trueup has no use for: %s", ", ".join(names))
