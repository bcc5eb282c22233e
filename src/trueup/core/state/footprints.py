"""The stored forms of a record's footprint, of what a witness sees of a task, and of a sync's scope."""

from datetime import datetime
from typing import TypeVar

import msgspec
from msgspec import Struct
from pydantic import BaseModel

from trueup.messages import limits

S = TypeVar("S", bound=Struct)


class _Stored(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Footprint(_Stored, frozen=True):
    seen_as: str
    nodes: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()
    started: datetime | None = None
    may_idle: bool = False
    spare: bool = False
    spare_parts: tuple[str, ...] = ()


class Copy(_Stored, frozen=True):
    id: str
    part: str | None = None
    attempt: int | None = None
    helper: bool = False
    owned: bool | None = None
    started: datetime | None = None
    cpus: float | None = None
    memory: int | None = None
    gpus: tuple[str, ...] = ()


class SeenTask(_Stored, frozen=True):
    task: str
    copies: tuple[Copy, ...]
    job: str | None = None
    namespace: str | None = None
    name: str | None = None
    local: bool = False


class Scope(_Stored, frozen=True):
    system: str | None = None
    namespaces: tuple[str, ...] | None = None
    patience: float | None = None


class Resources(_Stored, frozen=True):
    cpus: float | None = None
    memory: int | None = None
    gpus: tuple[str, ...] = ()


def stored(kind: type[S], message: BaseModel) -> S:
    return msgspec.convert(message, kind, from_attributes=True)


def resources_of(copies: tuple[Copy, ...]) -> Resources:
    cpus = [copy.cpus for copy in copies if copy.cpus is not None]
    memory = [copy.memory for copy in copies if copy.memory is not None]
    gpus = tuple(sorted({gpu for copy in copies for gpu in copy.gpus}))
    return Resources(
        min(sum(cpus), limits.MAX_COUNT) if cpus else None,
        min(sum(memory), limits.MAX_INTEGER) if memory else None,
        gpus[: limits.MAX_GPUS],
    )
