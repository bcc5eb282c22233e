"""Opens a file as text, however it was saved."""

import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from trueup.errors import TrueupError
from trueup.messages.limits import MAX_RECORD_BYTES

Source = str | os.PathLike[str]

_GZIP_MAGIC = b"\x1f\x8b"


def source_name(source: Source) -> str:
    return "standard input" if source == "-" else os.fspath(source)


@contextmanager
def open_text(source: Source) -> Iterator[TextIO]:
    """`-` is standard input. Bytes that are not text come through as lone surrogates, which no JSON parser takes."""
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if source == "-" else stack.enter_context(open(source, "rb"))
            if not hasattr(stream, "peek"):
                stream = io.BufferedReader(stream)
            if stream.peek(2).startswith(_GZIP_MAGIC):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), errors="surrogateescape")
            stack.callback(text.detach)
            yield text
    except BrokenPipeError:
        raise
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TrueupError(f"cannot read {source_name(source)}: {cause}") from None


def read_text(source: Source, limit: int = MAX_RECORD_BYTES) -> str:
    """The whole of a small file, such as a policy."""
    with open_text(source) as stream:
        text = stream.read(limit + 1)
    if len(text) > limit:
        raise TrueupError(f"{source_name(source)} has more than {limit} characters")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise TrueupError(f"{source_name(source)}:{line}: not UTF-8 or UTF-16 text") from None
    return text
