"""A proxy in front of the real API server, for what that will not do on demand."""

import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web


class Proxy:
    """`intercept` may answer a request in the server's place. `tokens` maps a client's token to the server's."""

    def __init__(self, server):
        self._server, self.url = server, None
        self.intercept = lambda request: None
        self.tokens, self.requests, self._watches = {}, [], set()

    @asynccontextmanager
    async def running(self):
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self._server.certificate))
        async with aiohttp.ClientSession(connector=connector) as self._session:
            runner = web.ServerRunner(
                web.Server(self._forward, handler_cancellation=True), shutdown_timeout=0.1
            )
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            try:
                yield self
            finally:
                await runner.cleanup()

    def end_watches(self):
        """In good order, as the server does every minute."""
        for answer in self._watches:
            answer.close()

    async def _forward(self, request):
        self.requests.append(request.path_qs)
        if (answer := self.intercept(request)) is not None:
            return answer
        token = request.headers["Authorization"].removeprefix("Bearer ")
        headers = {
            "Authorization": f"Bearer {self.tokens.get(token, token)}",
            "Content-Type": request.content_type,
        }
        async with self._session.request(
            request.method, self._server.url + request.path_qs, headers=headers, data=await request.read()
        ) as answer:
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            if "watch" in request.query:
                self._watches.add(answer)
            with suppress(aiohttp.ClientConnectionError):
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
            return response
