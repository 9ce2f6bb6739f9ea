"""From a type annotation, as written, to a JSON Schema.

`mobpack_runtime.tools.python.serving` goes the other way.
"""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from mobpack.packs.source.modules import Module, Modules
from mobpack_runtime.limits.pack_tools import MAX_TYPE_DEPTH, MAX_TYPE_PARTS
from mobpack_runtime.team.definition.diagnostics import quote

Schema = dict[str, Any]

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_PLAIN: dict[str, Schema] = {
    **{kind.__name__: {"type": name} for kind, name in _JSON_TYPES.items()},
    "Any": {},
    "object": {},
    "datetime.date": {"type": "string", "format": "date"},
    "datetime.datetime": {"type": "string", "format": "date-time"},
}
_ARRAYS = ("list", "List", "Sequence", "Iterable", "Collection", "set", "Set", "frozenset")
_OBJECTS = ("dict", "Dict", "Mapping")
_ENUMS = {"enum.Enum", "enum.StrEnum", "enum.IntEnum"}
_TYPING = ("typing.", "typing_extensions.", "collections.abc.")
_SUPPORTED = (
    "use str, int, float, bool, date, datetime, Literal, a list, set, tuple, dict or union of "
    "these, or an Enum, TypedDict or dataclass that is defined in the pack"
)
_NOT_LITERAL = object()


class IndescribableError(Exception):
    pass


class _Defined(NamedTuple):
    """A class, or the value of an alias, in one of the pack's modules."""

    node: ast.ClassDef | ast.expr
    module: Module


def bindings(module: Module, name: str) -> Iterator[ast.stmt]:
    """The top-level statements that give `name` a value, the last first."""
    for statement in reversed(module.tree.body):
        match statement:
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                bound = [alias.asname or alias.name.partition(".")[0] for alias in names]
            case ast.Assign(targets=[ast.Name(id=own)]) | ast.AnnAssign(target=ast.Name(id=own)):
                bound = [own]
            case _:  # a function, a class, or a `type` statement
                own = getattr(statement, "name", "")
                bound = [getattr(own, "id", own)]
        if name in bound:
            yield statement


def with_default(schema: Schema, default: ast.expr | None) -> Schema:
    value = _literal(default)
    return schema if value in (None, _NOT_LITERAL) else schema | {"default": value}


def object_schema(properties: Schema, required: list[str]) -> Schema:
    listed = {"required": required} if required else {}
    return {"type": "object", "properties": properties, **listed, "additionalProperties": False}


class Annotations:
    """For one tool. Schemas are written out in full, since not every model API takes a `$ref`."""

    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._parts = 0

    def schema(self, node: ast.expr, module: Module, depth: int = 0) -> Schema:
        """Raises IndescribableError."""
        self._spend(depth)
        match node:
            case ast.Constant(value=None):
                return {"type": "null"}
            case ast.Constant(value=str(text)):
                return self.schema(_unquoted(text), module, depth + 1)
            case ast.BinOp(op=ast.BitOr()):
                return _union([self.schema(n, module, depth + 1) for n in (node.left, node.right)])
        head, arguments = _split(node)
        match self._resolve(head, module, depth):
            case _Defined(ast.ClassDef() as definition, home) if not arguments:
                return self._class(definition, home, depth + 1)
            case _Defined(ast.expr() as value, home) if not arguments:
                return self.schema(value, home, depth + 1)
            case "Literal" if arguments:
                return _choice(arguments)
            case "Annotated" if arguments:
                texts = [text for text in map(_literal, arguments[1:]) if isinstance(text, str)]
                described = {"description": " ".join(texts)} if texts else {}
                return self.schema(arguments[0], module, depth + 1) | described
            case "tuple" | "Tuple" if arguments and ast.unparse(arguments[-1]) == "...":
                return {"type": "array", "items": self.schema(arguments[0], module, depth + 1)}
            case str(name):
                inner = (self.schema(argument, module, depth + 1) for argument in arguments)
                if (schema := _standard(name, inner)) is not None:
                    return schema
        raise IndescribableError(f"{quote(ast.unparse(node))} cannot be described; {_SUPPORTED}")

    def _spend(self, depth: int) -> None:
        self._parts += 1
        if depth > MAX_TYPE_DEPTH or self._parts > MAX_TYPE_PARTS:
            raise IndescribableError("its type is too large or contains itself; take a dict there")

    def _resolve(self, node: ast.expr, module: Module, depth: int) -> _Defined | str:
        """What the pack defines under this name, or else the name as its owner spells it."""
        first, *rest = ast.unparse(node).split(".")
        return self._look_up(first, rest, module, depth)

    def _look_up(self, name: str, rest: list[str], module: Module, depth: int) -> _Defined | str:
        self._spend(depth)
        statement = next(bindings(module, name), None)
        parts = [name]
        level = 0
        if isinstance(statement, ast.ImportFrom):
            source = next(a.name for a in statement.names if (a.asname or a.name) == name)
            parts = [*filter(None, [statement.module]), source]
            level = statement.level
        elif isinstance(statement, ast.Import):
            parts = next((a.name for a in statement.names if a.asname == name), name).split(".")
        elif isinstance(statement, ast.ClassDef) and not rest:
            return _Defined(statement, module)
        elif (value := getattr(statement, "value", None)) and not rest:
            return _Defined(value, module)
        full = parts + rest
        *owner, last = full
        if (owner or level) and (home := self._modules.find(".".join(owner), level, module)):
            return self._look_up(last, [], home, depth + 1)
        return last if ".".join(full).startswith(_TYPING) else ".".join(full)

    def _class(self, node: ast.ClassDef, module: Module, depth: int) -> Schema:
        self._spend(depth)
        bases = [self._resolve(base, module, depth) for base in node.bases]
        named = {base for base in bases if isinstance(base, str)}
        if named & _ENUMS:
            return _choice([s.value for s in node.body if isinstance(s, ast.Assign)])
        marks = [mark.func if isinstance(mark, ast.Call) else mark for mark in node.decorator_list]
        is_data = "dataclasses.dataclass" in [self._resolve(m, module, depth) for m in marks]
        if named - {"TypedDict"} or not (is_data or bases):
            raise IndescribableError(f"the class {node.name} cannot be described; {_SUPPORTED}")
        properties: Schema = {}
        required: dict[str, bool] = {}
        for base in reversed(bases):
            if isinstance(base, _Defined) and isinstance(base.node, ast.ClassDef):
                inherited = self._class(base.node, base.module, depth + 1)
                properties |= inherited.get("properties", {})
                required |= dict.fromkeys(inherited.get("required", ()), True)
        total = not any(k.arg == "total" and _literal(k.value) is False for k in node.keywords)
        for field in node.body:
            if not (isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)):
                continue
            name = field.target.id
            annotation = field.annotation
            options = _options(field.value)
            head, arguments = _split(annotation)
            wrapper = self._resolve(head, module, depth)
            if wrapper in ("ClassVar", "dataclasses.KW_ONLY") or options.get("init") is False:
                continue
            required[name] = total and not {"default", "default_factory"} & options.keys()
            if wrapper in ("Required", "NotRequired") and arguments:
                annotation = arguments[0]
                required[name] = wrapper == "Required"
            properties[name] = with_default(self.schema(annotation, module, depth), field.value)
        described = {"description": text} if (text := ast.get_docstring(node)) else {}
        return object_schema(properties, [name for name in required if required[name]]) | described


def _standard(name: str, arguments: Iterator[Schema]) -> Schema | None:
    if name in _PLAIN:
        return dict(_PLAIN[name])
    if name in _ARRAYS:
        return {"type": "array", "items": next(arguments, {})}
    if name in _OBJECTS:
        if next(arguments, {}) not in ({}, _PLAIN["str"]):
            raise IndescribableError("the keys of a JSON object are text; use dict[str, ...]")
        values = next(arguments, None)
        return {"type": "object"} | ({"additionalProperties": values} if values else {})
    if name in ("tuple", "Tuple"):
        items = list(arguments)
        if any(item != items[0] for item in items):
            raise IndescribableError("its tuple mixes types; use a dataclass or TypedDict")
        size = {"minItems": len(items), "maxItems": len(items)} if items else {}
        return {"type": "array", "items": items[0] if items else {}, **size}
    if name in ("Optional", "Union") and (options := list(arguments)):
        return _union([*options, {"type": "null"}] if name == "Optional" else options)
    return None


def _union(options: list[Schema]) -> Schema:
    return {"anyOf": [o for s in options for o in (s["anyOf"] if s.keys() == {"anyOf"} else [s])]}


def _choice(nodes: list[ast.expr]) -> Schema:
    values = list(map(_literal, nodes))
    kinds = {_JSON_TYPES.get(type(value)) for value in values}
    if None in kinds or not kinds:
        raise IndescribableError("write each of its choices out, as text or a number")
    return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": values}


def _split(node: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """`dict[str, int]` as `dict` and its arguments."""
    if not isinstance(node, ast.Subscript):
        return node, []
    return node.value, node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _options(value: ast.expr | None) -> dict[str | None, object]:
    """What a dataclass's `field(...)` was given, or would have been."""
    if isinstance(value, ast.Call) and ast.unparse(value.func).rpartition(".")[2] == "field":
        return {keyword.arg: _literal(keyword.value) for keyword in value.keywords}
    return {} if value is None else {"default": value}


def _unquoted(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        raise IndescribableError(f"{quote(text)} is not a type; {_SUPPORTED}") from None


def _literal(node: ast.expr | None) -> Any:
    """Its value, if that is written out and JSON holds it unchanged."""
    try:
        value = ast.literal_eval(node) if node else _NOT_LITERAL
        return value if msgspec.json.decode(msgspec.json.encode(value)) == value else _NOT_LITERAL
    except (ValueError, TypeError, OverflowError):
        return _NOT_LITERAL
