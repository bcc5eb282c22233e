"""The Kubernetes API, as plain JSON: building the library's models would cost more than all the rest."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL

from trueup.bridges.kubernetes.kubeconfig import Access, Kubeconfig
from trueup.bridges.sdk import Fields, TrueupError, clipped
from trueup.bridges.sdk.live import Gap, Refused, json_lines, reaching

_PAGE_SIZE = 500
_REQUEST_SECONDS = 15.0
# The server ends a watch after this long, so a longer silence is a dead connection. That must be noticed within
# `grace`, or syncs would confirm that a new pod has no record.
_WATCH_SECONDS = 10
# As many as kubectl makes.
_RETRIES = 10
_LONGEST_WAIT_SECONDS = 600


class Throttled(Gap):
    """The server has asked again and again for the request to be made later."""


class Forbidden(TrueupError):
    """The user may not make this change."""


def path_of(resource: str, namespace: str | None = None, name: str | None = None) -> str:
    group = "/apis/coordination.k8s.io/v1" if resource == "leases" else "/api/v1"
    parts = [*(("namespaces", namespace) if namespace else ()), resource, *((name,) if name else ())]
    return "/".join([group, *(quote(part, safe="") for part in parts)])


class KubernetesApi:
    def __init__(self, kubeconfig: Kubeconfig) -> None:
        self._kubeconfig = kubeconfig
        self._access: Access | None = None
        self._renewing = asyncio.Lock()
        self._session: aiohttp.ClientSession
        self.address, self.name = "", "Kubernetes"
        self.watching: set[str] = set()
        """The paths whose watches are open now."""

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self.address = str(URL((await self._current_access()).server).with_user(None))
        self.name = f"Kubernetes at {self.address}"
        try:
            async with aiohttp.ClientSession(trust_env=True) as self._session:
                yield
        finally:
            # The files may have a new certificate by the next time.
            if self._access is not None and self._access.expires is None:
                self._access = None

    async def get(self, path: str, **query: str) -> Any:
        """None only if the API server itself says that there is no such object. A proxy's 404 is an error."""
        with reaching(self.name):
            async with await self._request("GET", path, query) as response:
                if await _names_as_missing(response, path):
                    return None
                await self._check(response)
                return orjson.loads(await response.read())

    async def get_if_shown(self, path: str, **query: str) -> Any:
        """None if the user may not see it, or something in between hides it."""
        with reaching(self.name):
            async with await self._request("GET", path, query) as response:
                if response.status in (403, 404):
                    return None
                await self._check(response)
                return orjson.loads(await response.read())

    async def pages(self, path: str) -> AsyncIterator[Fields]:
        query = {"limit": str(_PAGE_SIZE)}
        while True:
            page = await self.get(path, **query)
            if not isinstance(page, dict) or "resourceVersion" not in page.get("metadata", {}):
                raise Gap(f"{self.name} did not answer {path} with a list")
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def watch(self, path: str, version: str) -> AsyncIterator[Fields]:
        """Every change after `version`. A watch that is ended in good order, or put off, goes on where it stopped."""
        while True:
            with suppress(Throttled):
                async for event in self._watch_once(path, version):
                    version = event["object"]["metadata"]["resourceVersion"]
                    yield event

    async def patch_status(self, path: str, patch: Fields) -> None:
        kind = "application/strategic-merge-patch+json"
        await self._change("PATCH", path, patch, subresource="/status", content_type=kind)

    async def force_delete(self, path: str, preconditions: Fields) -> None:
        await self._change("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": preconditions})

    async def _watch_once(self, path: str, version: str) -> AsyncIterator[Fields]:
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
        timeout = aiohttp.ClientTimeout(connect=_REQUEST_SECONDS, sock_read=_WATCH_SECONDS + _REQUEST_SECONDS)
        with reaching(self.name):
            async with await self._request(
                "GET", path, query | {"resourceVersion": version}, timeout=timeout
            ) as response:
                await self._check(response)
                self.watching.add(path)
                try:
                    async for event in json_lines(response):
                        if event["type"] == "ERROR":
                            break
                        yield event
                    else:
                        return
                finally:
                    self.watching.discard(path)
        # 410 Gone comes this way, inside an answer of 200, and so may a 429.
        status = event["object"]
        if status.get("code") != 429:
            raise Gap(f"{self.name} ended the watch of {path}: {status.get('message')}")
        await _wait(str(status.get("details", {}).get("retryAfterSeconds")))

    async def _change(
        self,
        method: str,
        path: str,
        body: Fields,
        subresource: str = "",
        content_type: str = "application/json",
    ) -> None:
        with reaching(self.name):
            async with await self._request(
                method, path + subresource, {}, content_type, data=orjson.dumps(body)
            ) as response:
                if response.status == 409:
                    raise Refused("the pod changed while it was being checked")
                if response.status not in (200, 202) and not await _names_as_missing(response, path):
                    # The failure is the command's, not the watch's.
                    failure = Forbidden if response.status == 403 else TrueupError
                    raise failure(await self._complaint(response))

    async def _current_access(self, rejected: Access | None = None) -> Access:
        async with self._renewing:
            if self._access is None or self._access is rejected or self._access.expired:
                self._access = await self._kubeconfig.access()
            return self._access

    async def _request(
        self, method: str, path: str, query: dict[str, str], content_type: str | None = None, **options: Any
    ) -> aiohttp.ClientResponse:
        options.setdefault("timeout", aiohttp.ClientTimeout(total=_REQUEST_SECONDS))
        rejected, retries = None, 0
        while True:
            access = await self._current_access(rejected)
            headers = {"Accept": "application/json", "Authorization": access.authorization}
            response = await self._session.request(
                method,
                access.server + path,
                params=query,
                headers={
                    name: value for name, value in (headers | {"Content-Type": content_type}).items() if value
                },
                ssl=access.tls,
                server_hostname=access.server_name if access.server.startswith("https") else None,
                proxy=access.proxy,
                allow_redirects=False,
                **options,
            )
            retry_after = response.headers.get("Retry-After")
            if response.status == 401 and rejected is None:
                response.release()
                rejected = access
            elif response.status == 429 or (response.status >= 500 and retry_after):
                async with response:
                    complaint = await self._complaint(response)
                await _wait(retry_after)
                if (retries := retries + 1) > _RETRIES:
                    raise Throttled(complaint)
            else:
                return response

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        if response.status != 200:
            raise Gap(await self._complaint(response))

    async def _complaint(self, response: aiohttp.ClientResponse) -> str:
        text = str((await _status_of(response)).get("message") or await response.text(errors="replace"))
        return f"{self.name} answered {response.status}: {clipped(' '.join(text.split()), 300)}"


async def _wait(retry_after: str | None) -> None:
    seconds = int(retry_after) if retry_after and retry_after.isdecimal() else 1
    await asyncio.sleep(min(max(seconds, 0.1), _LONGEST_WAIT_SECONDS))


async def _status_of(response: aiohttp.ClientResponse) -> Fields:
    with suppress(orjson.JSONDecodeError):
        if isinstance(status := orjson.loads(await response.read()), dict):
            return status
    return {}


async def _names_as_missing(response: aiohttp.ClientResponse, path: str) -> bool:
    if response.status != 404:
        return False
    status = await _status_of(response)
    name = (status.get("details") or {}).get("name")
    return status.get("reason") == "NotFound" and path.endswith(f"/{quote(str(name), safe='')}")
