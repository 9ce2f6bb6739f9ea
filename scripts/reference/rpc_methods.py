"""Every RPC method, from the table that serves them."""

from typing import Any

from mobpack_runtime.rpc.table import Method, Result, all_methods
from scripts.reference.markdown import page_of, table
from scripts.typescript import fields_of, name_of


def page() -> str:
    about = (
        "[JSON-RPC](rpc.md) has the rules. `?` marks what is optional. A result is an object with "
        "the fields that are listed, or with those of the type that is named. `mobpack.d.ts`, "
        "which comes with every site, has the types of all parameters, results and events. As an "
        "MCP tool, a method has `_` for the `/` in its name."
    )
    headings = ["Method", "What", "Parameters", "Result", "Scope", "REST, MCP"]
    return page_of("RPC methods", [about, table(headings, map(_row, all_methods().values()))])


def _row(method: Method) -> list[str]:
    offered = [f"`{method.rest}`"] if method.rest else []
    if method.is_mcp_tool:
        offered.append("MCP")
    return [
        f"`{method.name}`",
        method.handler.__doc__ or "",
        _field_names(method.params, is_input=True),
        _result(method.result),
        _scopes(method),
        ", ".join(offered),
    ]


def _scopes(method: Method) -> str:
    if method.scope is None:
        return "any"
    return f"`{method.scope}`" + ", `guest`" * method.is_for_guests


def _result(shape: Any) -> str:
    if shape is None:
        return "null"
    is_short = issubclass(shape, Result) and len(shape.__struct_fields__) < 6
    return _field_names(shape, is_input=False) if is_short else name_of(shape)


def _field_names(shape: type, *, is_input: bool) -> str:
    fields = sorted(fields_of(shape, is_input=is_input), key=lambda field: field.is_optional)
    return ", ".join(f"`{field.name}{'?' * field.is_optional}`" for field in fields)
