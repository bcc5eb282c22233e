import os
import subprocess
import sys
from signal import SIGCONT, SIGTERM

from tests.support.waiting import eventually


def flags(connection):
    return ["-b", connection.brokers, "--prefix", connection.prefix]


class Process:
    """A running `trueup` command, with its output in files."""

    def __init__(self, command, directory, name, env, stdin):
        self._stdout, self._stderr = directory / f"{name}.out", directory / f"{name}.err"
        source = directory / f"{name}.in"
        source.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        settings = {key for key in os.environ if key.startswith("TRUEUP_")} - {"TRUEUP_CORE"}
        inherited = {key: value for key, value in os.environ.items() if key not in settings}
        with source.open("rb") as inp, self._stdout.open("wb") as out, self._stderr.open("wb") as err:
            self.popen = subprocess.Popen(
                command, cwd=directory, env=inherited | env, stdin=inp, stdout=out, stderr=err
            )
        self.pid = self.popen.pid

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    @property
    def returncode(self):
        return self.popen.poll()

    def signal(self, number):
        self.popen.send_signal(number)

    async def wait(self, timeout=60):
        await eventually(lambda: self.returncode is not None, f"{self.popen.args} to end", timeout)
        return self.returncode

    async def stop(self, number=SIGTERM):
        self.signal(number)
        return await self.wait()

    async def logged(self, text, times=1, timeout=60):
        """Wait until standard error has said `text` that many times."""

        def said():
            ended = self.returncode is not None
            enough = self.stderr.count(text) >= times
            assert enough or not ended, f"ended with {self.returncode} before {text!r}:\n{self.stderr}"
            return enough

        await eventually(said, f"{text!r} on standard error", timeout)


class Processes:
    def __init__(self, directory):
        self._directory = directory
        self._started = []

    def start(self, *args, env=None, stdin=b"", program=("-m", "trueup")):
        command = [sys.executable, *program, *map(str, args)]
        process = Process(command, self._directory, f"process-{len(self._started)}", env or {}, stdin)
        self._started.append(process)
        return process

    async def run(self, *args, timeout=60, **options):
        process = self.start(*args, **options)
        await process.wait(timeout)
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.signal(SIGCONT)
            process.signal(SIGTERM)
        for process in self._started:
            try:
                process.popen.wait(15)
            except subprocess.TimeoutExpired:
                process.popen.kill()
                process.popen.wait()
            # pytest shows this when the test has failed.
            print(f"--- {' '.join(process.popen.args[1:])}\n{process.stderr[-6000:]}")
