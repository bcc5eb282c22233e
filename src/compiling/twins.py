"""Writes the compiled core's way to the store. Each plain class has the struct that it was made from as its twin.

msgspec encodes and decodes the twins, so both cores store the same bytes.
"""

import ast

from compiling.structs import Field, Struct, declarations

Structs = dict[str, Struct]


def twin_module(structs: Structs) -> str:
    """It is not compiled, since mypyc drops the annotations that msgspec reads."""
    lines = [f"from {module} import *" for module in dict.fromkeys(each.module for each in structs.values())]
    for struct in structs.values():
        node = struct.node
        lines += [f"{field.default} = {ast.unparse(field.type)}()" for field in _shared(struct, structs)]
        lines.append(f"class {struct.name}({', '.join(map(ast.unparse, [*node.bases, *node.keywords]))}):")
        lines += [f"    {ast.unparse(each)}" for each in declarations(node)] or ["    pass"]
    return "\n".join([*lines, ""])


def encoding_module(structs: Structs, twins: str) -> str:
    """Stands in for `core.state.encoding`."""
    lines = [
        "from collections.abc import Callable",
        "from importlib import import_module",
        "from typing import Any, Final",
        "import msgspec",
        *(f"from {each.module} import {each.name}" for each in structs.values()),
        f"_twins: Any = import_module({twins!r})",
        "_encode: Final[Any] = msgspec.json.Encoder().encode",
        "_values: Final[Any] = msgspec.structs.astuple",
    ]
    bases = {each.base.name for each in structs.values() if each.base}
    leaves = [each for each in structs.values() if each.name not in bases]
    for struct in leaves:
        lines += _conversions(struct, structs)
    rows = [each.name for each in leaves if each.base]
    lines.append("def encode_row(row: Row) -> bytes:")
    lines += [f"    if isinstance(row, {name}): return bytes(_encode(twin_of_{name}(row)))" for name in rows]
    lines.append("    raise TypeError(row)")
    for name in rows:
        lines.append(f"_decode_{name}: Final[Any] = msgspec.json.Decoder(_twin_{name}).decode")
        lines.append(f"def decode_{name}(value: bytes) -> Row: return native_{name}(_decode_{name}(value))")
    lines.append("def decoder_of(kind: type[Row]) -> Callable[[bytes], Row]:")
    lines += [f"    if kind is {name}: return decode_{name}" for name in rows]
    return "\n".join([*lines, "    raise TypeError(kind)", ""])


def _conversions(struct: Struct, structs: Structs) -> list[str]:
    name, shared = struct.name, _shared(struct, structs)
    lines = [f"_twin_{name}: Final[Any] = _twins.{name}"]
    for field in shared:
        lines.append(f"from {struct.module} import {field.default}")
        lines.append(f"_twin_{field.default}: Final[Any] = _twins.{field.default}")
    outward, inward = [], []
    for place, field in enumerate(struct.fields):
        mine, its = f"row.{field.name}", f"values[{place}]"
        out, back = (
            _converted(mine, field.type, "twin_of", structs),
            _converted(its, field.type, "native", structs),
        )
        if field in shared:
            out = f"_twin_{field.default} if {mine} is {field.default} else {out}"
            back = f"{field.default} if {its} is _twin_{field.default} else {back}"
        outward.append(f"{field.name}={out}" if field.by_name else out)
        inward.append(back)
    # One statement for each field. For one call with them all, mypyc writes ten times as much C.
    required = sum(not (field.default or field.factory) for field in struct.fields)
    later = list(zip(struct.fields, inward, strict=True))[required:]
    return [
        *lines,
        f"def twin_of_{name}(row: {name}) -> Any: return _twin_{name}({', '.join(outward)})",
        f"def native_{name}(twin: Any) -> {name}:",
        "    values: tuple[Any, ...] = _values(twin)",
        f"    row = {name}({', '.join(inward[:required])})",
        *(f"    row.{field.name} = {value}" for field, value in later),
        "    return row",
    ]


def _shared(struct: Struct, structs: Structs) -> list[Field]:
    """The fields whose default is an empty struct. msgspec leaves that very object out, and no equal one."""
    return [field for field in struct.own if field.default and ast.unparse(field.type) in structs]


def _converted(value: str, kind: ast.expr, way: str, structs: Structs) -> str:
    """An expression for `value` in which each struct is converted."""
    if not any(isinstance(node, ast.Name) and node.id in structs for node in ast.walk(kind)):
        return value
    match kind:
        case ast.Name(id=name):
            return f"{way}_{name}({value})"
        case ast.BinOp(left=inner, right=ast.Constant(value=None)):
            return f"(None if {value} is None else {_converted(value, inner, way, structs)})"
        case ast.Subscript(value=ast.Name(id="tuple"), slice=ast.Tuple(elts=[inner, ast.Constant()])):
            return (
                f"(tuple([{_converted('each', inner, way, structs)} for each in {value}]) if {value} else ())"
            )
        case ast.Subscript(value=ast.Name(id="dict"), slice=ast.Tuple(elts=[_, inner])):
            return f"{{key: {_converted('each', inner, way, structs)} for key, each in {value}.items()}}"
    raise TypeError(f"a field of the type {ast.unparse(kind)} cannot be converted")
