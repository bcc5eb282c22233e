"""A topic's bytes to JSON, and back."""

import codecs
from typing import Any

import orjson
from aiokafka import ConsumerRecord

from trueup.bridges.custom.events import Made, Record, make_events
from trueup.bridges.custom.model import Endpoint, Source
from trueup.bridges.custom.registry import Registry, has_prefix, without_prefix
from trueup.bridges.custom.schemas import Schema, require_library, schema_in_file


class Format:
    """Each method raises ValueError with the cause."""

    def __init__(self, endpoint: Endpoint) -> None:
        require_library(endpoint.format)
        self._endpoint = endpoint
        self.registry = Registry(endpoint) if endpoint.registry else None
        self._schema: Schema | None = None

    async def load(self) -> None:
        if (path := self._endpoint.schema_file) and self._schema is None:
            self._schema = await schema_in_file(self._endpoint.format, path, self._endpoint.message)

    async def decode(self, data: bytes) -> bytes:
        if self._schema:
            return self._schema.decode(data)
        if self.registry and (has_prefix(data) or self._endpoint.format != "json"):
            return await self.registry.decode(data)
        return _checked_json(data)

    async def encode(self, value: Any) -> bytes:
        if self.registry:
            return await self.registry.encode(self._endpoint.topic or "", value)
        return self._schema.encode(value) if self._schema else orjson.dumps(value)


def _checked_json(data: bytes) -> bytes:
    """It is passed on as it is, so that no number is rounded. It must be one value, or it could pose as the key."""
    text = without_prefix(data).removeprefix(codecs.BOM_UTF8)
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError as error:
        hint = "; if it is Avro or Protobuf, set format and registry" if has_prefix(data) else ""
        raise ValueError(f"not JSON: {error.msg}{hint}") from None
    return text


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")


class Decoder:
    def __init__(self, source: Source, format: Format) -> None:
        self._source, self._format = source, format

    async def events(self, raw: ConsumerRecord, seq: int) -> tuple[Record, Made]:
        time = raw.timestamp if raw.timestamp and 0 < raw.timestamp < 1 << 42 else None
        headers = orjson.dumps({name: _text(value) for name, value in raw.headers}) if raw.headers else b"{}"
        try:
            value = None if raw.value is None else await self._format.decode(raw.value)
            key = b"null" if raw.key is None else await self._key(raw.key)
        except ValueError as error:
            return Record(orjson.dumps(_text(raw.value)), time=time), Made([], str(error), True)
        record = Record(value, key, headers, time, seq)
        return record, make_events(self._source, record)

    async def _key(self, key: bytes) -> bytes:
        form, registry = self._source.key_format, self._format.registry
        if form == "text":
            return orjson.dumps(_text(key))
        try:
            if form == "integer" and len(key) not in (4, 8):
                raise ValueError(f"an integer has 4 or 8 bytes, and not {len(key)}")
            if form == "integer":
                return b"%d" % int.from_bytes(key, signed=True)
            return await registry.decode(key) if registry and form == "registry" else _checked_json(key)
        except ValueError as error:
            raise ValueError(f"the key: {error}") from None
