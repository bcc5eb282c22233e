"""The dashboard's web server. It answers only GET, and has no way to write to Kafka."""

import asyncio
import ipaddress
import signal
import socket
from importlib.resources import files
from typing import NoReturn

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from trueup.client.service import first_to_end, hide_kafka_logs
from trueup.dashboard.explaining import Explainer, Question
from trueup.dashboard.page_data import is_fresh, page_data
from trueup.dashboard.watcher import Watcher
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection

_FILES = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    **{
        f"/{name}.js": (f"{name}.js", "text/javascript")
        for name in ("app", "dom", "glance", "panels", "story")
    },
}
_HEADERS = {
    # With trusted types required, the browser refuses to parse any string as markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_LONGEST_TIME = 15


def listen(address: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        # An empty address would mean all of them.
        return socket.create_server((address.strip("[]") or "127.0.0.1", port), family=family)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise TrueupError(f"cannot listen on {address}:{port}: {cause}; see --bind and --port") from None


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


async def serve_until_stopped(connection: Connection, listener: socket.socket) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    hide_kafka_logs()
    await first_to_end(serve(connection, listener), stop.wait())


async def serve(connection: Connection, listener: socket.socket) -> NoReturn:
    watcher = Watcher(connection)
    on_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    app = web.Application(middlewares=[_only_local_names] if on_loopback else [])
    app.on_response_prepare.append(_add_headers)
    app.add_routes(_routes(watcher, Explainer(connection)))
    # Cancelling a handler ends the replay that nobody waits for any more.
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await watcher.run()
    finally:
        await runner.cleanup()


def _routes(watcher: Watcher, explainer: Explainer) -> list[web.RouteDef]:
    bodies = {path: (files(__package__) / "static" / name).read_bytes() for path, (name, _) in _FILES.items()}

    async def file(request: web.Request) -> web.Response:
        return web.Response(body=bodies[request.path], content_type=_FILES[request.path][1], charset="utf-8")

    async def state(request: web.Request) -> web.Response:
        return _json(page_data(watcher, request.query))

    async def explain(request: web.Request) -> web.Response:
        what, job, since = (request.query.get(name, "") for name in ("what", "job", "since"))
        if request.headers.get("Sec-Fetch-Site") == "cross-site":
            raise web.HTTPForbidden(text="another site may not start a replay\n")
        if not what or (since and not (since.isascii() and since.isdigit() and len(since) <= _LONGEST_TIME)):
            raise web.HTTPBadRequest(text="give what=NAME, and optionally job=NAME and since=MILLISECONDS\n")
        question = Question(what, job or None, int(since) if since else None, "node" in request.query)
        return _json(await explainer.answer(question))

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="serving\n")

    async def ready(_: web.Request) -> web.Response:
        if is_fresh(watcher):
            return web.Response(text="fresh\n")
        return web.Response(status=503, text="loading\n" if watcher.snapshot is None else "old\n")

    handlers = {"/api/state": state, "/api/explain": explain, "/healthz": alive, "/readyz": ready}
    return [web.get(path, handler) for path, handler in (dict.fromkeys(_FILES, file) | handlers).items()]


def _json(fields: object) -> web.Response:
    return web.Response(body=orjson.dumps(fields), content_type="application/json")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


@web.middleware
async def _only_local_names(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Otherwise any web site could read the page, by pointing a name of its own at 127.0.0.1."""
    try:
        host = request.url.host or ""
        if host != "localhost":
            ipaddress.ip_address(host)
    except ValueError:
        raise web.HTTPForbidden(
            text="on loopback, use localhost or an address as the host's name\n"
        ) from None
    return await handler(request)
