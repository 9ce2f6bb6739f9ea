"""What a model is told of a Python tool, read from the function's signature and docstring."""

import ast
from collections.abc import Iterator, Mapping

import docstring_parser
from msgspec.structs import replace

from mobpack.packs.source.annotations import (
    Annotations,
    IndescribableError,
    bindings,
    object_schema,
)
from mobpack.packs.source.constraints import Schema, has_default
from mobpack.packs.source.folder import FolderFiles
from mobpack.packs.source.modules import Module, Modules
from mobpack.packs.source.syntax import ToolTable
from mobpack_runtime.limits.pack_tools import MAX_TOOLS
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.extension import PythonTool
from mobpack_runtime.team.definition.layout import MOBPACK_TOML, canonical_path
from mobpack_runtime.team.definition.types import recast
from mobpack_runtime.tools.python.serving.server import KEY_PARAMETER

Function = ast.FunctionDef | ast.AsyncFunctionDef


def describe_tools(
    tables: Mapping[str, ToolTable], files: FolderFiles, report: Report
) -> dict[str, PythonTool]:
    """`files` also finds every module of the folder that the tools import."""
    modules = Modules(files, report)
    tools = {}
    homes = {}
    for name, table in tables.items():
        tool = recast(table, PythonTool, description="", input_schema={})
        if (path := canonical_path(tool.path)) and path.endswith(".py"):  # else reported later
            tool = replace(tool, function=f"{path}:{tool.name}")
            homes[name] = modules.add_tool(path, (MOBPACK_TOML, "tools", name, "function"))
        tools[name] = tool
    modules.follow_imports()
    if len(tools) <= MAX_TOOLS:
        for name, module in homes.items():
            at = (MOBPACK_TOML, "tools", name, "function")
            if module and (function := _find(module, tools[name].name, at, report)):
                description, schema = _describe(function, module, Annotations(modules), report)
                tools[name] = replace(tools[name], description=description, input_schema=schema)
    return tools


def _find(module: Module, name: str, at: Location, report: Report) -> Function | None:
    if isinstance(function := next(bindings(module, name), None), Function):
        return function
    others = [s.name for s in module.tree.body if isinstance(s, Function) and s.name != name]
    remedy = report.suggest(name, others, "define it there with def, at the top level")
    report.error("invalid_tool", at, f"{module.path} has no function {quote(name)}; {remedy}")
    return None


def _describe(
    function: Function, module: Module, annotations: Annotations, report: Report
) -> tuple[str, Schema]:
    def refuse(node: ast.stmt | ast.arg, problem: str) -> None:
        report.error("invalid_tool", (module.path, function.name), f"line {node.lineno}: {problem}")

    description, notes = _read_docstring(ast.get_docstring(function) or "")
    if not description:
        refuse(function, "it has no docstring; add one that tells a model what it does")
    if _yields(function):
        refuse(function, "it is a generator; return the whole result")
    signature = function.args
    for unnamed in filter(None, (*signature.posonlyargs, signature.vararg, signature.kwarg)):
        refuse(unnamed, f"{unnamed.arg}: a model passes each argument by name; remove the * or /")
    properties = {}
    required = []
    for parameter, default in _parameters(signature):
        name = parameter.arg
        if name == KEY_PARAMETER:
            continue
        try:
            if parameter.annotation is None:
                raise IndescribableError(f"it has no type; write one, such as `{name}: str`")
            schema, settings = annotations.member(parameter.annotation, default, module)
        except IndescribableError as error:
            refuse(parameter, f"{name}: {error}")
        except RecursionError:
            refuse(parameter, f"{name}: it is nested too deeply; flatten it")
        else:
            properties[name] = schema | ({"description": notes[name]} if notes.get(name) else {})
            required += [] if has_default(settings) else [name]
    return description, object_schema(properties, required)


def _parameters(signature: ast.arguments) -> Iterator[tuple[ast.arg, ast.expr | None]]:
    defaults = dict(zip(signature.args[::-1], signature.defaults[::-1], strict=False))
    yield from ((parameter, defaults.get(parameter)) for parameter in signature.args)
    yield from zip(signature.kwonlyargs, signature.kw_defaults, strict=True)


def _yields(function: Function) -> bool:
    pending: list[ast.AST] = [*function.body]
    while pending:
        if isinstance(node := pending.pop(), ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, Function | ast.Lambda):
            pending += ast.iter_child_nodes(node)
    return False


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The tool's description, and each parameter's."""
    try:
        parsed = docstring_parser.parse(text)
    except (docstring_parser.ParseError, IndexError):  # the second, for some stray colons
        return text, {}
    notes = {note.arg_name: " ".join((note.description or "").split()) for note in parsed.params}
    if not notes:
        return text, {}
    rest = [
        f"{section.args[0].capitalize()}: {section.description}"
        for section in parsed.meta
        if section.description and section not in parsed.params
    ]
    return "\n\n".join([(parsed.description or "").strip(), *rest]).strip(), notes
