import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson
import pytest


class Hook(ThreadingHTTPServer):
    """A webhook on loopback. It answers with `status`, once `answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.answering, self.taken, self.keys = 200, threading.Event(), [], []
        self.answering.set()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://user:hunter2@{self.address}/hunter2"

    @property
    def bodies(self):
        return [each["message"] for each in self.taken]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if (status := hook.status) == 200:
            hook.keys.append(self.headers["Idempotency-Key"])
            hook.taken.append(orjson.loads(body))
        hook.answering.wait()
        self.answer(status)

    def do_GET(self):
        self.answer(200)

    def answer(self, status):
        self.send_response(status)
        self.send_header("Location", "/login")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@pytest.fixture
def hooks():
    started = [Hook(), Hook()]
    for hook in started:
        threading.Thread(target=hook.serve_forever, args=[0.02], daemon=True).start()
    yield started
    for hook in started:
        hook.answering.set()
        hook.shutdown()
        hook.server_close()


@pytest.fixture
def hook(hooks):
    return hooks[0]
