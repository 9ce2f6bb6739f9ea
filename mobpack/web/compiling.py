"""Compiles Python to the smallest bytecode that behaves alike and still names lines in a traceback.

Pyodide runs this file as a script, since bytecode suits only the Python that made it.
"""

import ast
import gc
import importlib.util
import marshal
from collections.abc import Iterator
from functools import cache
from types import CodeType

MARSHAL_VERSION = 2  # every Python reads it, and equal values give equal bytes

Function = ast.FunctionDef | ast.AsyncFunctionDef

# Nothing in a page reads the annotations of these, but for those that `_is_described` finds.
_NEVER_INSPECTED = ("mobpack_", "_pyodide/_core_docs.py", "pyodide/webloop.py", "tomllib/")

# Standard modules that the runtime has no use for, and that took a third of the time to compile.
_SELDOM = """
    _pydatetime _pydecimal _pyio _pyrepl argparse bdb cProfile cmd compileall configparser dbm
    doctest filecmp fileinput ftplib imaplib mailbox modulefinder multiprocessing optparse pdb
    pickletools plistlib poplib profile pstats pyclbr pydoc shelve smtplib socketserver statistics
    symtable tabnanny tarfile timeit trace tracemalloc unittest wave wsgiref xmlrpc zipapp
"""
SELDOM_IMPORTED = frozenset(_SELDOM.split())
_AT_IMPORT = "exec(compile(b'source', 'path', 'exec', dont_inherit=True, optimize=2))"

# The table of locations is told in CPython's InternalDocs/code_objects.md.
_LINE_ONLY = 0b1_1101_000
_NO_LOCATION = 0b1_1111_000
_UNITS_IN_AN_ENTRY = 8


def compiled(path: str, source: bytes) -> CodeType:
    if path.partition("/")[0].removesuffix(".py") in SELDOM_IMPORTED:
        return _compiling_at_import(path, source)
    tree = None  # it costs more to hand a tree to Python than to parse the source
    if path.startswith(_NEVER_INSPECTED):
        tree = ast.parse(source, path)
        _drop_typing(tree)
        _drop_descriptions(tree)
    # Only a server and the docs show what an RPC method's docstring says.
    keeps_docstrings = path.startswith("mobpack_") and not path.startswith("mobpack_runtime/rpc/")
    level = 0 if keeps_docstrings else 2
    code = compile(tree or source, path, "exec", dont_inherit=True, optimize=level)
    return _with_lines_only(code)


def _compiling_at_import(path: str, source: bytes) -> CodeType:
    code = compile(_AT_IMPORT, "<bundle>", "exec", dont_inherit=True)
    filled = {b"source": source, "path": path}
    return code.replace(co_consts=tuple(filled.get(each, each) for each in code.co_consts))


def statements(block: ast.AST) -> Iterator[ast.AST]:
    """Those at any depth. `ast.walk` visits expressions too, which takes twenty times as long."""
    for field in "body", "orelse", "finalbody", "handlers", "cases":
        for part in getattr(block, field, ()):
            yield part
            yield from statements(part)


def _drop_typing(tree: ast.Module) -> None:
    """What only a type checker reads: its imports, and the empty methods of a protocol."""
    for part in statements(tree):
        if isinstance(part, ast.If) and _is_name(part.test, "TYPE_CHECKING"):
            part.body = [ast.copy_location(ast.Pass(), part)]
        elif isinstance(part, ast.ClassDef) and any(_is_name(b, "Protocol") for b in part.bases):
            kept = [each for each in part.body if not _is_stub(each)]
            part.body = kept or [ast.copy_location(ast.Pass(), part)]


def _is_name(part: ast.expr, name: str) -> bool:
    return isinstance(part, ast.Name) and part.id == name


def _is_stub(part: ast.stmt) -> bool:
    return isinstance(part, Function) and all(
        isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant) for line in part.body
    )


def _drop_descriptions(tree: ast.Module) -> None:
    """Each annotated function costs a further code object in the download."""
    _drop_docstring(tree)
    for part in statements(tree):
        if isinstance(part, Function) and not _is_described(part):
            _drop_docstring(part)
            part.returns = None
            for argument in _arguments(part):
                argument.annotation = None


def _arguments(function: Function) -> list[ast.arg]:
    taken = function.args
    starred = filter(None, [taken.vararg, taken.kwarg])
    return [*taken.posonlyargs, *taken.args, *taken.kwonlyargs, *starred]


def _is_described(function: Function) -> bool:
    """Decorators like `@method(...)` read annotations, and a model reads a tool's docstring."""
    is_registered = any(isinstance(each, ast.Call) for each in function.decorator_list)
    annotations = filter(None, (argument.annotation for argument in _arguments(function)))
    return is_registered or any("CallContext" in ast.unparse(each) for each in annotations)


def _drop_docstring(part: ast.Module | Function) -> None:
    if ast.get_docstring(part):
        part.body[0] = ast.copy_location(ast.Pass(), part.body[0])


def _with_lines_only(code: CodeType) -> CodeType:
    """Python locates each instruction by itself, which compresses far worse than whole lines."""
    table = bytearray()
    last_line = code.co_firstlineno
    for line, units in _runs(code):
        while units:
            taken = min(units, _UNITS_IN_AN_ENTRY)
            units -= taken
            if line is None:
                table.append(_NO_LOCATION | taken - 1)
            else:
                table.append(_LINE_ONLY | taken - 1)
                table += _signed_varint(line - last_line)
                last_line = line
    constants = tuple(
        _with_lines_only(each) if isinstance(each, CodeType) else each for each in code.co_consts
    )
    return code.replace(co_linetable=bytes(table), co_consts=constants)


def _runs(code: CodeType) -> list[tuple[int | None, int]]:
    """Each line in turn, with its count of code units. From Python 3.12 on, each run is whole."""
    return [(line, (end - start) // 2) for start, end, line in code.co_lines()]


@cache
def _signed_varint(number: int) -> bytes:
    rest = (abs(number) << 1) | (number < 0)
    written = bytearray()
    while rest >= 64:
        written.append(64 | (rest & 63))
        rest >>= 6
    written.append(rest)
    return bytes(written)


def _main() -> None:
    gc.disable()  # trees make no cycles, and looking for them would take a third of the time
    with open("input", "rb") as file:  # noqa: PTH123 (pathlib would first have to be compiled)
        sources = marshal.loads(file.read())
    output = {"magic": importlib.util.MAGIC_NUMBER}
    for path, source in sources.items():
        output[f"{path}c"] = marshal.dumps(compiled(path, source))
    with open("output", "wb") as file:  # noqa: PTH123
        file.write(marshal.dumps(output, MARSHAL_VERSION))


if __name__ == "__main__":
    _main()
