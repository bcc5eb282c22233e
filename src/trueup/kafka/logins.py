"""Logs in again on an open connection before its SASL session ends (KIP-368), which aiokafka 0.14.0 does not do.

The broker would otherwise close each connection when its token expires, and every shard would start again.
"""

import math
import time
from contextlib import suppress
from typing import Any

from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.errors import KafkaError

_RENEW_AT_SHARE = 0.7
_log_in = AIOKafkaConnection._do_sasl_handshake
_send_token = OAuthAuthenticator.step


def patch_logins() -> None:
    """For the whole process. Neither patch changes a login that succeeds."""
    AIOKafkaConnection._do_sasl_handshake = _log_in_and_note_lifetime
    OAuthAuthenticator.step = _oauth_step


def login_is_due(connection: AIOKafkaConnection) -> bool:
    return time.monotonic() >= getattr(connection, "login_due", math.inf)


async def renew_login(connection: AIOKafkaConnection) -> None:
    """Nothing else may be sent meanwhile. Unless it succeeds, the connection is closed."""
    try:
        with suppress(KafkaError, OSError):
            await connection._do_sasl_handshake()
    finally:
        if login_is_due(connection):
            connection.close()


async def _log_in_and_note_lifetime(self: AIOKafkaConnection) -> None:
    lifetime_ms = 0

    async def send(request: Any) -> Any:
        nonlocal lifetime_ms
        answer = await AIOKafkaConnection.send(self, request)
        lifetime_ms = getattr(answer, "session_lifetime_ms", 0)
        return answer

    self.send = send
    try:
        await _log_in(self)
    finally:
        del self.send
    self.login_due = time.monotonic() + _RENEW_AT_SHARE * lifetime_ms / 1000 if lifetime_ms > 0 else math.inf


async def _oauth_step(self: OAuthAuthenticator, answer: bytes | None) -> Any:
    """Any answer to a token is a refusal. The broker gives its error once that is acknowledged (RFC 7628)."""
    return (b"\x01", True) if answer else await _send_token(self, answer)
