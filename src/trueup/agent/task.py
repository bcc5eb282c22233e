"""One attempt on this node. Its directory holds all that a later agent needs to find it again."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from trueup.agent.identity import Identity
from trueup.agent.keeper import EXIT_FILE, PROCESS_FILE, STARTED_FILE, TASK_FILE, write_durably
from trueup.client.launch import Launch
from trueup.errors import TrueupError
from trueup.kafka import locks
from trueup.messages import Status

Key = tuple[str, str, int]
State = Literal["pending", "running", "complete", "failed", "killed", "lost"]


class Saved(BaseModel):
    format: Literal[1] = 1
    job: str
    task: str
    attempt: int
    # None when the attempt was reported lost first: the record then only keeps a late launch from starting.
    launch: Launch | None
    started: bool = False
    told_to_stop: Literal["no", "gently", "by_force"] = "no"
    state: State = "pending"
    message: str | None = None
    changed: float
    reported: State | None = None


class Task:
    def __init__(self, directory: Path, saved: Saved) -> None:
        self.directory = directory
        self.saved = saved
        self._keeper: subprocess.Popen[bytes] | None = None
        self._process: Identity | None = None

    @property
    def key(self) -> Key:
        return self.saved.job, self.saved.task, self.saved.attempt

    @property
    def alive(self) -> bool:
        return self.saved.state in ("pending", "running")

    @property
    def process(self) -> Identity | None:
        if self._process is None and (path := self.directory / PROCESS_FILE).exists():
            self._process = Identity(*json.loads(path.read_bytes()))
        return self._process

    def save(self) -> None:
        write_durably(self.directory / TASK_FILE, self.saved.model_dump_json())

    def start(self) -> None:
        """Run the program, unless it has been started or stopped before."""
        if self.saved.started or not self.alive:
            return
        self.saved.started = True
        self.save()
        try:
            self._keeper = self._spawn_keeper()
        except (OSError, TrueupError) as error:
            self._set_state("failed", f"could not start: {error}")

    def stop(self, *, force: bool) -> None:
        # An exit that came before the kill keeps its own outcome.
        self.refresh()
        if not self.alive:
            return
        if not self.saved.started:
            self._set_state("killed", "stopped before it started")
            return
        self.saved.told_to_stop = "by_force" if force or self.saved.told_to_stop == "by_force" else "gently"
        self.save()
        if self.saved.state == "running":
            self._signal()

    def refresh(self) -> None:
        """Bring the state up to date with the operating system."""
        if not self.alive or not self.saved.started:
            return
        if self.saved.state == "running" and self._is_running():
            return
        # The keeper is asked first: once it has gone, the files that it wrote are final.
        keeper_alive = self._keeper_is_alive()
        if self.saved.state == "pending" and (self._has_run() or not keeper_alive) and self._is_running():
            self._set_state("running", None)
            if self.saved.told_to_stop != "no":
                self._signal()
        elif not keeper_alive:
            self._end()

    def statuses(self, node: str) -> list[Status]:
        """What to report now."""
        saved = self.saved
        status = Status(job=saved.job, task=saved.task, attempt=saved.attempt, node=node, state=saved.state)
        # A scheduler reruns work that died before it ran, so even the briefest run must be reported.
        unreported = not self.alive and saved.reported in (None, "pending") and self._has_run()
        earlier = [status.model_copy(update={"state": "running"})] if unreported else []
        return [*earlier, status.model_copy(update={"message": saved.message})]

    def mark_reported(self, state: State) -> None:
        if self.saved.reported != state:
            self.saved.reported = state
            self.save()

    def _spawn_keeper(self) -> subprocess.Popen[bytes]:
        (self.directory / "work").mkdir(exist_ok=True)
        lock = locks.acquire(self.directory / "keeper.lock")
        if lock is None:
            raise OSError("it already has a keeper")
        # The agent's own settings can hold Kafka credentials.
        env = {name: value for name, value in os.environ.items() if not name.startswith("TRUEUP_")}
        with lock, (self.directory / "output.log").open("ab") as output:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "trueup.agent.keeper", str(self.directory)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )

    def _is_running(self) -> bool:
        return self.process is not None and self.process.is_running()

    def _keeper_is_alive(self) -> bool:
        if self._keeper is not None:
            return self._keeper.poll() is None
        return locks.is_held(self.directory / "keeper.lock")

    def _has_run(self) -> bool:
        return (self.directory / STARTED_FILE).exists()

    def _signal(self) -> None:
        if self.process is not None:
            forced = self.saved.told_to_stop == "by_force"
            self.process.signal_group(signal.SIGKILL if forced else signal.SIGTERM)

    def _end(self) -> None:
        state, message = _read_exit(self.directory / EXIT_FILE)
        self._set_state(state if self.saved.told_to_stop == "no" else "killed", message)

    def _set_state(self, state: State, message: str | None) -> None:
        self.saved.state, self.saved.message = state, message
        self.saved.changed = time.time()
        self.save()


def _read_exit(path: Path) -> tuple[State, str]:
    if not path.exists():
        return "lost", "the process has gone, and its exit was not recorded"
    exit_ = json.loads(path.read_bytes())
    code = exit_["code"]
    if code is None:
        return "failed", exit_["error"]
    if code < 0:
        return "failed", f"ended by signal {-code}"
    return "complete" if code == 0 else "failed", f"exit code {code}"
