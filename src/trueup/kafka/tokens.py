"""Tokens for SASL's OAUTHBEARER: from an OpenID Connect provider, or signed with AWS credentials."""

import asyncio
import logging
import re
import ssl
import time
from abc import abstractmethod
from base64 import b64encode
from collections.abc import Mapping

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError
from pydantic import BaseModel, Field, ValidationError

from trueup.errors import TrueupError
from trueup.messages.text import clipped, printable

log = logging.getLogger(__name__)

_FETCH_SECONDS = 8.0


class NoToken(KafkaConnectionError):  # type: ignore[misc]
    """aiokafka takes it for a connection that failed, and tries again."""

    def __str__(self) -> str:
        return printable(self.args[0])


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Each new connection asks for one. The connections may belong to several threads, so it takes no lock."""

    _token, _renew_at, _expires_at = "", 0.0, 0.0

    @abstractmethod
    async def _fetch(self) -> tuple[str, float]:
        """A new token, and how many seconds it lasts."""

    async def token(self) -> str:
        # A broker may end a connection when its token expires, so an old token makes a short-lived one.
        if (now := time.time()) >= self._renew_at:
            try:
                self._token, lifetime = await self._fetch()
                self._renew_at, self._expires_at = now + lifetime / 2, now + lifetime
            except NoToken as error:
                if time.time() >= self._expires_at:
                    raise
                log.warning("%s; using the last token while it lasts", error)
        return self._token


class _Grant(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float = 60.0


class OidcTokens(_Tokens):
    """OAuth's client credentials grant."""

    def __init__(
        self,
        url: str,
        client: tuple[str, str],
        scope: str | None,
        extensions: Mapping[str, str],
        tls: ssl.SSLContext,
    ) -> None:
        self._url, self._extensions, self._tls = url, dict(extensions), tls
        self._headers = {"Authorization": f"Basic {b64encode(':'.join(client).encode()).decode()}"}
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})

    def extensions(self) -> dict[str, str]:
        return self._extensions

    async def _fetch(self) -> tuple[str, float]:
        import aiohttp

        failure = "no token from sasl.oauthbearer.token.endpoint.url"
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_FETCH_SECONDS)) as session,
                session.post(
                    self._url, data=self._form, headers=self._headers, ssl=self._tls, allow_redirects=False
                ) as response,
            ):
                body = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise NoToken(f"{failure}: {clipped(str(error), 300) or 'no answer in time'}") from None
        if response.status != 200:
            # Only OAuth's own word for the error is shown, since the rest may repeat the request.
            word = re.search(rb'"error"\s*:\s*"([a-z_]{1,40})"', body)
            raise NoToken(f"{failure}: status {response.status}" + (f", {word[1].decode()}" if word else ""))
        try:
            grant = _Grant.model_validate_json(body)
        except ValidationError:
            raise NoToken(f"{failure}: the answer is not JSON with an access_token") from None
        return grant.access_token, grant.expires_in


class MskTokens(_Tokens):
    """Signed with whatever credentials AWS's own libraries find."""

    def __init__(self, region: str) -> None:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError:
            raise TrueupError("AWS_MSK_IAM needs AWS's signer: install trueup with the extra [msk]") from None
        self._region, self._signer = region, MSKAuthTokenProvider

    async def _fetch(self) -> tuple[str, float]:
        try:
            token, expires_ms = await asyncio.to_thread(self._signer.generate_auth_token, self._region)
        except AttributeError:
            # The signer does not check that it has found any.
            raise NoToken("AWS_MSK_IAM found no AWS credentials") from None
        except Exception as error:
            # Each source of credentials has errors of its own.
            raise NoToken(f"AWS_MSK_IAM cannot sign a token: {clipped(str(error), 300)}") from None
        return token, expires_ms / 1000 - time.time()
