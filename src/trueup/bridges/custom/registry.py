"""A Schema Registry, and the prefix by which a record names its schema there."""

import base64
import ssl
from typing import Any
from urllib.parse import quote

import aiohttp
import orjson

from trueup.bridges.custom.model import Endpoint
from trueup.bridges.custom.schemas import Avro, Protobuf, Schema, protobuf_from_texts, require_library
from trueup.bridges.sdk.live import Gap, read_text

_PREFIX_BYTES = 5
_SECONDS = 10
# The registry's own codes for a subject, a version and a schema that it does not have. A proxy's 404 has none.
_NOT_FOUND = (40401, 40402, 40403)
_MAX_SCHEMAS = 10_000


def has_prefix(data: bytes) -> bool:
    return len(data) >= _PREFIX_BYTES and data[0] == 0


def without_prefix(data: bytes) -> bytes:
    return data[_PREFIX_BYTES:] if has_prefix(data) else data


class Registry:
    """A record that it cannot explain raises ValueError. A registry that cannot be asked raises `Gap`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._url, self._message = (endpoint.registry or "").rstrip("/"), endpoint.message
        self._headers = {}
        if endpoint.registry_login:
            login = base64.b64encode(read_text(endpoint.registry_login).strip().encode())
            self._headers["Authorization"] = f"Basic {login.decode()}"
        try:
            self._tls = ssl.create_default_context(cafile=endpoint.registry_ca)
        except ssl.SSLError:
            raise ValueError("registry_ca holds no certificate in PEM") from None
        # None is JSON, which needs no schema to be read.
        self._schemas: dict[int, Schema | None] = {}

    async def decode(self, data: bytes) -> bytes:
        if not has_prefix(data):
            raise ValueError("the record does not begin with a Schema Registry's zero byte and id")
        schema, body = await self._schema(int.from_bytes(data[1:_PREFIX_BYTES])), data[_PREFIX_BYTES:]
        if not isinstance(schema, Protobuf):
            return schema.decode(body) if schema else orjson.dumps(orjson.loads(body))
        count, body = _take_number(body)
        path = []
        for _ in range(count):
            index, body = _take_number(body)
            path.append(index)
        return schema.decode(body, path or [0])

    async def encode(self, topic: str, value: Any) -> bytes:
        """With the latest schema of the topic's values."""
        number = (await self._get(f"subjects/{topic}-value/versions/latest"))["id"]
        schema, prefix = await self._schema(number), b"\0" + number.to_bytes(_PREFIX_BYTES - 1)
        if isinstance(schema, Protobuf):
            path = () if schema.path == (0,) else schema.path
            prefix += b"".join(map(_number, (len(path), *path)))
        return bytes(prefix + (schema.encode(value) if schema else orjson.dumps(value)))

    async def _schema(self, number: int) -> Schema | None:
        if number not in self._schemas:
            if len(self._schemas) >= _MAX_SCHEMAS:
                self._schemas.clear()
            answer, imports = await self._get(f"schemas/ids/{number}"), dict[str, str]()
            await self._gather(answer, imports, set())
            kind = str(answer.get("schemaType") or "avro").lower()
            require_library(kind)
            if kind == "protobuf":
                self._schemas[number] = await protobuf_from_texts(answer["schema"], imports, self._message)
            else:
                self._schemas[number] = (
                    Avro([*imports.values(), answer["schema"]]) if kind == "avro" else None
                )
        return self._schemas[number]

    async def _gather(self, answer: Any, imports: dict[str, str], asked: set[str]) -> None:
        """Each schema that this one refers to, after those that it refers to in turn."""
        for each in answer.get("references") or ():
            if each["name"] not in asked:
                asked.add(each["name"])
                found = await self._get(
                    f"subjects/{quote(each['subject'], safe='')}/versions/{each['version']:d}"
                )
                await self._gather(found, imports, asked)
                imports[each["name"]] = found["schema"]

    async def _get(self, path: str) -> Any:
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS)) as session,
                session.get(f"{self._url}/{path}", headers=self._headers, ssl=self._tls) as response,
            ):
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Gap(
                f"cannot reach the Schema Registry at {self._url}: {str(error) or 'no answer'}"
            ) from None
        try:
            answer = orjson.loads(body)
        except orjson.JSONDecodeError:
            answer = None
        if isinstance(answer, dict) and answer.get("error_code") in _NOT_FOUND:
            raise ValueError(f"the Schema Registry has no {path}")
        if response.status != 200 or not isinstance(answer, dict) or "schema" not in answer:
            raise Gap(
                f"the Schema Registry at {self._url} answered {response.status} with no schema for {path}"
            )
        return answer


def _take_number(data: bytes) -> tuple[int, bytes]:
    """A zigzag varint, and the rest."""
    number = 0
    for place, byte in enumerate(data[:5]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number >> 1, data[place + 1 :]
    raise ValueError("the record does not say which Protobuf message it holds")


def _number(number: int) -> bytes:
    rest, encoded = number << 1, b""
    while rest >= 0x80:
        rest, encoded = rest >> 7, encoded + bytes([rest & 0x7F | 0x80])
    return encoded + bytes([rest])
