"""The export: JSON Lines with a header, sections of records, and a last line that holds the SHA-256 of the rest."""

import base64
import gzip
import hashlib
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import orjson

from trueup.audit.evidence import Evidence, Manifest, Raw
from trueup.core import FORMAT_VERSION, READABLE_FORMATS
from trueup.errors import TrueupError
from trueup.files.opening import Source, source_name
from trueup.messages.text import clipped
from trueup.messages.versions import NEWEST_RULES

EXPORT_VERSION = 1

_HEADER_START = b'{"trueup_export":'
_SECTION_START = b'{"section":'
_SEAL_START = b'{"sha256":'
_GZIP_MAGIC = b"\x1f\x8b"
# Above the largest record, with every byte of it escaped.
_LONGEST_LINE = 64 << 20


def write_export(evidence: Evidence, target: Source) -> str:
    """Gzipped if the name ends in `.gz`; `-` is standard output. Returns the SHA-256 that seals it."""
    digest = hashlib.sha256()
    with _creating(target) as stream:
        for line in _lines(evidence):
            digest.update(line)
            stream.write(line)
        stream.write(_line({"sha256": digest.hexdigest()}))
    return digest.hexdigest()


def is_export(source: Source) -> bool:
    """Looks without taking anything from a stream."""
    with suppress(OSError, zlib.error):
        if source == "-":
            start = sys.stdin.buffer.peek(4096)  # type: ignore[union-attr]
        elif Path(source).is_file():
            with open(source, "rb") as stream:
                start = stream.read(4096)
        else:
            return False
        if start.startswith(_GZIP_MAGIC):
            start = zlib.decompressobj(wbits=31).decompress(start, 4096)
        return bool(start.startswith(_HEADER_START))
    return False


@contextmanager
def open_export(source: Source) -> Iterator["Export"]:
    """Checks the whole file before any of it is used."""
    name = source_name(source)
    # A private copy can be read in any order, and cannot change after it is checked.
    with tempfile.TemporaryFile() as copy:
        try:
            with ExitStack() as stack:
                stream: Any = sys.stdin.buffer if source == "-" else stack.enter_context(open(source, "rb"))
                if stream.peek(2).startswith(_GZIP_MAGIC):
                    stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
                export = Export(name, stream, copy)
        except EOFError:
            raise TrueupError(f"{name} is truncated: its gzip stream does not end") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise TrueupError(f"{name} was edited or damaged: {error}") from None
        except OSError as error:
            raise TrueupError(f"cannot read {name}: {error.strerror}") from None
        yield export


class Export:
    def __init__(self, name: str, stream: IO[bytes], copy: IO[bytes]) -> None:
        self._name = name
        self._copy = copy
        self._starts: dict[bytes, int] = {}
        header = stream.readline(_LONGEST_LINE)
        if not header.startswith(_HEADER_START):
            raise TrueupError(f"{name} is not an export: `trueup export` writes one")
        if not header.startswith(b"%b%d," % (_HEADER_START, EXPORT_VERSION)) and header.endswith(b"\n"):
            found = clipped(header[len(_HEADER_START) :].split(b",")[0].decode(errors="replace"), 20)
            raise TrueupError(
                f"{name} has export version {found}, and this trueup reads only {EXPORT_VERSION}"
            )
        self.sha256 = self._take_in(header, stream)
        self.manifest = self._read_manifest(header)

    def read(self, section: str) -> Iterator[Raw]:
        self._copy.seek(self._starts[_line({"section": section})])
        while (line := self._copy.readline()) and not line.startswith(_SECTION_START):
            try:
                offset, time, key, value, headers = orjson.loads(line)
                pairs = [(str(name), _to_bytes(text)) for name, text in headers]
                raw = Raw(int(offset), int(time), _to_bytes(key), _to_bytes(value), pairs)
            except (ValueError, TypeError, KeyError):
                raise TrueupError(f"{self._name} has a line in {section} that is not a record") from None
            yield raw

    def _take_in(self, header: bytes, stream: IO[bytes]) -> str:
        digest = hashlib.sha256(header)
        while not (line := stream.readline(_LONGEST_LINE)).startswith(_SEAL_START):
            if not line:
                raise TrueupError(f"{self._name} is truncated: it lacks its last line")
            digest.update(line)
            self._copy.write(line)
            if line.startswith(_SECTION_START):
                self._starts[line] = self._copy.tell()
        if line != _line({"sha256": digest.hexdigest()}) or stream.read(1):
            raise TrueupError(f"{self._name} was edited or damaged: it does not match its SHA-256")
        return digest.hexdigest()

    def _read_manifest(self, header: bytes) -> Manifest:
        try:
            manifest = msgspec.json.decode(header, type=Manifest)
        except msgspec.MsgspecError as error:
            raise TrueupError(f"{self._name} has a bad header: {error}") from None
        if manifest.rules > NEWEST_RULES or manifest.state_format not in READABLE_FORMATS:
            raise TrueupError(
                f"{self._name} needs rules version {manifest.rules} and state format {manifest.state_format}, "
                f"and this trueup has {NEWEST_RULES} and {FORMAT_VERSION}: use the trueup that wrote it"
            )
        for section in manifest.sections():
            if _line({"section": section}) not in self._starts:
                raise TrueupError(f"{self._name} lacks its section {section}")
        return manifest


def _lines(evidence: Evidence) -> Iterator[bytes]:
    yield _line({"trueup_export": EXPORT_VERSION, **msgspec.to_builtins(evidence.manifest)})
    for section in evidence.manifest.sections():
        yield _line({"section": section})
        for offset, time, key, value, headers in evidence.read(section):
            pairs = [(name, _to_json(text)) for name, text in headers]
            yield _line((offset, time, _to_json(key), _to_json(value), pairs))


@contextmanager
def _creating(target: Source) -> Iterator[Any]:
    """A failure leaves no part of a file, and spares an earlier one of that name."""
    if target == "-":
        yield sys.stdout.buffer
        return
    path = Path(target)
    in_place = path.exists() and not path.is_file()
    draft = path if in_place else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(draft.open("wb"))
            if path.suffix.lower() == ".gz":
                stream = stack.enter_context(gzip.GzipFile("", "wb", 4, stream, mtime=0))
            yield stream
        if not in_place:
            draft.replace(path)
    except OSError as error:
        raise TrueupError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not in_place:
            with suppress(OSError):
                draft.unlink()


def _line(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)


def _to_json(data: bytes | None) -> str | dict[str, str] | None:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data or b"").decode()}


def _to_bytes(text: str | dict[str, str] | None) -> bytes | None:
    if isinstance(text, str):
        return text.encode()
    return None if text is None else base64.b64decode(text["base64"])
