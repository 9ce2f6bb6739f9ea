"""Which schemas a server can enforce while it writes. The runtime checks the full one after."""

import re
from typing import Any

from mobpack_runtime.providers.codec import Json, Target
from mobpack_runtime.providers.model import ModelRequest

# Models that can be held to a schema and still call tools. An open-weight server enforces a
# schema with a grammar that no tool call fits; Gemini before version 3 refuses the pair.
_TAKES_BOTH = re.compile(r"(^|[/:.])(gpt-\d|o\d|chatgpt-|claude-|gemini-(?![12]\b))")
_CLOSED_MODEL = re.compile(r"(^|[/:.])(gpt-\d|o\d|chatgpt-|claude-|gemini-)")
_OPENAI_MODEL = re.compile(r"(^|[/:])(gpt-\d|o\d|chatgpt-)")

_PLAIN_KEYWORDS = ("type", "enum", "const", "description", "title")


def enforced_schema(request: ModelRequest, target: Target) -> Json | None:
    """The reply's schema, unless enforcing it would take the member's tools away."""
    if not target.takes_schemas or not request.output_schema:
        return None
    if may_use_tools(request, target) and not _TAKES_BOTH.search(target.model):
        return None
    return request.output_schema


def may_use_tools(request: ModelRequest, target: Target) -> bool:
    """A reply that is only being put into shape gives up its tools if the schema needs that."""
    if not (request.tools and request.may_call_tools):
        return False
    return not (request.repairing and target.takes_schemas) or bool(
        _TAKES_BOTH.search(target.model)
    )


def has_native_calls(target: Target) -> bool:
    """Whether its calls never arrive as text."""
    return _CLOSED_MODEL.search(target.model) is not None


def is_openai_model(target: Target) -> bool:
    return "//api.openai.com/" in target.base_url or bool(_OPENAI_MODEL.search(target.model))


def openai_format(request: ModelRequest, target: Target) -> Json | None:
    """The fields that both OpenAI APIs take for structured output."""
    schema = enforced_schema(request, target)
    if schema is None:
        return None
    if is_openai_model(target):
        if schema.get("type") != "object":
            return None
        if strict := closed_schema(schema, all_required=True):
            return {"name": "reply", "schema": strict, "strict": True}
    return {"name": "reply", "schema": schema, "strict": False}


class _Inexpressible(Exception):
    pass


def closed_schema(schema: Json, *, all_required: bool = False) -> Json | None:
    """The schema's shape in the subset that strict decoding takes, or None if it has none.

    Bounds and patterns are dropped, and objects take no properties but those named.
    """

    def close(node: Any) -> Json:
        if not isinstance(node, dict) or node.keys() & {"allOf", "prefixItems", "if"}:
            raise _Inexpressible
        closed: Json = {}
        for keyword in "$defs", "definitions":
            if keyword in node:
                closed[keyword] = {name: close(part) for name, part in node[keyword].items()}
        if "$ref" in node:
            return closed | {"$ref": node["$ref"]}
        closed |= {keyword: node[keyword] for keyword in _PLAIN_KEYWORDS if keyword in node}
        if options := node.get("anyOf") or node.get("oneOf"):
            if "properties" in node:
                raise _Inexpressible
            return closed | {"anyOf": [close(option) for option in options]}
        kinds = node.get("type", ())  # a name or a list of names
        if not kinds and (all_required or not closed.keys() & {"enum", "const"}):
            raise _Inexpressible
        if "array" in kinds:
            closed["items"] = close(node.get("items"))
        if "object" in kinds:
            named = node.get("properties", {})
            required = node.get("required", [])
            is_open = node.get("additionalProperties", not named) or "patternProperties" in node
            if is_open or {*required} - named.keys() or (all_required and named.keys() - required):
                raise _Inexpressible
            closed["properties"] = {name: close(part) for name, part in named.items()}
            closed |= {"required": required, "additionalProperties": False}
        return closed

    try:
        return close(schema)
    except _Inexpressible:
        return None
