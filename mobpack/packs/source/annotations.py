"""From a type annotation, as written, to a JSON Schema.

`mobpack_runtime.tools.python.serving.arguments` goes the other way.
"""

import ast
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from mobpack.packs.source import constraints
from mobpack.packs.source.constraints import UNKNOWN, Schema, Settings, constrained, has_default
from mobpack.packs.source.modules import Module, Modules
from mobpack_runtime.limits.pack_tools import MAX_TYPE_DEPTH, MAX_TYPE_PARTS
from mobpack_runtime.team.definition.diagnostics import quote

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_PLAIN: dict[str, Schema] = {
    **{kind.__name__: {"type": name} for kind, name in _JSON_TYPES.items()},
    "Any": {},
    "object": {},
    "datetime.date": {"type": "string", "format": "date"},
    "datetime.datetime": {"type": "string", "format": "date-time"},
    "datetime.time": {"type": "string", "pattern": "^[0-9]{2}:[0-9]{2}"},  # `time` needs a zone
    "datetime.timedelta": {"type": "string", "format": "duration"},
    "decimal.Decimal": {"anyOf": [{"type": "number"}, {"type": "string"}]},
    "pathlib.Path": {"type": "string"},
    "uuid.UUID": {"type": "string", "format": "uuid"},
    **constraints.PYDANTIC_TYPES,
}
_ARRAYS = ("list", "List", "Sequence", "Iterable", "Collection", "set", "Set", "frozenset")
_OBJECTS = ("dict", "Dict", "Mapping")
_ENUMS = {"enum.Enum", "enum.StrEnum", "enum.IntEnum"}
_TYPING = ("typing.", "typing_extensions.", "collections.abc.")
_SUPPORTED = (
    "use str, int, float, bool, date, datetime, Literal, a list, set, tuple, dict or union of "
    "these, or an Enum, TypedDict, dataclass or Pydantic model that is defined in the pack"
)
_MODELS = {"pydantic.BaseModel", "pydantic.main.BaseModel"}
_FIELD_CALLS = {**constraints.FIELD_CALLS, "dataclasses.field": ()}
_DATACLASSES = {"dataclasses.dataclass", "pydantic.dataclasses.dataclass"}


class IndescribableError(Exception):
    pass


class _Defined(NamedTuple):
    """A class, or the value of an alias, in one of the pack's modules."""

    node: ast.ClassDef | ast.expr
    module: Module


class Member(NamedTuple):
    """A parameter, or a field of a class."""

    schema: Schema
    settings: Settings


class _Shape(NamedTuple):
    """A class, with what it inherits."""

    members: dict[str, Member]
    required: dict[str, bool]
    config: Settings | None  # of a Pydantic model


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
            case ast.Call():
                return self._constrained_type(node, module, depth + 1)
        head, arguments = _split(node)
        match self._resolve(head, module, depth):
            case _Defined(ast.ClassDef() as definition, home) if not arguments:
                return self._class(definition, home, depth + 1)
            case _Defined(ast.expr() as value, home) if not arguments:
                return self.schema(value, home, depth + 1)
            case "Literal" if arguments:
                return _choice(arguments)
            case "Annotated" if arguments:
                settings = self._annotated_with(node, module, depth + 1)
                return constrained(self.schema(arguments[0], module, depth + 1), settings)
            case "pydantic.RootModel" if arguments:
                return self.schema(arguments[0], module, depth + 1)
            case "tuple" | "Tuple" if arguments and ast.unparse(arguments[-1]) == "...":
                return {"type": "array", "items": self.schema(arguments[0], module, depth + 1)}
            case str(name):
                inner = (self.schema(argument, module, depth + 1) for argument in arguments)
                if (schema := _standard(name, inner)) is not None:
                    return schema
        raise _unsupported(quote(ast.unparse(node)))

    def member(
        self, annotation: ast.expr, default: ast.expr | None, module: Module, depth: int = 0
    ) -> Member:
        """Raises IndescribableError."""
        schema = self.schema(annotation, module, depth)
        own = self._settings(default, module, depth, _FIELD_CALLS) if default else {}
        if own is None:
            own = {"default": self._value(default, module, depth)}
        settings = self._annotated_with(annotation, module, depth) | own
        return Member(constrained(schema, own), settings)

    def _annotated_with(self, node: ast.expr, module: Module, depth: int) -> Settings:
        self._spend(depth)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return self._annotated_with(_unquoted(node.value), module, depth + 1)
        head, arguments = _split(node)
        settings: Settings = {}
        match self._resolve(head, module, depth):
            case _Defined(ast.expr() as value, home) if not arguments:
                return self._annotated_with(value, home, depth + 1)
            case "Annotated":
                texts = [text for text in map(_literal, arguments[1:]) if isinstance(text, str)]
                settings = {"description": " ".join(texts)} if texts else {}
                for note in arguments[1:]:
                    calls = constraints.CONSTRAINT_CALLS
                    settings |= self._settings(note, module, depth, calls) or {}
        return settings

    def _settings(
        self, node: ast.expr, module: Module, depth: int, calls: Mapping[str, tuple[str, ...]]
    ) -> Settings | None:
        """The arguments, if `node` is one of these calls."""
        if isinstance(node, ast.Name | ast.Attribute):
            found = self._resolve(node, module, depth)
            if isinstance(found, _Defined) and isinstance(found.node, ast.expr):
                return self._settings(found.node, found.module, depth + 1, calls)
        if not isinstance(node, ast.Call):
            return None
        name = self._resolve(node.func, module, depth)
        if not isinstance(name, str) or name not in calls:
            return None
        given = dict(zip(calls[name], node.args, strict=False))
        given |= {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
        return {
            key: self._value(value, module, depth)
            for key, value in given.items()
            if not (isinstance(value, ast.Constant) and value.value is ...)
        }

    def _value(self, node: ast.expr | None, module: Module, depth: int) -> Any:
        """A literal, which may stand in a constant of the pack."""
        if isinstance(node, ast.Name | ast.Attribute):
            found = self._resolve(node, module, depth)
            if isinstance(found, _Defined) and isinstance(found.node, ast.expr):
                return _literal(found.node)
        return _literal(node)

    def _constrained_type(self, call: ast.Call, module: Module, depth: int) -> Schema:
        name = self._resolve(call.func, module, depth)
        if name == "pydantic.conlist" and call.args:
            schema = {"type": "array", "items": self.schema(call.args[0], module, depth)}
        elif isinstance(name, str) and name in constraints.CONSTRAINED_TYPES:
            schema = {"type": constraints.CONSTRAINED_TYPES[name]}
        else:
            raise _unsupported(quote(ast.unparse(call)))
        return constrained(schema, self._settings(call, module, depth, {str(name): ()}) or {})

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
        for base in node.bases:
            name = self._resolve(_split(base)[0], module, depth)
            if name in _ENUMS:
                return _choice([s.value for s in node.body if isinstance(s, ast.Assign)])
            if name == "pydantic.RootModel" and isinstance(base, ast.Subscript):
                return self.schema(base, module, depth)
        shape = self._shape(node, module, depth)
        keys = {name: _key_of(name, shape, node) for name in shape.members}
        schema = object_schema(
            {keys[name]: member.schema for name, member in shape.members.items()},
            [keys[name] for name, is_required in shape.required.items() if is_required],
        )
        if shape.config and shape.config.get("extra") == "allow":
            del schema["additionalProperties"]
        return schema | ({"description": text} if (text := ast.get_docstring(node)) else {})

    def _inherited(self, node: ast.ClassDef, module: Module, depth: int) -> _Shape:
        marks = [mark.func if isinstance(mark, ast.Call) else mark for mark in node.decorator_list]
        is_data = not _DATACLASSES.isdisjoint(self._resolve(m, module, depth) for m in marks)
        if not (is_data or node.bases):
            raise _unsupported(f"the class {node.name}")
        members: dict[str, Member] = {}
        required: dict[str, bool] = {}
        config: Settings | None = None
        for base in reversed(node.bases):
            match self._resolve(base, module, depth):
                case _Defined(ast.ClassDef() as parent, home):
                    inherited = self._shape(parent, home, depth + 1)
                    members |= inherited.members
                    required |= inherited.required
                    if inherited.config is not None:
                        config = (config or {}) | inherited.config
                case str(name) if name in _MODELS:
                    config = config or {}
                case str(name) if name != "TypedDict":
                    raise _unsupported(f"the class {node.name}")
        return _Shape(members, required, config)

    def _shape(self, node: ast.ClassDef, module: Module, depth: int) -> _Shape:
        self._spend(depth)
        members, required, config = self._inherited(node, module, depth)
        keywords = {each.arg: _literal(each.value) for each in node.keywords if each.arg}
        if config is not None:
            config = config | self._config(node, module, depth) | keywords
        for field in node.body:
            if not (isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)):
                continue
            name = field.target.id
            head, arguments = _split(field.annotation)
            wrapper = self._resolve(head, module, depth)
            is_private = config is not None and (name.startswith("_") or name == "model_config")
            own = field.value and self._settings(field.value, module, depth, _FIELD_CALLS)
            is_no_argument = wrapper in ("ClassVar", "dataclasses.KW_ONLY")
            if is_private or is_no_argument or (own and own.get("init") is False):
                continue
            is_marked = wrapper in ("Required", "NotRequired") and bool(arguments)
            annotation = arguments[0] if is_marked else field.annotation
            members[name] = self.member(annotation, field.value, module, depth)
            is_optional = keywords.get("total") is False or has_default(members[name].settings)
            required[name] = wrapper == "Required" if is_marked else not is_optional
        return _Shape(members, required, config)

    def _config(self, model: ast.ClassDef, module: Module, depth: int) -> Settings:
        body = Module(module.path, ast.Module(model.body, []))
        value = getattr(next(bindings(body, "model_config"), None), "value", None)
        if isinstance(value, ast.Dict):
            pairs = zip(value.keys, value.values, strict=True)
            return {str(_literal(key)): _literal(setting) for key, setting in pairs}
        calls = {"pydantic.ConfigDict": (), "dict": ()}
        return (value and self._settings(value, module, depth, calls)) or {}


def _unsupported(what: str) -> IndescribableError:
    return IndescribableError(f"{what} cannot be described; {_SUPPORTED}")


def _key_of(name: str, shape: _Shape, owner: ast.ClassDef) -> str:
    """The key from which a field is read."""
    settings = shape.members[name].settings
    config = shape.config or {}
    alias = settings.get("validation_alias", settings.get("alias", config.get("alias_generator")))
    if shape.config is None or alias is None or config.get("validate_by_alias") is False:
        return name
    if isinstance(alias, str):
        return alias
    if True in (config.get("populate_by_name"), config.get("validate_by_name")):
        return name
    raise IndescribableError(
        f"the alias of {owner.name}.{name} is computed; write it out, or set populate_by_name"
    )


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


def _unquoted(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        raise IndescribableError(f"{quote(text)} is not a type; {_SUPPORTED}") from None


def _literal(node: ast.expr | None) -> Any:
    """Its value, if that is written out and JSON holds it unchanged."""
    try:
        value = ast.literal_eval(node) if node else UNKNOWN
        return value if msgspec.json.decode(msgspec.json.encode(value)) == value else UNKNOWN
    except (ValueError, TypeError, OverflowError):
        return UNKNOWN
