"""A real Redis, and Celery workers on it that a test may signal."""

import asyncio
import shutil
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
import redis
from celery import Celery

from tests.bridges.live.scene import documented
from tests.bridges.replays import SECRET
from tests.support import box
from tests.support.programs import program
from tests.support.servers import Server, free_ports
from tests.support.waiting import eventually

OPTIONS = {"global_keyprefix": "shop:", "visibility_timeout": 86400}


class Site:
    def __init__(self, directory, processes):
        assert box.inside()
        self._directory, self._processes, self._workers = directory, processes, []
        (self.port,) = free_ports(1)
        self.url = f"redis://:{SECRET}@127.0.0.1:{self.port}/2"
        settings = ["--port", self.port, "--bind", "127.0.0.1", "--requirepass", SECRET, "--save", ""]
        self._server = Server([program("redis-server"), *settings], directory / "redis.log").start()
        self.redis = redis.Redis.from_url(self.url)
        self._server.wait_until(self._answers)
        self.app = Celery(broker=self.url, broker_transport_options=OPTIONS, set_as_current=False)
        shutil.copy(Path(__file__).with_name("celery_app.py"), directory)
        (directory / "guide.py").write_text(*documented("bridges-celery.md", "python"))

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.redis.ping()

    def close(self):
        for worker in self._workers:
            self.kill(worker)
        self.app.close()
        self._server.kill()

    def worker(self, name, *arguments, queue=None, url=None, pickle=""):
        """It reads a queue of its own name, unless told otherwise."""
        command = ["-A", "celery_app", "worker", "-n", f"{name}@box", "-Q", queue or name, "--without-mingle"]
        env = {"BROKER": url or self.url, "C_FORCE_ROOT": "1", "PICKLE": pickle}
        self._workers.append(self._processes.start(*command, *arguments, program=["-m", "celery"], env=env))
        return self._workers[-1]

    def kill(self, worker):
        if worker.returncode is None:
            for process in [parent := psutil.Process(worker.pid), *parent.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            worker.popen.wait()

    def send(self, name, queue, task="work", **options):
        self.app.send_task(task, [name, SECRET], task_id=name, queue=queue, **options)

    def notes(self, name):
        path = self._directory / f"{name}.notes"
        return path.read_text().replace(f"end {SECRET}", "end").split() if path.exists() else []

    async def noted(self, name, *notes):
        await eventually(lambda: self.notes(name) == list(notes), f"{name} to note {notes}", 90)

    def let_go(self, *names):
        for name in names:
            (self._directory / f"{name}.go").touch()

    @property
    def unacknowledged(self):
        return self.redis.zcard("shop:unacked_index")

    @asynccontextmanager
    async def link(self, port):
        """A way to Redis through this port, which is cut when the block ends."""
        ends = []

        async def pipe(reader, writer):
            with suppress(OSError):
                while data := await reader.read(65536):
                    writer.write(data)
            writer.close()

        async def join(reader, writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
            ends.extend((writer, far_writer))
            await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

        server = await asyncio.start_server(join, "127.0.0.1", port)
        try:
            yield self.url.replace(f":{self.port}/", f":{port}/")
        finally:
            server.close()
            for end in ends:
                end.transport.abort()
