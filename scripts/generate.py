"""Rewrite what is derived from the RPC table: the docs' method table and the TypeScript types."""

from pathlib import Path
from typing import Any

from mobpack_runtime.rpc.table import Method, Result, all_methods
from scripts.typescript import Declarations, fields_of, name_of

ROOT = Path(__file__).parent.parent


def method_table() -> str:
    rows = [["Method", "What", "Parameters", "Result", "Scope", "REST, MCP"], ["---"] * 6]
    rows += map(_row, all_methods().values())
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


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


def typescript_types() -> str:
    methods = all_methods().values()
    types = Declarations()
    # Parameters first, so that a record that goes both ways may leave out its defaults.
    params = {method.name: types.members(method.params, is_input=True) for method in methods}
    entries = [
        f"  /** {method.handler.__doc__} */\n"
        f'  "{method.name}": {{\n'
        f"    params: {_inline(params[method.name])};\n"
        f"    result: {types.spell(method.result)};\n"
        "  };\n"
        for method in methods
    ]
    return f"export interface Methods {{\n{''.join(entries)}}}\n\n{types.text()}"


def _inline(members: list[str]) -> str:
    return f"{{ {'; '.join(members)} }}" if members else "Record<string, never>"


def generated() -> dict[Path, str]:
    """Each file as it should be. What lies outside its marks is written by hand."""
    docs = ROOT / "docs/rpc.md"
    types = ROOT / "runtime_wasm/mobpack_runtime/browser/js/mobpack.d.ts"
    return {
        docs: _with_part(docs, method_table(), comment="<!-- {} -->"),
        types: _with_part(types, typescript_types(), comment="// {}"),
    }


def _with_part(path: Path, part: str, comment: str) -> str:
    start = comment.format("Start of what `make generate` writes.")
    end = comment.format("End of what `make generate` writes.")
    before, rest = path.read_text("utf-8").split(start)
    _, after = rest.split(end)
    return f"{before}{start}\n\n{part}\n{end}{after}"


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
