"""Avro and Protobuf, to JSON and back. Their libraries are extras, so each is imported when it is first needed."""

import base64
import importlib.util
import io
import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

import orjson

from trueup.bridges.sdk import clipped
from trueup.bridges.sdk.live import ProgramFailed, read_text, run_program

_LIBRARIES = {"avro": "fastavro", "protobuf": "grpc_tools"}
_COMPILE_SECONDS = 60


class Schema(Protocol):
    """Each raises ValueError. `path` picks one of a Protobuf file's messages, as a registry's prefix does."""

    def decode(self, data: bytes, path: Sequence[int] | None = None) -> bytes: ...

    def encode(self, value: Any) -> bytes: ...


def require_library(format: str) -> None:
    if format in _LIBRARIES and importlib.util.find_spec(_LIBRARIES[format]) is None:
        raise ValueError(f"this format needs a library: pip install 'trueup[{format}]'")


async def schema_in_file(format: str, path: Path, message: str | None) -> Schema:
    if format == "avro":
        return Avro([read_text(path)])
    if path.suffix != ".proto":
        return Protobuf(path.read_bytes(), message, must_name=True)
    return Protobuf(await _compiled(path.parent, path.name), message, must_name=True)


async def protobuf_from_texts(text: str, imports: Mapping[str, str], message: str | None) -> "Protobuf":
    with tempfile.TemporaryDirectory() as directory:
        for name, content in {**imports, "trueup-registry.proto": text}.items():
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                raise ValueError(f"the schema imports {clipped(name, 60)!r}, which is outside its directory")
            try:
                (path := Path(directory, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content)
            except OSError as error:
                raise ValueError(f"the schema imports {clipped(name, 60)!r}: {error.strerror}") from None
        return Protobuf(await _compiled(Path(directory), "trueup-registry.proto"), message, must_name=False)


async def _compiled(directory: Path, name: str) -> bytes:
    with tempfile.NamedTemporaryFile() as output:
        # -P, so that no Python file beside the schema is imported.
        protoc = [sys.executable, "-P", "-m", "grpc_tools.protoc", "-I.", "--include_imports"]
        try:
            await run_program([*protoc, f"-o{output.name}", f"./{name}"], _COMPILE_SECONDS, cwd=directory)
        except ProgramFailed as error:
            raise ValueError(str(error).replace(sys.executable, "protoc")) from None
        return Path(output.name).read_bytes()


def _as_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


class Avro:
    def __init__(self, texts: Sequence[str]) -> None:
        """The last text is the schema, and those before it define the names that it uses."""
        import fastavro

        self._avro, named = fastavro, dict[str, Any]()
        try:
            for text in texts[:-1]:
                fastavro.parse_schema(json.loads(text), named)
            # A record of one field is written as that field, and only a record keeps the names that it refers to.
            fields = [{"name": "value", "type": json.loads(texts[-1])}]
            self._schema = fastavro.parse_schema({"type": "record", "name": "_", "fields": fields}, named)
        except Exception as error:
            # fastavro raises whatever its Python meets, here and below.
            raise ValueError(f"not an Avro schema: {clipped(repr(error))}") from None

    def decode(self, data: bytes, path: Sequence[int] | None = None) -> bytes:
        stream = io.BytesIO(data)
        try:
            read: Any = self._avro.schemaless_reader(stream, self._schema, None)
            value = orjson.dumps(read["value"], default=_as_text)
        except Exception as error:
            raise ValueError(f"not Avro of this schema: {clipped(repr(error))}") from None
        if left := len(data) - stream.tell():
            hint = "; it may need `registry`" if data[0] == 0 else ""
            raise ValueError(f"not Avro of this schema: {left} bytes are left over{hint}")
        return value

    def encode(self, value: Any) -> bytes:
        stream = io.BytesIO()
        try:
            self._avro.validate({"value": value}, self._schema)
            self._avro.schemaless_writer(stream, self._schema, {"value": value}, strict_allow_default=True)
        except Exception as error:
            raise ValueError(
                f"it does not fit the Avro schema: {clipped(' '.join(str(error).split()))}"
            ) from None
        return stream.getvalue()


class Protobuf:
    def __init__(self, descriptors: bytes, message: str | None, must_name: bool) -> None:
        """`descriptors` is a FileDescriptorSet, with the schema's own file last."""
        from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
        from google.protobuf.message import Error

        self._json, self._class_of, self._errors = (
            json_format,
            message_factory.GetMessageClass,
            (Error, json_format.Error),
        )
        self._pool = descriptor_pool.DescriptorPool()
        try:
            files = descriptor_pb2.FileDescriptorSet.FromString(descriptors).file
            for file in files:
                self._pool.Add(file)
            self._file = files[-1]
        except (Error, TypeError, IndexError) as error:
            raise ValueError(f"neither a .proto file nor a descriptor set: {clipped(str(error))}") from None
        self._paths = dict(self._messages(self._file.package, self._file.message_type, ()))
        names = [name for name, path in self._paths.items() if len(path) == 1]
        if message is not None:
            names = [name for name in self._paths if f".{name}".endswith(f".{message}")]
        if not names or (len(names) > 1 and (must_name or message)):
            raise ValueError(f"set message to one of {clipped(', '.join(self._paths))}")
        self.path = self._paths[names[0]]
        self._classes = {
            p: self._class_of(self._pool.FindMessageTypeByName(n)) for n, p in self._paths.items()
        }

    def _messages(self, scope: str, messages: Any, above: tuple[int, ...]) -> Any:
        for index, message in enumerate(messages):
            name = f"{scope}.{message.name}".lstrip(".")
            yield name, (*above, index)
            yield from self._messages(name, message.nested_type, (*above, index))

    def decode(self, data: bytes, path: Sequence[int] | None = None) -> bytes:
        try:
            message = self._classes[tuple(path or self.path)].FromString(data)
            # An enum's first value is left off the wire, and is a state like any other.
            options = {"always_print_fields_with_no_presence": True, "preserving_proto_field_name": True}
            return orjson.dumps(self._json.MessageToDict(message, descriptor_pool=self._pool, **options))
        except (*self._errors, KeyError, TypeError) as error:
            hint = "; it may need `registry`" if path is None and data[:1] == b"\0" else ""
            raise ValueError(f"not Protobuf of this schema: {clipped(str(error))}{hint}") from None

    def encode(self, value: Any) -> bytes:
        try:
            message = self._json.ParseDict(value, self._classes[self.path](), descriptor_pool=self._pool)
            return bytes(message.SerializeToString())
        except (*self._errors, TypeError) as error:
            raise ValueError(f"it does not fit the Protobuf schema: {clipped(str(error))}") from None
