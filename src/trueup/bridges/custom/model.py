"""What the file may say."""

from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from trueup.bridges.custom.expressions import Expression
from trueup.bridges.sdk import Action, Interval

RECORD_VARIABLES = ("key", "headers", "timestamp")
_TOPIC_KEYS = {"brokers", "kafka_config", "format", "schema_file", "message", "registry"}
_TOPIC_KEYS |= {"registry_login", "registry_ca"}


class Misplaced(ValueError):
    """A fault of a table, which one of its keys is to blame for."""

    def __init__(self, cause: str, *keys: str | int) -> None:
        super().__init__(cause)
        self.keys = keys


def _expression(*variables: str) -> PlainValidator:
    def compile_(text: Any) -> Expression:
        if not isinstance(text, str):
            raise ValueError("should be a jq expression in quotes")
        return Expression(text, variables)

    return PlainValidator(compile_)


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    found: Path = (info.context or Path()) / path
    if not found.is_file():
        # A value with = or : may be a secret, put where its file belongs.
        named = "" if set("=:") & set(str(path)) else f": there is no {found}"
        raise ValueError(f"should name a file{named}")
    return found


def _words(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError('should be a list such as ["psql", "-At"], since there is no shell')
    return command


_File = Annotated[Path, AfterValidator(_beside_the_file)]
_Text = Annotated[str, StringConstraints(min_length=1)]
_Command = Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_words)]
_OfRecord = Annotated[Expression, _expression(*RECORD_VARIABLES)]
_OfCommand = Annotated[Expression, _expression()]


class Endpoint(BaseModel):
    """A topic or a program."""

    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)

    topic: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,249}$")] | None = None
    brokers: _Text | None = None
    kafka_config: _File | None = None
    format: Literal["json", "avro", "protobuf"] = "json"
    schema_file: _File | None = None
    message: _Text | None = None
    registry: _Text | None = None
    registry_login: _File | None = None
    registry_ca: _File | None = None
    command: _Command | None = None
    timeout: Interval = 60.0

    def check_keys(self, of_topic: set[str], of_program: set[str]) -> None:
        if (self.topic is None) == (self.command is None):
            raise ValueError("give either topic or command")
        wrong = {"timeout", *of_program} if self.topic else _TOPIC_KEYS | of_topic
        for key in sorted(wrong & self.model_fields_set):
            raise Misplaced(f"{key} is only for a {'command' if self.topic else 'topic'}", key)
        needs = {"kafka_config": "brokers", "registry_login": "registry", "registry_ca": "registry"}
        for key, other in needs.items():
            if getattr(self, key) and not getattr(self, other):
                raise Misplaced(f"{key} needs {other}", key)
        if self.registry and (not self.registry.startswith(("http://", "https://")) or "@" in self.registry):
            raise Misplaced(
                "registry should be an http or https URL, with any user in registry_login", "registry"
            )
        if self.format != "json" and (self.registry is None) == (self.schema_file is None):
            raise Misplaced(f"{self.format} needs either registry or schema_file", "format")
        if self.format == "json" and self.schema_file:
            raise Misplaced('schema_file needs format = "avro" or "protobuf"', "schema_file")
        if self.message and self.format != "protobuf":
            raise Misplaced('message needs format = "protobuf"', "message")


class Source(Endpoint):
    name: str = ""
    speaks_for: Literal["scheduler", "executors"]
    events: _OfRecord
    complete: Annotated[bool, Field(strict=True)] | None = None
    keep_failed: Annotated[bool, Field(strict=True)] = True
    key_format: Literal["text", "json", "integer", "registry"] = "text"
    tombstones: _OfRecord | None = None
    group: _Text | None = None
    skip_failed: dict[int, int] = {}
    every: Interval = 10.0
    may_print_nothing: Annotated[bool, Field(strict=True)] = False

    @model_validator(mode="after")
    def _fits(self) -> Self:
        self.check_keys({"key_format", "tombstones", "group", "skip_failed"}, {"every", "may_print_nothing"})
        if self.key_format == "registry" and not self.registry:
            raise Misplaced("this key_format needs registry", "key_format")
        return self

    @property
    def is_scheduler(self) -> bool:
        return self.speaks_for == "scheduler"

    @property
    def is_complete(self) -> bool:
        """Whether a task that it has not told of does not exist."""
        return self.command is not None if self.complete is None else self.complete


class Response(Endpoint):
    """An `[[action]]`."""

    on: Annotated[list[Action], Field(min_length=1)]
    record: _OfCommand | None = None
    key: _OfCommand | None = None
    headers: _OfCommand | None = None
    args: _OfCommand | None = None
    stdin: str = ""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        self.check_keys({"record", "key", "headers"}, {"args", "stdin"})
        if self.topic and self.record is None:
            raise ValueError("record is missing")
        return self


class BridgeFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: _Text | None = None
    max_age: Interval = 20.0
    source: Annotated[list[Source], Field(min_length=1)]
    action: list[Response] = []

    @model_validator(mode="after")
    def _name_sources(self) -> Self:
        """Sources that read the same thing share a name, as they share its records."""
        owners: dict[str, object] = {}
        for number, source in enumerate(self.source):
            reads = source.command or (source.brokers, source.topic)
            if source.name and owners.setdefault(source.name, reads) != reads:
                raise Misplaced(f"another source is named {source.name}", "source", number, "name")
        for source in (each for each in self.source if not each.name):
            reads = source.command or (source.brokers, source.topic)
            stem = PurePath(source.command[0]).name if source.command else str(source.topic)
            names = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(self.source) + 2))
            source.name = next(name for name in names if owners.setdefault(name, reads) == reads)
        return self

    @property
    def scheduler(self) -> list[Source]:
        return [source for source in self.source if source.is_scheduler]

    @property
    def executors(self) -> list[Source]:
        return [source for source in self.source if not source.is_scheduler]

    @property
    def programs(self) -> list[Source]:
        return [source for source in self.source if source.command]

    @property
    def is_complete(self) -> bool:
        """Whether a task with no record is one that the scheduler does not want."""
        return all(source.is_complete for source in self.scheduler)

    @property
    def uses_epochs(self) -> bool:
        """An epoch removes every record that is not sent again, and only a program can list them all again."""
        return bool(self.scheduler) and self.is_complete and all(each.command for each in self.scheduler)
