"""All of a node's tasks, kept in one directory."""

import hashlib
import json
import shutil
import time
from pathlib import Path

from pydantic import ValidationError

from trueup.agent.keeper import TASK_FILE
from trueup.agent.task import Key, Saved, Task
from trueup.client.launch import Launch
from trueup.errors import TrueupError

_KEEP_ENDED = 24 * 3600
_RELEASED_FILE = "released"


class Pool:
    def __init__(self, directory: Path) -> None:
        self._directory = directory.absolute()
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = [_load(path) for path in sorted(self._directory.glob(f"*/{TASK_FILE}"))]
        self.tasks: dict[Key, Task] = {task.key: task for task in found}

    def alive(self) -> list[Task]:
        return [task for task in self.tasks.values() if task.alive]

    def launch(self, launch: Launch) -> None:
        """Take on an attempt, once. One with a predecessor waits until it is released."""
        key = (launch.job, launch.task, launch.attempt)
        if key in self.tasks:
            return
        names = {
            "TRUEUP_TASK_JOB": launch.job,
            "TRUEUP_TASK_NAME": launch.task,
            "TRUEUP_TASK_ATTEMPT": str(launch.attempt),
            "TRUEUP_TASK_NODE": launch.node,
        }
        _advance(self._add(key, launch.model_copy(update={"env": launch.env | names})))

    def look_up(self, key: Key) -> Task:
        """An attempt that is not here is recorded as lost, and so will not start if its launch comes late."""
        return self.tasks.get(key) or self._add(key, None)

    def release(self, key: Key) -> None:
        # Launches have a topic of their own, so a release may come first.
        (self._directory_of(key) / _RELEASED_FILE).touch()
        if key in self.tasks:
            _advance(self.tasks[key])

    def refresh(self) -> None:
        for task in self.alive():
            _advance(task)

    def forget_old(self) -> None:
        cutoff = time.time() - _KEEP_ENDED
        for key, task in list(self.tasks.items()):
            if not task.alive and task.saved.reported == task.saved.state and task.saved.changed < cutoff:
                del self.tasks[key]
                shutil.rmtree(task.directory, ignore_errors=True)
        for marker in self._directory.glob(f"*/{_RELEASED_FILE}"):
            if not marker.with_name(TASK_FILE).exists() and marker.stat().st_mtime < cutoff:
                shutil.rmtree(marker.parent, ignore_errors=True)

    def _directory_of(self, key: Key) -> Path:
        # Names are the scheduler's own text, and so cannot be trusted as paths.
        directory = self._directory / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]
        directory.mkdir(exist_ok=True)
        return directory

    def _add(self, key: Key, launch: Launch | None) -> Task:
        job, name, attempt = key
        saved = Saved(job=job, task=name, attempt=attempt, launch=launch, changed=time.time())
        if launch is None:
            saved.state, saved.message = "lost", "not on this node"
        task = self.tasks[key] = Task(self._directory_of(key), saved)
        task.save()
        return task


def _advance(task: Task) -> None:
    launch = task.saved.launch
    if launch and not task.saved.started and (not launch.after or (task.directory / _RELEASED_FILE).exists()):
        task.start()
    task.refresh()


def _load(path: Path) -> Task:
    try:
        return Task(path.parent, Saved.model_validate_json(path.read_bytes()))
    except ValidationError:
        # Going on without it would report a task that may be running as lost.
        raise TrueupError(f"{path} is damaged, or in a format that this trueup does not read") from None
