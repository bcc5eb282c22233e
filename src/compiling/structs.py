"""Reads the declarations of the state's structs from their source."""

import ast
from collections.abc import Iterable
from typing import NamedTuple


class Field(NamedTuple):
    name: str
    type: ast.expr
    default: str | None
    factory: str | None
    by_name: bool
    """It can be given only by its name."""


class Struct(NamedTuple):
    module: str
    node: ast.ClassDef
    base: "Struct | None"
    own: list[Field]

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def fields(self) -> list[Field]:
        """In msgspec's order, in which those that are given by name come last."""
        return sorted([*(self.base.fields if self.base else ()), *self.own], key=lambda field: field.by_name)


def read_structs(modules: Iterable[tuple[str, str]]) -> dict[str, Struct]:
    """From each module's name and text. A struct comes after its base."""
    structs: dict[str, Struct] = {}
    for module, text in modules:
        for node in ast.parse(text).body:
            if isinstance(node, ast.ClassDef) and node.bases:
                base = ast.unparse(node.bases[0])
                if base == "Struct" or base in structs:
                    by_name = any(option.arg == "kw_only" for option in node.keywords)
                    own = [_field(each, by_name) for each in declarations(node)]
                    structs[node.name] = Struct(module, node, structs.get(base), own)
    return structs


def declarations(node: ast.ClassDef) -> list[ast.AnnAssign]:
    return [
        each
        for each in node.body
        if isinstance(each, ast.AnnAssign) and not ast.unparse(each.annotation).startswith("ClassVar")
    ]


def _field(declaration: ast.AnnAssign, by_name: bool) -> Field:
    value = declaration.value
    if isinstance(value, ast.Call) and ast.unparse(value.func) == "field":
        options = {option.arg: ast.unparse(option.value) for option in value.keywords}
    else:
        options = {"default": ast.unparse(value)} if value else {}
    name = ast.unparse(declaration.target)
    return Field(
        name, declaration.annotation, options.get("default"), options.get("default_factory"), by_name
    )
