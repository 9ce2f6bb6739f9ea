"""The runtime's own tools are written as functions of one typed argument."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from mobpack_runtime.agent.tools import CallContext, Tool

A = TypeVar("A", bound=Struct)


class Arguments(Struct, frozen=True):
    pass


@cache
def _schema(arguments: type[Struct]) -> dict[str, Any]:
    """A schema without references or titles, which every model API takes."""
    (root,), components = msgspec.json.schema_components([arguments], ref_template="{name}")

    def inline(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            node = {k: v for k, v in components[node["$ref"]].items() if k != "title"}
        node = dict(node)
        if "properties" in node:
            node["properties"] = {name: inline(part) for name, part in node["properties"].items()}
        if "anyOf" in node:
            options = [inline(part) for part in node.pop("anyOf") if part != {"type": "null"}]
            node.update(options[0] if len(options) == 1 else {"anyOf": options})
        if isinstance(node.get("items"), dict):
            node["items"] = inline(node["items"])
        if "enum" in node:
            node["type"] = "string"
        if node.get("default", "") is None:
            del node["default"]
        return node

    return inline(root)


def typed_tool(
    run: Callable[[A, CallContext], Awaitable[object]],
    arguments: type[A],
    *,
    journaled: bool = True,
    **flags: bool,
) -> Tool:
    """The function's name and docstring are what the model sees."""
    description = " ".join((run.__doc__ or "").split())
    return Tool(
        run.__name__,
        description,
        _schema(arguments),
        run,
        journaled=journaled,
        arguments_type=arguments,
        **flags,
    )
