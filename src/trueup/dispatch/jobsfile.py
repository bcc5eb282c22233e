"""The file of jobs that the dispatcher keeps running."""

import graphlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from trueup.errors import TrueupError
from trueup.files.opening import read_text
from trueup.files.policy import parse_settings
from trueup.messages import Group, JobSettings
from trueup.messages.codec import describe
from trueup.messages.fields import Count
from trueup.messages.normalize import normalize
from trueup.messages.settings import nearest_name

# Short enough that a task's name, which adds to one of these, is within the contract's limit.
Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a program cannot be given a NUL character")
    return text


Argument = Annotated[str, AfterValidator(_no_nul)]
Arguments = Annotated[list[Argument], Field(min_length=1)]


def _refuse_unknown(given: Any, model: type[BaseModel]) -> None:
    for name in map(str, given) if isinstance(given, dict) else ():
        if name not in model.model_fields:
            raise ValueError(
                f"there is no key {name!r}; the nearest is {nearest_name(name, model.model_fields, 0)}"
            )


class _Definition(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_and_normalize(cls, given: Any) -> Any:
        _refuse_unknown(given, cls)
        if isinstance(given, dict):
            _refuse_unknown(given.get("policy"), JobSettings)
            if isinstance(given.get("command"), str):
                raise ValueError('command must be a list, such as ["sleep", "60"]: no shell is used')
            # Only these: elsewhere the keys are the user's own names, which `normalize` would take for fields.
            given = given | normalize(
                {name: given[name] for name in ("kind", "count", "policy") if name in given}
            )
        return {} if given is None else given


class TaskDefinition(_Definition):
    command: Arguments | None = None
    after: Name | None = None


class JobDefinition(_Definition):
    command: Arguments | None = None
    env: dict[Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")], Argument] = {}
    kind: Literal["service", "batch"] = "service"
    count: Count | None = None
    stopped: bool = False
    policy: JobSettings | None = None
    tasks: dict[Name, TaskDefinition] = {}

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.count is not None and self.tasks:
            raise ValueError("a job has a count or tasks, not both")
        if self.command is None and not (self.tasks and all(task.command for task in self.tasks.values())):
            raise ValueError("command is missing")
        for name, task in self.tasks.items():
            if task.after is not None and task.after not in self.tasks:
                raise ValueError(f"{name} comes after {task.after!r}, which is not a task of this job")
        self.task_order()
        return self

    def task_order(self) -> list[str]:
        """The tasks, each one after its predecessor."""
        graph = {name: [task.after] if task.after else [] for name, task in self.tasks.items()}
        try:
            return list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            raise ValueError(f"tasks wait for each other: {' -> '.join(error.args[1])}") from None

    def command_of(self, item: str | None) -> list[str] | None:
        own = self.tasks[item].command if item in self.tasks and item is not None else None
        return own or self.command


class GroupDefinition(_Definition):
    job: Name
    selector: list[str]

    @model_validator(mode="after")
    def _selects(self) -> Self:
        try:
            Group(group="any", selector=self.selector)
        except ValidationError as error:
            raise ValueError(describe(error)) from None
        return self


class JobsFile(_Definition):
    # Required, so that a file emptied by accident does not delete every job.
    jobs: dict[Name, JobDefinition]
    groups: dict[Name, GroupDefinition] = {}

    @model_validator(mode="after")
    def _groups_have_jobs(self) -> Self:
        for name, group in self.groups.items():
            job = self.jobs.get(group.job)
            if job is None:
                raise ValueError(f"the group {name} names the job {group.job!r}, which is not in the file")
            if job.count is not None or job.tasks:
                raise ValueError(
                    f"the group {name} names {group.job}, which must then have no count or tasks"
                )
        return self


def read_jobs(path: Path) -> JobsFile:
    try:
        return JobsFile.model_validate(parse_settings(path.name.lower().removesuffix(".gz"), read_text(path)))
    except RecursionError:
        cause = "nested too deeply"
    except ValidationError as error:
        cause = describe(error)
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
    raise TrueupError(f"{path}: {cause}")


class JobsWatcher:
    """Notices changes of the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read = self._seen = self._fingerprint()
        self.current = read_jobs(path)

    def poll(self) -> bool:
        """Whether `current` has changed. A bad file raises TrueupError, once, and changes nothing."""
        before, self._seen = self._seen, self._fingerprint()
        # Half a file is a valid file with fewer jobs, so one is read only once it has stopped changing.
        if self._seen != before or self._seen == self._read:
            return False
        self._read = self._seen
        jobs = read_jobs(self._path)
        if self._fingerprint() != self._read:
            return False
        self.current = jobs
        return True

    def _fingerprint(self) -> tuple[int, ...] | None:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
