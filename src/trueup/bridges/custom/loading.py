"""Reads the file, and names each mistake with its line."""

import re
import tomllib
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from trueup.bridges.custom.expressions import BadExpression
from trueup.bridges.custom.model import BridgeFile, Misplaced, Response, Source
from trueup.bridges.sdk import TrueupError, clipped
from trueup.bridges.sdk.live import read_text

Keys = Sequence[str | int]

_MAX_CHARACTERS = 256 * 1024
_TOML_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)")
_KEYS = {"source": Source.model_fields, "action": Response.model_fields}


class Loaded:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path, _MAX_CHARACTERS)
        self._lines = text.split("\n")
        try:
            self.file = BridgeFile.model_validate(tomllib.loads(text), context=path.parent)
        except tomllib.TOMLDecodeError as error:
            found = _TOML_PLACE.search(str(error))
            line = found[1] if found and found[1] else self._first_line_of(("",))
            raise TrueupError(f"{path}:{line}: not TOML: {_TOML_PLACE.sub('', str(error))}") from None
        except RecursionError:
            raise TrueupError(f"{path}: nested too deeply") from None
        except ValidationError as error:
            # A misspelt key is also a missing one, and the spelling is the cause.
            raise self._explained(min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")) from None

    def mistake(self, keys: Keys, cause: str) -> TrueupError:
        return TrueupError(f"{self.path}:{self._first_line_of(keys)}: {cause}")

    def _explained(self, fault: ErrorDetails) -> TrueupError:
        keys, error = fault["loc"], fault.get("ctx", {}).get("error")
        name = next((key for key in reversed(keys[:3]) if isinstance(key, str)), "")
        cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if isinstance(error, Misplaced):
            return self.mistake((*keys, *error.keys), cause)
        if isinstance(error, BadExpression):
            line = self._first_line_of(keys)
            # TOML drops a line break that follows the opening quotes.
            line += self._lines[line - 1].rstrip().endswith(("= '''", '= """', "='''", '="""'))
            return TrueupError(f"{self.path}:{line + error.line - 1}: {name} is {cause}")
        if fault["type"] == "extra_forbidden":
            known = _KEYS[str(keys[0])] if len(keys) > 1 else BridgeFile.model_fields
            nearest = get_close_matches(clipped(name, 60), known, n=1, cutoff=0)[0]
            hint = (
                "put it above the first table"
                if name in BridgeFile.model_fields
                else f"the nearest is {nearest}"
            )
            return self.mistake(keys, f"there is no key {clipped(name, 60)!r} here; {hint}")
        if fault["type"] == "missing":
            return self.mistake(keys[:-1], f"{name} is missing" if keys[1:] else "the file has no [[source]]")
        if fault["type"] == "list_type" and len(keys) == 1:
            return self.mistake(keys, f"write [[{name}]], with two brackets")
        return self.mistake(keys[:3], f"{name}: {cause}")

    def _first_line_of(self, keys: Keys) -> int:
        """tomllib keeps no places. A key begins after the longest start of the file that parses and lacks it."""
        before = 0
        for count in range(1, len(self._lines) + 1):
            try:
                found: Any = tomllib.loads("\n".join(self._lines[:count]))
                for key in keys:
                    found = found[key]
            except tomllib.TOMLDecodeError:
                continue
            except (LookupError, TypeError):
                before = count
            else:
                break
        return min(before + 1, len(self._lines))
