"""TypeScript declarations for the JSON that Python types stand for."""

import json
import pkgutil
from collections.abc import Sequence
from datetime import datetime
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from msgspec import Raw, UnsetType, structs

_SIMPLE: dict[object, str] = {
    str: "string",
    bytes: "string",
    datetime: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    None: "null",
    NoneType: "null",
    Any: "unknown",
    Raw: "unknown",
}
# The services name their records for use within their own packages.
_PREFIXES = {".services.workgraph": "WorkGraph", ".services.schedules": "Schedule"}


class Field(NamedTuple):
    name: str
    type: object
    is_optional: bool


def fields_of(shape: Any, *, is_input: bool) -> list[Field]:
    """A field with a default may be left out of what is sent, and by `omit_defaults`."""
    if is_typeddict(shape):
        hints = get_type_hints(shape).items()
        return [Field(name, hint, name in shape.__optional_keys__) for name, hint in hints]
    config = shape.__struct_config__
    if config.array_like:
        raise TypeError(f"{shape.__name__} is an array on the wire; give its fields names")
    fields = [Field(config.tag_field, Literal[config.tag], False)] if config.tag else []
    for field in structs.fields(shape):
        may_lack = is_input or config.omit_defaults or UnsetType in get_args(field.type)
        fields.append(Field(field.encode_name, field.type, may_lack and not field.required))
    return fields


class Declarations:
    """Spells types, and collects an interface for each record that they mention."""

    def __init__(self) -> None:
        self._shapes: dict[str, type] = {}
        self._interfaces: dict[str, str] = {}

    def text(self) -> str:
        return "\n".join(self._interfaces[name] for name in sorted(self._interfaces))

    def spell(self, shape: Any, *, is_input: bool = False) -> str:
        if shape in _SIMPLE:
            return _SIMPLE[shape]
        origin = get_origin(shape)
        parts = get_args(shape)
        if origin is Annotated:  # a text there names the type that this one stands in for
            meant = pkgutil.resolve_name(parts[1]) if isinstance(parts[1], str) else parts[0]
            return self.spell(meant, is_input=is_input)
        if origin is Literal:
            return " | ".join(map(json.dumps, parts))
        if origin is None:
            return self._declare(shape, is_input=is_input)
        spelt = [self.spell(p, is_input=is_input) for p in parts if p not in (UnsetType, ...)]
        if origin in (Union, UnionType):
            return " | ".join(dict.fromkeys(spelt))
        if origin is dict:
            return f"Record<string, {'any' if parts[1] is Any else spelt[1]}>"
        if origin is tuple and ... not in parts:
            return f"[{', '.join(spelt)}]"
        if origin in (list, tuple, Sequence):
            return f"({spelt[0]})[]" if " | " in spelt[0] else f"{spelt[0]}[]"
        raise TypeError(f"{shape} has no spelling in TypeScript")

    def members(self, shape: type, *, is_input: bool) -> list[str]:
        return [
            f"{field.name}{'?' * field.is_optional}: {self.spell(field.type, is_input=is_input)}"
            for field in fields_of(shape, is_input=is_input)
        ]

    def _declare(self, shape: type, *, is_input: bool) -> str:
        name = name_of(shape)
        if self._shapes.setdefault(name, shape) is not shape:
            raise TypeError(f"{shape} and {self._shapes[name]} need different names")
        if name not in self._interfaces:
            self._interfaces[name] = ""  # for a record that mentions itself
            body = "".join(map(_line, self.members(shape, is_input=is_input)))
            self._interfaces[name] = f"export interface {name} {{\n{body}}}\n"
        return name


def name_of(shape: type) -> str:
    for package, prefix in _PREFIXES.items():
        if package in shape.__module__:
            return prefix + shape.__name__.removeprefix(prefix)
    return shape.__name__


def _line(member: str) -> str:
    """A long union gets a line for each choice."""
    name, _, spelt = member.partition(": ")
    if len(member) > 100 and not spelt.startswith("("):
        return f"  {name}:" + "".join(f"\n    | {part}" for part in spelt.split(" | ")) + ";\n"
    return f"  {member};\n"
