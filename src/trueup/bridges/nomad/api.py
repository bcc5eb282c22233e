"""Nomad's HTTP API, reached by the same variables as the `nomad` command."""

import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import orjson
from yarl import URL

from trueup.bridges.sdk import Fields, TrueupError, clipped
from trueup.bridges.sdk.live import Gap, json_lines, reaching

REQUEST_SECONDS = 15.0
_PAGE_SIZE = 500
_DEFAULT_ADDRESS = "http://127.0.0.1:4646"
# Nomad sends `{}` every 30 s. One may be late.
_STREAM_SILENCE_SECONDS = 65.0
_TOPICS = ("Job", "Allocation", "Evaluation", "Node")


class Forbidden(Gap):
    """The token does not allow it."""


class NomadApi:
    """Making one checks the variables and opens nothing."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = {name: value.strip() for name, value in environ.items() if value.strip()}
        self._base, self._socket = _address(self._environ.get("NOMAD_ADDR", _DEFAULT_ADDRESS))
        self.name = f"Nomad at {self._socket or self._base.with_user(None)}"
        region = self._environ.get("NOMAD_REGION")
        self.address = self.name.removeprefix("Nomad at ") + (f" in {region}" if region else "")
        self._session: aiohttp.ClientSession
        _tls(self._environ)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Certificates are read again each time, since they are often short-lived."""
        try:
            tls = _tls(self._environ)
        except TrueupError as error:
            raise Gap(str(error)) from None
        connector = aiohttp.UnixConnector(self._socket) if self._socket else aiohttp.TCPConnector(ssl=tls)
        headers = {"Accept-Encoding": "identity"}
        if token := self._environ.get("NOMAD_TOKEN"):
            headers["X-Nomad-Token"] = token
        user, colon, password = self._environ.get("NOMAD_HTTP_AUTH", "").partition(":")
        self._url = self._base.with_user(user).with_password(password) if colon else self._base
        async with aiohttp.ClientSession(connector=connector, headers=headers) as self._session:
            yield

    async def get(self, *path: str, **query: str) -> Any:
        """None only if Nomad itself says that there is no such thing. A proxy's 404 is an error."""
        with reaching(self.name):
            async with await self._request("GET", path, list(query.items())) as response:
                if response.status == 404 and "X-Nomad-Index" in response.headers:
                    return None
                return await self._body(response)

    async def key_ids(self) -> frozenset[str]:
        """The ids of the cluster's public signing keys. There are none before Nomad 1.7."""
        with reaching(self.name):
            async with await self._request("GET", (".well-known", "jwks.json"), [], root="") as response:
                if response.status in (301, 302, 307, 403, 404):
                    return frozenset()
                return frozenset(key["kid"] for key in (await self._body(response)).get("keys") or ())

    async def pages(self, kind: str, **filters: str) -> AsyncIterator[list[Fields]]:
        query = {"per_page": str(_PAGE_SIZE)} | filters
        while True:
            with reaching(self.name):
                async with await self._request("GET", (kind,), list(query.items())) as response:
                    page = await self._body(response)
            if not isinstance(page, list):
                raise Gap(f"{self.name} did not answer with a list of {kind}")
            yield page
            if not (token := response.headers.get("X-Nomad-NextToken")):
                return
            query["next_token"] = token

    async def stream(self, namespace: str) -> AsyncGenerator[Fields, None]:
        """Frames from now on. The first comes once the subscription stands."""
        query = [("namespace", namespace), *(("topic", topic) for topic in _TOPICS)]
        # With no index Nomad replays its whole buffer, in which allocations that were since purged still run.
        query.append(("index", await self._allocations_index(namespace)))
        timeout = aiohttp.ClientTimeout(connect=REQUEST_SECONDS, sock_read=_STREAM_SILENCE_SECONDS)
        with reaching(self.name):
            async with await self._request("GET", ("event", "stream"), query, timeout=timeout) as response:
                await self._check(response)
                async for frame in json_lines(response):
                    yield frame
        raise Gap(f"{self.name} ended its event stream")

    async def post(self, *path: str, namespace: str, body: Fields) -> None:
        """A failure is the command's, not the feed's: the server may be well and the client frozen."""
        try:
            with reaching(self.name):
                async with await self._request(
                    "POST", path, [("namespace", namespace)], json=body
                ) as response:
                    await self._check(response)
        except Gap as gap:
            raise TrueupError(str(gap)) from None

    async def _allocations_index(self, namespace: str) -> str:
        """When any allocation last changed or was removed. If this fails, the listing that follows says why."""
        query = [("namespace", namespace), ("per_page", "1")]
        with reaching(self.name):
            async with await self._request("GET", ("allocations",), query) as response:
                return response.headers.get("X-Nomad-Index", "0")

    async def _request(
        self,
        method: str,
        path: tuple[str, ...],
        query: list[tuple[str, str]],
        root: str = "v1",
        **options: Any,
    ) -> aiohttp.ClientResponse:
        if region := self._environ.get("NOMAD_REGION"):
            query = [*query, ("region", region)]
        options.setdefault("timeout", aiohttp.ClientTimeout(total=REQUEST_SECONDS))
        if self._base.scheme == "https":
            options["server_hostname"] = self._environ.get("NOMAD_TLS_SERVER_NAME")
        # A redirect would take the token to another host.
        url = self._url.joinpath(*filter(None, (root, *path))).with_query(query)
        return await self._session.request(method, url, allow_redirects=False, **options)

    async def _body(self, response: aiohttp.ClientResponse) -> Any:
        await self._check(response)
        return orjson.loads(await response.read())

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        if response.status != 200:
            text = clipped(" ".join((await response.text(errors="replace")).split()))
            hint = "; check NOMAD_TOKEN and its policy" if "ermission denied" in text or "ACL" in text else ""
            failure = Forbidden if response.status == 403 else Gap
            raise failure(f"{self.name} answered {response.status} to {response.url.path}: {text}{hint}")


def _address(text: str) -> tuple[URL, str | None]:
    if text.startswith("unix://"):
        return URL("http://localhost"), text.removeprefix("unix://")
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.port:
            return url, None
    except ValueError:
        pass
    shown = text.rpartition("@")[2]  # What precedes an @ may be a password.
    raise TrueupError(f"NOMAD_ADDR must be http://HOST:PORT, https://HOST:PORT or unix://PATH, not {shown!r}")


def _tls(environ: Mapping[str, str]) -> ssl.SSLContext:
    certificate, key = environ.get("NOMAD_CLIENT_CERT"), environ.get("NOMAD_CLIENT_KEY")
    if bool(certificate) != bool(key):
        raise TrueupError("NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY must be set together")
    reading = "NOMAD_CACERT" if "NOMAD_CACERT" in environ else "NOMAD_CAPATH"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if reading not in environ:
            context.load_default_certs()
        elif reading == "NOMAD_CACERT":
            context.load_verify_locations(environ[reading])
        else:
            # OpenSSL would read only files with hashed names, and Nomad reads all.
            for file in sorted(Path(environ[reading]).iterdir()):
                if file.is_file():
                    context.load_verify_locations(file)
        if certificate:
            reading = "NOMAD_CLIENT_CERT or NOMAD_CLIENT_KEY"
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise TrueupError(f"cannot read {reading}: {error.strerror}") from None
    if environ.get("NOMAD_SKIP_VERIFY", "").lower() in ("1", "t", "true"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
