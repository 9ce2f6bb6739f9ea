"""A value that fits a JSON Schema, the same every time.

Each node proposes values, likeliest first, and the real validator judges them. So proposing may
be rough where a keyword is hard, and a wrong value is never returned.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, count, islice
from typing import Any

import msgspec
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.formats import FORMATS
from mobpack_runtime.limits.models import MAX_EXAMPLE_CHARS, MAX_EXAMPLE_DEPTH, MAX_EXAMPLE_STEPS
from mobpack_runtime.offline.pattern_samples import matching_texts
from mobpack_runtime.schemas import validator_of

Json = dict[str, Any]

_TRIES = 12  # misses in a row before a kind of value is given up
_FEW_ITEMS = 3  # so that a map over the list has something to do
_SHORT_ITEM_CHARS = 1_000  # a longer one is not repeated, as lists within lists would multiply
_SHORT_EXAMPLES = ("a@b.example", "urn:x:1", "b.example")  # for a format with a `maxLength`
_HINTS = {
    "object": {"properties", "required", "minProperties", "additionalProperties"},
    "array": {"items", "prefixItems", "minItems", "contains"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_KINDS = ("string", "boolean", "number", "object", "array", "null")
_NONE = object()


@lru_cache(maxsize=64)
def example_json(schema: bytes, notice: str) -> str:
    """JSON that fits the schema, with `notice` in its free text. Raises ModelError."""
    try:
        search = _Search(msgspec.json.decode(schema), notice)
        value = next(search.values(search.root, ()), _NONE)
    except (_TooLarge, InputError, RecursionError, OverflowError, Unresolvable):
        value = _NONE
    if value is _NONE:
        raise ModelError(
            "the rehearsal model found no value of a reasonable size that fits the schema; "
            "check that one can, or give the schema an `examples` list",
            code="no_example",
        )
    return msgspec.json.encode(value).decode()


class _TooLarge(Exception):
    pass


class _Search:
    def __init__(self, schema: Json, notice: str) -> None:
        registry: Registry[Any] = Registry()  # it fetches nothing
        self._validator = validator_of(schema)
        self.root: Any = self._validator.schema
        self._resolver = registry.resolver_with_root(Resource.from_contents(self.root, DRAFT202012))
        self._notice = notice
        self._work = 0.0

    def values(self, node: Any, refs: tuple[str, ...]) -> Iterator[Any]:
        """Values that fit `node`. `refs` are those being followed, which ends recursion."""
        if node is False:
            return
        node = node if isinstance(node, dict) else {}
        fits = self._validator.evolve(schema=node).is_valid
        for proposals in self._proposals(node, refs):
            misses = 0
            for value in proposals:
                self._spend(1)
                if fits(value):
                    misses = 0
                    yield value
                    continue
                misses += 1
                if misses > _TRIES:
                    break

    def _spend(self, steps: float) -> None:
        self._work += steps
        if self._work > MAX_EXAMPLE_STEPS:
            raise _TooLarge

    def _proposals(self, node: Json, refs: tuple[str, ...]) -> Iterator[Iterator[Any]]:
        self._spend(1)
        if "$ref" in node:
            if node["$ref"] not in refs and len(refs) < MAX_EXAMPLE_DEPTH:
                target = self._resolver.lookup(node["$ref"]).contents
                merged = _merge(_without(node, "$ref"), target)
                yield from self._proposals(merged, (*refs, node["$ref"]))
        elif node.get("allOf"):
            first, *others = node["allOf"]
            yield from self._proposals(_merge(node | {"allOf": others}, first), refs)
        elif keyword := next((k for k in ("anyOf", "oneOf") if k in node), None):
            for option in sorted(node[keyword], key=lambda option: option == {"type": "null"}):
                yield from self._proposals(_merge(_without(node, keyword), option), refs)
        elif "if" in node:
            rest = _without(node, "if", "then", "else")
            yield from self._proposals(_merge(_merge(rest, node["if"]), node.get("then")), refs)
            yield from self._proposals(_merge(rest, node.get("else")), refs)
        elif "const" in node or "enum" in node:
            for value in [node["const"]] if "const" in node else node["enum"]:
                yield iter([value])
        else:
            for kind in _kinds(node):
                if kind == "string":
                    yield from _formatted(node)
                yield self._of_kind(kind, node, refs)
            yield iter(node.get("examples", ()))

    def _of_kind(self, kind: str, node: Json, refs: tuple[str, ...]) -> Iterator[Any]:
        match kind:
            case "object":
                return self._objects(node, refs)
            case "array":
                return self._arrays(node, refs)
            case "string":
                return self._strings(node)
            case "integer" | "number":
                return _numbers(node, whole=kind == "integer")
            case "boolean":
                return iter((True, False))
        return iter((None,))

    def _strings(self, node: Json) -> Iterator[str]:
        shortest = int(node.get("minLength", 0))
        longest = int(node.get("maxLength", MAX_EXAMPLE_CHARS))
        self._spend(shortest * MAX_EXAMPLE_STEPS / MAX_EXAMPLE_CHARS)
        yield self._notice[:longest].ljust(shortest, ".")
        if "pattern" in node:
            yield from matching_texts(node["pattern"], shortest, longest)
        for number in count(2):
            yield f"{number} {self._notice}"[:longest].ljust(shortest, ".")

    def _objects(self, node: Json, refs: tuple[str, ...]) -> Iterator[Json]:
        """Optional properties are filled too, since a later step's template may read them."""
        named = node.get("properties", {})
        required = node.get("required", [])
        other = node.get("additionalProperties", True)
        implied = chain.from_iterable(node.get("dependentRequired", {}).values())
        schemas = dict.fromkeys([*required, *implied], other) | named
        for pattern, schema in node.get("patternProperties", {}).items():
            schemas = dict.fromkeys(islice(matching_texts(pattern, 1, 64), 1), schema) | schemas
        missing = max(node.get("minProperties", 0) - len(schemas), 0)
        names = self.values(_merge({"type": "string"}, node.get("propertyNames")), refs)
        schemas = schemas | dict.fromkeys(islice(names, missing), other)
        sources = {name: self.values(schemas[name], refs) for name in named | schemas}
        full = {n: v for n, values in sources.items() if (v := next(values, _NONE)) is not _NONE}
        if not full.keys() >= {*required}:
            return
        yield full
        optional = [name for name in full if name not in required]
        if optional:
            least = max(node.get("minProperties", 0) - len(required), 0)
            yield _without(full, *optional[least:])
            yield from (_without(full, name) for name in optional[: _TRIES // 2])
        sources = {name: sources[name] for name in full}
        while sources:
            for name, values in list(sources.items()):
                if (value := next(values, _NONE)) is _NONE:
                    del sources[name]
                else:
                    yield full | {name: value}

    def _arrays(self, node: Json, refs: tuple[str, ...]) -> Iterator[list[Any]]:
        item = node.get("items", True)
        fixed = node.get("prefixItems", [])
        if isinstance(item, list):  # the tuple form of older drafts
            fixed = item
            item = node.get("additionalItems", True)
        if "contains" in node:
            self._spend(node.get("minContains", 1))
            fixed = fixed + [_merge(node["contains"], item)] * node.get("minContains", 1)
        head = [next(self.values(part, refs), _NONE) for part in fixed[: node.get("maxItems")]]
        if any(value is _NONE for value in head):
            return
        few = int(min(_FEW_ITEMS, node.get("maxItems", math.inf))) - len(head)
        wanted = int(min(max(node.get("minItems", 0), 1), node.get("maxItems", math.inf)))
        wanted = max(wanted - len(head), 0)
        self._spend(wanted)
        items = self.values(item, refs)
        if node.get("uniqueItems"):
            items = (value for value in items if value not in head)
            if wanted and few > wanted:
                first = list(islice(items, few))
                yield head + first
                items = (value for value in chain(first, items))
            while wanted and (tail := list(islice(items, wanted))):
                yield head + tail
        elif wanted:
            for number, value in enumerate(items):
                if not number and few > wanted and len(repr(value)) < _SHORT_ITEM_CHARS:
                    yield head + [value] * few
                self._spend(wanted * len(repr(value)) * MAX_EXAMPLE_STEPS / MAX_EXAMPLE_CHARS)
                yield head + [value] * wanted
        yield head


def _formatted(node: Json) -> Iterator[Iterator[str]]:
    name = str(node.get("format"))
    if known := FORMATS.get("uri" if name == "url" else name):
        yield map(known.example, count())
        yield iter(_SHORT_EXAMPLES)


def _kinds(node: Json) -> list[str]:
    kinds = node.get("type") or [k for k, hints in _HINTS.items() if hints & node.keys()] or _KINDS
    return [kinds] if isinstance(kinds, str) else sorted(kinds, key=lambda kind: kind == "null")


def _numbers(node: Json, *, whole: bool) -> Iterator[float]:
    low = max(node.get("minimum", -math.inf), node.get("exclusiveMinimum", -math.inf))
    high = min(node.get("maximum", math.inf), node.get("exclusiveMaximum", math.inf))
    step = node.get("multipleOf", 1)
    nearest_to_one = min(max(1, low), high)
    # Division would turn a large whole number into an inexact float.
    start = round(nearest_to_one if step == 1 else nearest_to_one / step)
    outward = chain([start], chain.from_iterable((start + n, start - n) for n in count(1)))
    misses = 0
    for multiple in outward:
        value = multiple * step
        usable = low <= value <= high and (not whole or value == int(value))
        misses = 0 if usable else misses + 1
        if usable:
            yield int(value) if value == int(value) else value
        elif misses > 1_000:
            break
    if not whole and math.isfinite(high - low):
        yield from (low + (high - low) / parts for parts in count(2))


def _without(node: Json, *names: str) -> Json:
    return {name: value for name, value in node.items() if name not in names}


def _merge(first: Any, second: Any) -> Json:
    """Roughly, the schema of what fits both."""
    merged: Json = dict(first) if isinstance(first, dict) else {}
    if isinstance(second, dict):
        for keyword, value in second.items():
            if keyword not in merged:
                merged[keyword] = value
            elif keyword in ("required", "allOf"):
                merged[keyword] = [*merged[keyword], *value]
            elif keyword == "properties":
                both = {
                    n: {"allOf": [s, value[n]]} for n, s in merged[keyword].items() if n in value
                }
                merged[keyword] = merged[keyword] | value | both
            elif keyword == "items" and isinstance(value, dict):
                merged[keyword] = {"allOf": [merged[keyword], value]}
            elif keyword in ("anyOf", "oneOf"):
                merged[keyword] = [{"allOf": [one, {keyword: value}]} for one in merged[keyword]]
            elif keyword.startswith(("min", "exclusiveMin")):
                merged[keyword] = max(merged[keyword], value)
            elif keyword.startswith(("max", "exclusiveMax")):
                merged[keyword] = min(merged[keyword], value)
            elif keyword == "type" and (merged[keyword] == "number" or isinstance(value, str)):
                merged[keyword] = "integer" if merged[keyword] == "integer" else value
    return merged
