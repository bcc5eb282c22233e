"""The demo's processes: starting them, finding them in the process table, and ending them."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from trueup.kafka import exit_with_parent
from trueup.kafka.connection import Connection

_RUN_ID_VARIABLE = "DEMO_OF_TRUEUP"


class Running(NamedTuple):
    """A task's process, as the operating system has it."""

    job: str
    task: str
    attempt: int
    node: str
    process: psutil.Process


class Machine:
    def __init__(self, directory: Path, connection: Connection) -> None:
        self.directory, self.connection = directory.resolve(), connection
        self._run_id = secrets.token_hex(8)
        self._programs: dict[str, subprocess.Popen[bytes]] = {}
        self._write_settings()

    def start(self, name: str, *arguments: str) -> None:
        """Run a trueup command that ends with this process, even if this one is killed outright."""
        env = {key: value for key, value in os.environ.items() if not key.startswith("TRUEUP_")}
        command = [sys.executable, "-m", "trueup", *arguments]
        with self._log(name).open("wb") as log:
            self._programs[name] = subprocess.Popen(
                [sys.executable, "-I", "-S", exit_with_parent.__file__, *command],
                cwd=self.directory,
                env=env | {_RUN_ID_VARIABLE: self._run_id},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def ended_program(self) -> str | None:
        """Which program has ended, if any has, with the last line of its log."""
        for name, program in self._programs.items():
            if program.poll() is not None:
                last = self._log(name).read_text(errors="replace").strip().rpartition("\n")[2]
                return f"the {name} has ended: {last}"
        return None

    def tasks(self, job: str) -> list[Running]:
        """Asks the operating system alone, so that an agent's mistake cannot hide itself."""
        found = []
        for process, env in self._own_processes():
            if env.get("TRUEUP_TASK_JOB") == job:
                attempt = int(env["TRUEUP_TASK_ATTEMPT"])
                found.append(Running(job, env["TRUEUP_TASK_NAME"], attempt, env["TRUEUP_TASK_NODE"], process))
        return sorted(found, key=lambda running: running[:3])

    def stop(self) -> None:
        """The logs may be kept afterwards, and so the settings go now."""
        (self.directory / "trueup.toml").unlink(missing_ok=True)
        for program in self._programs.values():
            if program.stdin:
                program.stdin.close()
        for program in self._programs.values():
            program.wait()
        # The agents stop their own tasks, but one that crashed has not.
        while left := [process for process, _ in self._own_processes()]:
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(left, timeout=0.1)

    def _write_settings(self) -> None:
        """In a file, since properties may be secrets. The programs find it in their working directory."""
        connection = self.connection
        settings = {"brokers": connection.brokers, "prefix": connection.prefix, "data_dir": "."}
        for name, value in connection.properties.items():
            is_path = name.endswith(".location")
            settings[f"kafka.{_quoted(name)}"] = str(Path(value).absolute()) if is_path else value
        path = self.directory / "trueup.toml"
        path.touch(mode=0o600)
        path.write_text("".join(f"{name} = {_quoted(value)}\n" for name, value in settings.items()), "utf-8")

    def _own_processes(self) -> Iterator[tuple[psutil.Process, dict[str, str]]]:
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if Path(process.cwd()).is_relative_to(self.directory):
                    env = process.environ()
                    if env.get(_RUN_ID_VARIABLE) == self._run_id:
                        yield process, env

    def _log(self, name: str) -> Path:
        return self.directory / f"{name.replace(' ', '-')}.log"


def _quoted(text: str) -> str:
    """TOML reads JSON's strings."""
    return json.dumps(text, ensure_ascii=False)
