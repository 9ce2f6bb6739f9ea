"""Every limit, with the comment that stands beside it in `mobpack_runtime.limits`."""

import ast
import inspect
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from mobpack_runtime import limits
from mobpack_runtime.limits import runs
from scripts.reference.markdown import page_of, table

_UNITS = {
    "bytes": {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10, "bytes": 1},
    "seconds": {"days": 86_400, "h": 3_600, "min": 60, "s": 1},
}


def page() -> str:
    parts = [
        "## A run's limits",
        "`--limit NAME=N` changes one on `run`, `resume` and `retry`, and `limits=` does in "
        "Python. A pack's `[budget]` can only lower them.",
        table(["Limit", "Default", "When it is reached"], _changeable()),
        "## Fixed limits",
        "Input past a `MAX_…` is refused or cut, with a message that says so. The others are "
        "waits and sizes that mobpack keeps to. Each is named as in `mobpack_runtime.limits`.",
    ]
    for found in pkgutil.iter_modules(limits.__path__):
        module = import_module(f"{limits.__name__}.{found.name}")
        parts.append(f"### {found.name.replace('_', ' ').capitalize()}")
        parts.append(inspect.getdoc(module) or "")
        parts.append(table(["Name", "Value", "Note"], _fixed(module)))
    return page_of("Limits", parts)


def _changeable() -> Iterator[list[str]]:
    source = inspect.getsource(runs.Limits)
    defaults = runs.Limits()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.AnnAssign):
            name = ast.unparse(node.target)
            yield [f"`{name}`", _spelt(name, getattr(defaults, name)), comment_on(node, source)]


def _fixed(module: ModuleType) -> Iterator[list[str]]:
    source = inspect.getsource(module)
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])).isupper():
            yield [f"`{name}`", _spelt(name, getattr(module, name)), comment_on(node, source)]


def comment_on(node: ast.stmt, source: str) -> str:
    """The comment lines just above a statement, and the comment at its end."""
    lines = source.splitlines()
    above: list[str] = []
    while (line := lines[node.lineno - 2 - len(above)].strip()).startswith("#"):
        above.insert(0, line.removeprefix("#"))
    _, _, beside = lines[(node.end_lineno or node.lineno) - 1].partition("  # ")
    return " ".join([*above, "" if beside.startswith(("type:", "noqa")) else beside]).strip()


def _spelt(name: str, value: object) -> str:
    if not isinstance(value, int | float):
        return "none" if value is None else str(value)
    last_word = name.lower().rpartition("_")[2]
    for unit, size in _UNITS.get(last_word, {}).items():
        if size == 1 or (value >= 2 * size and value % size == 0):
            return f"{value / size:,.10g} {unit}"
    return f"{value:,}"
