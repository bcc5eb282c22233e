"""Text as it is copied from a terminal or a page: the output of commands, between prompts."""

import io
import re
from itertools import islice
from typing import TextIO

_TOOL = r"(?:kubectl|oc|nomad|curl)\b"
_PROMPT = re.compile(
    rf"""
      ``` | \#\s+{_TOOL}
    | (?![\s{{}}"\#-]) (?![\w./-]+:(?:\s|$))  # Neither JSON, nor a comment, item or key of YAML.
      [^"{{]{{0,200}}? (?:[$\#%>\u276f\u279c](?:\s|$) | \b{_TOOL}\s)
    """,
    re.VERBOSE,
)
_ELISIONS = ("...", "…")


class Paste(io.TextIOBase):
    """Reads like a file that ends at each prompt. An indentation that the whole has is taken off."""

    def __init__(self, stream: TextIO, prompt: re.Pattern[str] | None = None) -> None:
        self._stream, self._prompt = stream, prompt or _PROMPT
        self._margin: str | None = None
        self._unread: list[str] = []
        self.number = 0
        """Of the last line that was read."""

    def peek(self) -> str:
        """The next line of output, after any blank lines and prompts. It is empty at the end."""
        while line := self._next():
            if self._prompt.match(line):
                while line.rstrip().endswith("\\"):
                    line = self._next()
            elif line.strip():
                self.unread([line])
                break
        return line

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        line = self._next()
        if self._prompt.match(line):
            self.unread([line])
            return ""
        return line

    def read_indented(self) -> str:
        """Some thousands of the next lines, if they are indented and can be had quickly. A listing has millions."""
        lines: list[str] = []
        if not self._margin and not self._unread:
            for line in islice(self._stream, 10_000):
                if line[0] != " ":
                    self._unread.append(line)
                    break
                lines.append(line)
        self.number += len(lines)
        return "".join(lines)

    def unread(self, lines: list[str]) -> None:
        self._unread += reversed(lines)
        self.number -= len(lines)

    def _next(self) -> str:
        if self._unread:
            line = self._unread.pop()
        else:
            line = self._stream.readline()
            if self._margin is None and line.strip():
                self._margin = line[: len(line) - len(line.lstrip())]
            line = line.removeprefix(self._margin or "")
        self.number += bool(line)
        return "\n" if len(line) < 100 and line.strip() in _ELISIONS else line
