"""jq expressions. Values go in and come out as JSON text, since the library's own conversion rounds 64-bit ids."""

import re
from collections.abc import Sequence
from typing import Any

import jq
import orjson

from trueup.bridges.sdk import clipped

# The bridge's environment holds passwords, and what an expression gives goes to Kafka.
_NO_ENVIRONMENT = "def env: {}; {} as $ENV | "
_COMPILE_ERROR = re.compile(r"jq: error: (.*?) at <top-level>, line (\d+)")


class BadExpression(ValueError):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line
        """Within the expression, from 1."""


class Expression:
    def __init__(self, text: str, variables: Sequence[str] = ()) -> None:
        names = ", ".join(f"${name}" for name in ("__value", *variables))
        opening = f"{_NO_ENVIRONMENT}. as [{names}] | .[0] | "
        if not text.strip():
            raise BadExpression("the expression is empty", 1)
        try:
            # Alone first, so that a stray bracket cannot pair up with ours.
            jq.compile(opening + text)
            self._program = jq.compile(f"{opening}[{text}\n] | tojson")
        except ValueError as error:
            found = _COMPILE_ERROR.search(str(error))
            cause, line = (found[1], int(found[2])) if found else (clipped(str(error)), 1)
            raise BadExpression(f"not jq: {cause}", line) from None

    def __call__(self, *given: bytes) -> list[Any]:
        """Every output for one input and the variables, each of which is one JSON value. Raises ValueError."""
        try:
            results = self._program.input_text((b"[%b]" % b",".join(given)).decode()).all()
        except ValueError as error:
            raise ValueError(f"jq: {clipped(str(error), 300)}") from None
        if not results:
            raise ValueError("jq: the expression halted")
        outputs: list[Any] = orjson.loads(results[0])
        return outputs
