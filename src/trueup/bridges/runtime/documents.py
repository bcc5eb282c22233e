"""Streams the objects in a file of JSON, YAML, Mesos's RecordIO, or a system's own text."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TextIO, cast

import orjson
import yaml

from trueup.bridges.runtime.paste import Paste
from trueup.bridges.sdk import Fields
from trueup.files.json_values import Splitter
from trueup.files.opening import Source, open_text

# One object may be a listing of a whole cluster.
_MAX_BYTES = 2 << 30
_LENGTH = re.compile(rb"\s*\d{1,20}\r?\n")
_JSON = re.compile(r"[\s\x1e\ufeff]*[{\[]")
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

TextReader = Callable[[Iterable[str]], Iterable[Fields]]


class Document(NamedTuple):
    """An object, or why there is none. An empty list is given as one with neither."""

    place: str
    """Its line and, in a list, its number."""
    fields: Fields | None
    error: str | None = None


def read_documents(
    source: Source, read_text: TextReader | None = None, prompt: re.Pattern[str] | None = None
) -> Iterator[Document]:
    with open_text(source) as stream:
        raw = cast(io.BufferedReader, stream.buffer)
        if _LENGTH.match(raw.peek(32)):
            yield from _record_io(raw)
            return
        paste = Paste(stream, prompt)
        while line := paste.peek():
            if _JSON.match(line):
                yield from _json(paste)
            else:
                yield from _yaml(paste) if read_text is None else _own_text(paste, read_text)


def _json(paste: Paste) -> Iterator[Document]:
    """A value on one line, or laid out from margin to margin, is parsed in one call. Any other is searched for."""
    lines, start = [paste.readline()], paste.number
    if lines[0].rstrip() in ("{", "["):
        while True:
            lines.append(paste.read_indented())
            lines.append(line := paste.readline())
            if not line or line[0] in "}]":
                break
    try:
        value = orjson.loads("".join([*lines[:-1], lines[-1].rstrip().removesuffix(",")]))
    except orjson.JSONDecodeError:
        paste.unread(list(io.StringIO("".join(lines))))
        for found in Splitter(_MAX_BYTES).split(cast(TextIO, paste)):
            yield Document(str(start + found.number - 1), found.fields, found.error)
    else:
        lines.clear()
        yield from _objects(start, value)


def _yaml(paste: Paste) -> Iterator[Document]:
    """One document, so that a broken one costs no other."""
    lines, start = [paste.readline()], paste.number
    while line := paste.readline():
        if line.startswith(("---", "{", "[")):
            paste.unread([line])
            break
        lines.append(line)
    try:
        # A web page keeps indentation with spaces that do not break.
        value = yaml.load("".join(lines).replace("\xa0", " "), _YAML_LOADER)
    except yaml.MarkedYAMLError as error:
        # Not the whole message, which quotes the file.
        line_number = start + (error.problem_mark.line if error.problem_mark else 0)
        yield Document(str(line_number), None, f"neither JSON nor YAML ({error.problem})")
    except (yaml.YAMLError, ValueError, RecursionError):
        yield Document(str(start), None, "neither JSON nor YAML")
    else:
        yield from () if value is None else _objects(start, value)


def _objects(line: int, value: Any) -> Iterator[Document]:
    if value == []:
        yield Document(str(line), None)
    places = (
        (f"{line}, item {n}" for n in range(1, len(value) + 1)) if isinstance(value, list) else [str(line)]
    )
    for place, item in zip(places, value if isinstance(value, list) else [value], strict=True):
        yield (
            Document(place, item)
            if isinstance(item, dict)
            else Document(place, None, "not a JSON or YAML object")
        )


def _own_text(paste: Paste, read_text: TextReader) -> Iterator[Document]:
    lines = iter(paste.readline, "")
    try:
        for fields in read_text(lines):
            yield Document(str(paste.number), fields)
    except ValueError as error:
        yield Document(str(paste.number), None, str(error))
    for _ in lines:
        pass


def _record_io(stream: io.BufferedReader) -> Iterator[Document]:
    """A length, a newline and that many bytes. No newline follows a record, so reading lines would lag on a pipe."""
    number = 0
    while line := stream.readline(32):
        number += 1
        if not line.strip():
            continue
        if not _LENGTH.fullmatch(line) or int(line) > _MAX_BYTES:
            yield Document(
                str(number), None, "this is not the length of a RecordIO record, so the rest cannot be read"
            )
            return
        body = stream.read(int(line))
        yield _parse(number + 1, body, int(line))
        number += body.count(b"\n")


def _parse(number: int, body: bytes, length: int) -> Document:
    if len(body) < length:
        return Document(str(number), None, f"the record is cut off after {len(body)} of its {length} bytes")
    try:
        fields = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        return Document(str(number), None, f"not JSON ({error.msg}); ask Mesos for application/json")
    return (
        Document(str(number), fields)
        if isinstance(fields, dict)
        else Document(str(number), None, "not a JSON object")
    )
