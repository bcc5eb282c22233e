"""A program's arguments. What comes from a name may be only a plain word, so it is never an option or SQL."""

import re
from typing import Any

import orjson

from trueup.bridges.custom.expressions import Expression
from trueup.bridges.sdk import Fields, clipped

# Whoever can start a task may have chosen these.
_NAMES = ("job", "task", "node", "group", "why", "spec")
_PLAIN = re.compile(r"\w[\w.:/=@+,%-]*")
_OPTION = re.compile(r"--?[\w.-]+=")


class Unsafe(ValueError):
    pass


def arguments_for(expression: Expression, command: Fields) -> list[str] | None:
    """None if the expression passes the command over. Raises ValueError.

    The expression is also run with other names. An argument that comes out the same is the file's own text.
    """
    words = _words(expression, command)
    try:
        blank = _words(expression, command | {name: "0" for name in _NAMES if name in command}) or []
    except ValueError:
        blank = []
    for place, word in enumerate(words or ()):
        own = blank[place] if place < len(blank) else None
        option = _OPTION.match(own or "")
        rest = word.removeprefix(option[0]) if option else word
        if word != own and not _is_plain(rest):
            raise Unsafe(
                f"the argument {clipped(word, 80)!r} depends on the command's names, "
                "so it must begin with a letter or digit, and have only those and _ . : / = @ + , % -"
            )
    return words


def _is_plain(word: str) -> bool:
    return _PLAIN.fullmatch(word) is not None and "../" not in word and "/.." not in word


def _words(expression: Expression, command: Fields) -> list[str] | None:
    outputs: list[Any] = expression(orjson.dumps(command))
    if not outputs:
        return None
    if len(outputs) > 1 or not isinstance(outputs[0], list):
        raise ValueError("args must give one list")
    for word in outputs[0]:
        if type(word) not in (str, int):
            raise ValueError(
                f"args must be text or whole numbers, and not {clipped(orjson.dumps(word).decode(), 60)}"
            )
    return [str(word) for word in outputs[0]]
