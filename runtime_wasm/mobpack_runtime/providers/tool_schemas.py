"""Reading a tool's schema for a model's sake. A call is checked against the schema as written."""

from collections.abc import Collection
from typing import Any

import msgspec

Json = dict[str, Any]

_COMBINERS = ("allOf", "anyOf", "oneOf")


def alternatives(node: Any, root: Json) -> list[Json]:
    """The schema, and each that it refers to or combines, once."""
    found: dict[int, Json] = {}
    pending = [node]
    while pending:
        each = pending.pop()
        if isinstance(each, dict) and id(each) not in found:
            found[id(each)] = each
            parts = [part for keyword in _COMBINERS for part in _list(each, keyword)]
            pending += reversed([_referred(each, root), *parts])
    return list(found.values())


def properties_of(node: Any, root: Json) -> dict[str, list[Any]]:
    """The different schemas that each property has among the alternatives."""
    properties: dict[str, list[Any]] = {}
    for each in alternatives(node, root):
        named = each.get("properties")
        for name, schema in named.items() if isinstance(named, dict) else ():
            if schema not in properties.setdefault(name, []):
                properties[name].append(schema)
    return properties


def types_of(node: Any, root: Json) -> list[Any]:
    options = alternatives(node, root)
    return [kind for each in options for kind in _list(each, "type") or [each.get("type")] if kind]


def plain_object(schema: Json, refused: Collection[str]) -> Json:
    """An object that takes all that `schema` does. Its description tells the `refused` keywords."""
    plain = {key: value for key, value in schema.items() if key not in refused}
    plain["type"] = "object"
    plain["properties"] = {
        name: options[0] if len(options) == 1 else {"anyOf": options}
        for name, options in properties_of(schema, schema).items()
    }
    required = _required(schema, schema, {})
    plain["required"] = [name for name in plain["properties"] if name in required]
    rules = msgspec.json.encode({key: schema[key] for key in schema if key in refused}).decode()
    plain["description"] = f"{schema.get('description', '')} It must also fit: {rules}".lstrip()
    return plain


def _required(node: Any, root: Json, known: dict[int, set[str]]) -> set[str]:
    if not isinstance(node, dict):
        return set()
    if id(node) not in known:
        names = {name for name in _list(node, "required") if isinstance(name, str)}
        known[id(node)] = names  # before its parts, which may refer back to it
        for part in _referred(node, root), *_list(node, "allOf"):
            names |= _required(part, root, known)
        for keyword in "anyOf", "oneOf":
            if options := [_required(part, root, known) for part in _list(node, keyword)]:
                names |= set.intersection(*options)
    return known[id(node)]


def _list(node: Json, keyword: str) -> list[Any]:
    value = node.get(keyword)
    return value if isinstance(value, list) else []


def _referred(node: Json, root: Json) -> Any:
    pointer = node.get("$ref")
    if not isinstance(pointer, str) or not pointer.startswith("#/"):
        return None
    found: Any = root
    for key in pointer.split("/")[1:]:
        key = key.replace("~1", "/").replace("~0", "~")
        found = found.get(key) if isinstance(found, dict) else None
    return found
