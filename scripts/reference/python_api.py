"""Every name that `mobpack` exports, with its signature and docstring."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import mobpack
from scripts.reference.limits import comment_on
from scripts.reference.markdown import page_of, table

_WIDTH = 100
_FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


def page() -> str:
    exported = {name: getattr(mobpack, name) for name in mobpack.__all__}
    functions = [name for name, value in exported.items() if inspect.isfunction(value)]
    classes = [name for name, value in exported.items() if inspect.isclass(value)]
    parts = [
        "[Python](python.md) shows these at work. `mobpack.types` has the other types that they "
        "take or hand out.",
        "## Functions",
    ]
    for name in functions:
        if name.removesuffix("_async") == name or name.removesuffix("_async") not in exported:
            parts += _function(name, exported[name])
            if f"{name}_async" in exported:
                parts.append(f"`{name}_async` takes the same arguments.")
    parts.append("## Classes")
    for name in classes:
        parts += _class(name, exported[name])
    others = [name for name in exported if name not in functions and name not in classes]
    parts += ["## Other names", ", ".join(f"`{name}`" for name in others)]
    return page_of("Python API", parts)


def _source(value: Any) -> str:
    return textwrap.dedent(inspect.getsource(value))


def _function(name: str, function: Callable[..., Any]) -> Iterator[str]:
    node = ast.parse(_source(function)).body[0]
    assert isinstance(node, _FunctionNode)
    yield f"### `{name}`"
    signature = _signature(node, name, is_async=inspect.iscoroutinefunction(function))
    yield f"```text\n{_wrapped(signature)}\n```"
    yield inspect.getdoc(function) or ""
    for options in re.findall(r"Unpack\[(\w+)\]", ast.unparse(node.args)):
        kind = inspect.unwrap(function).__globals__[options]
        yield table(["Option", "Type", "Note"], _fields(kind, with_defaults=False))


def _signature(node: _FunctionNode, name: str, *, is_async: bool) -> str:
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    prefix = "async " if is_async else ""
    result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    return _unquoted(f"{prefix}{name}({arguments}){result}")


def _unquoted(code: str) -> str:
    """Without the quotes round a type that is imported only for checking."""
    return re.sub(r"(^|: |-> )'(.+?)'", r"\1\2", code)


def _wrapped(signature: str) -> str:
    return textwrap.fill(signature, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def _class(name: str, kind: type) -> Iterator[str]:
    yield f"### `{name}`"
    yield inspect.cleandoc(kind.__doc__ or "")
    if hasattr(kind, "__struct_fields__") or hasattr(kind, "__dataclass_fields__"):
        yield table(["Field", "Type", "Default", "Note"], _fields(kind, with_defaults=True))
    yield table(["Method", "Does"], _methods(kind))


def _statements(kind: type) -> Iterator[tuple[ast.stmt, str]]:
    """Of the class and its bases in this project, the bases first, each with its source."""
    source = _source(kind)
    node = ast.parse(source).body[0]
    assert isinstance(node, ast.ClassDef)
    for written in node.bases:  # a TypedDict forgets its bases
        base = getattr(sys.modules[kind.__module__], ast.unparse(written), None)
        if inspect.isclass(base) and base.__module__.startswith("mobpack"):
            yield from _statements(base)
    for statement in node.body:
        yield statement, source


def _fields(kind: type, *, with_defaults: bool) -> list[list[str]]:
    rows = {}
    for node, source in _statements(kind):
        if isinstance(node, ast.AnnAssign) and (name := ast.unparse(node.target))[0] != "_":
            default = f"`{ast.unparse(node.value)}`" if node.value else ""
            rows[name] = [
                f"`{name}`",
                f"`{_unquoted(ast.unparse(node.annotation))}`",
                *([default] if with_defaults else []),
                comment_on(node, source),
            ]
    return list(rows.values())


def _methods(kind: type) -> list[list[str]]:
    rows = {}
    for node, _ in _statements(kind):
        if isinstance(node, _FunctionNode) and not node.name.startswith("_"):
            is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
            spelt = _signature(node, node.name, is_async=isinstance(node, ast.AsyncFunctionDef))
            if is_property:
                spelt = spelt.replace("() ->", ":")
            rows[node.name] = [f"`{spelt}`", ast.get_docstring(node) or ""]
    return list(rows.values())
