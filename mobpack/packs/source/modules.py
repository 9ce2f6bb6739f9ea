"""The Python files of a source folder, parsed and never run."""

import ast
import sys
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from mobpack.packs.source.folder import FolderFiles
from mobpack_runtime.limits.definitions import MAX_TEXT_BYTES
from mobpack_runtime.limits.pack_tools import MAX_MODULES
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.tools.python.serving.server import import_place


class Module(NamedTuple):
    path: str
    tree: ast.Module


class Modules:
    """Whatever is found here gets packed. Imports resolve as `tools.python.serving` has them."""

    def __init__(self, files: FolderFiles, report: Report) -> None:
        self._files = files
        self._report = report
        self._parsed: dict[str, Module | None] = {}
        self._unfollowed: list[Module] = []
        self._folders = {"": None}  # that imports start from
        self._owners: dict[str, str] = {}  # the file or package behind each top-level name

    def add_tool(self, path: str, at: Location) -> Module | None:
        if not self._files.find(path, at, MAX_TEXT_BYTES):
            return None
        folder, name = import_place(path, self._files.exists)
        if "." in path.removeprefix(folder).removesuffix(".py"):
            self._report.error("invalid_tool", at, f"Python cannot import {quote(path)}; rename it")
            return None
        self._folders[folder] = None
        self._load(folder, name)
        return self._parse(path)

    def add_script(self, path: str) -> None:
        """For `python PATH`, which imports from the script's own folder."""
        folder, slash, _ = path.rpartition("/")
        self._folders = {folder + slash: None}
        self._parse(path)

    def add_main(self, name: str) -> None:
        """For `python -m NAME`."""
        self._load("", f"{name}.__main__")

    def follow_imports(self) -> None:
        """Call this once every tool has been added."""
        while self._unfollowed:
            module = self._unfollowed.pop()
            for node in ast.walk(module.tree):
                if isinstance(node, ast.ImportFrom) and node.level and not self._in_package(module):
                    remedy = "add an __init__.py beside it, or import without the dot"
                    problem = f"line {node.lineno}: a relative import needs a package; {remedy}"
                    self._report.error("invalid_tool", (module.path,), problem)
                for name, level in _imported(node):
                    self.find(name, level, module)

    def find(self, name: str, level: int, importer: Module) -> Module | None:
        """The pack's own module that an import names, if it names one."""
        if level:
            parts = [*importer.path.split("/")[:-level], *filter(None, name.split("."))]
            return self._load("", ".".join(parts), claim=False)
        found = [self._load(folder, name) for folder in self._folders]
        return next(filter(None, found), None)

    def _in_package(self, module: Module) -> bool:
        folder = module.path.rpartition("/")[0] + "/"
        return folder != "/" and folder not in self._folders

    def _load(self, folder: str, name: str, *, claim: bool = True) -> Module | None:
        """Importing `a.b` imports `a` too."""
        stem = folder
        module = None
        for depth, part in enumerate(name.split(".")):
            stem += part
            path = next(filter(self._files.exists, (f"{stem}/__init__.py", f"{stem}.py")), None)
            if path and claim and not depth:
                self._claim(part, path)
            module = self._parse(path) if path else None
            stem += "/"
        return module

    def _claim(self, name: str, path: str) -> None:
        owner = self._owners.setdefault(name, path)
        if name in sys.stdlib_module_names or owner != path:
            other = "a standard module" if owner == path else owner
            self._report.error("invalid_tool", (path,), f"has the name of {other}; rename it")

    def _parse(self, path: str) -> Module | None:
        if path in self._parsed:
            return self._parsed[path]
        self._parsed[path] = None
        if len(self._parsed) > MAX_MODULES:
            remedy = "make the rest a dependency"
            self._report.error("too_large", (path,), f"is past {MAX_MODULES:,} modules; {remedy}")
        elif found := self._files.find_text(path, (path,)):
            self._files.load(found.path)
            if tree := _syntax_tree(self._files.contents[found.path], path, self._report):
                module = Module(path, tree)
                self._parsed[path] = module
                self._unfollowed.append(module)
        return self._parsed[path]


def _imported(node: ast.AST) -> Iterator[tuple[str, int]]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, 0) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:  # which may be a module itself
            yield ".".join(filter(None, (node.module, alias.name))), node.level


def _syntax_tree(source: bytes, path: str, report: Report) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            source.decode("utf-8-sig")
            return ast.parse(source)
    except UnicodeDecodeError:
        report.error("invalid_encoding", (path,), "is not UTF-8; save the file as UTF-8")
    except (SyntaxError, ValueError) as error:
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        reason = str(error).replace("<unknown>, ", "")
        report.error("invalid_syntax", (path,), f"is not valid {python}: {reason}")
    except (RecursionError, MemoryError):
        report.error("too_deep", (path,), "is nested too deeply; flatten it")
    return None
