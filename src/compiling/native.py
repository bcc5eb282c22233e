"""Turns a module's structs into plain classes. Only of those does mypyc read and write the fields directly."""

import ast

from compiling.structs import Field, Struct, declarations


def with_plain_classes(text: str, structs: list[Struct]) -> str:
    """Every other line keeps its number, so a traceback from the compiled core points at the right one."""
    lines = [*text.splitlines(), ""]
    after_docstring = ast.parse(text).body[0].end_lineno or 0
    lines[after_docstring - 1] += "; import typing"
    inherited = {each.base.module for each in structs if each.base and each.base.module != each.module}
    imports = ["from mypy_extensions import mypyc_attr", *(f"from {each} import *" for each in inherited)]
    lines[after_docstring] = f"if typing.TYPE_CHECKING: {'; '.join(imports)}"
    for struct in structs:
        node = struct.node
        for declaration in declarations(node):
            for number in range(declaration.lineno - 1, declaration.end_lineno or 0):
                lines[number] = ""
        # No row refers to itself, so the cycle collector need not walk them.
        lines[node.lineno - 2] = "@mypyc_attr(acyclic=True)"
        lines[node.lineno - 1] = f"class {struct.name}({struct.base.name if struct.base else ''}):"
        free = [n for n in range(node.lineno, (node.end_lineno or 0) + 1) if _is_free(lines, n, node)]
        for method in _methods(struct):
            lines[free.pop(0)] = f"    {method}"
    return "\n".join([*lines, ""])


def _is_free(lines: list[str], number: int, node: ast.ClassDef) -> bool:
    kept = [each for each in node.body if each not in declarations(node)]
    return not lines[number] and not any(each.lineno <= number < (each.end_lineno or 0) for each in kept)


def _methods(struct: Struct) -> list[str]:
    """What msgspec would have given it, each on one line."""
    if not (fields := struct.fields):
        return []
    parameters = ", ".join(map(_parameter, fields))
    assignments = "; ".join(_assignment(field, field in struct.own) for field in fields)
    same = " and ".join(f"self.{field.name} == other.{field.name}" for field in fields)
    names = tuple(field.name for field in fields)
    shown = f"', '.join([f'{{name}}={{getattr(self, name)!r}}' for name in {names}])"
    return [
        f"def __init__(self, {parameters}) -> None: {assignments}",
        f"def __eq__(self, other: object) -> bool: return isinstance(other, {struct.name}) and {same}",
        f"def __repr__(self) -> str: return '{struct.name}(' + {shown} + ')'",
    ]


def _parameter(field: Field) -> str:
    declared = f"{field.name}: {ast.unparse(field.type)}"
    if field.factory:
        return f"{declared} | None = None"
    return f"{declared} = {field.default}" if field.default else declared


def _assignment(field: Field, is_own: bool) -> str:
    value = f"{field.factory}() if {field.name} is None else {field.name}" if field.factory else field.name
    return f"self.{field.name}{f': {ast.unparse(field.type)}' if is_own else ''} = {value}"
