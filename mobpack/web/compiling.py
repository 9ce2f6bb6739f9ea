"""Compiles Python to the smallest bytecode that behaves alike and still names lines in a traceback.

Pyodide runs this file as a script, since bytecode suits only the Python that made it.
"""

import ast
import importlib.util
import marshal
from itertools import groupby
from pathlib import Path
from types import CodeType

Function = ast.FunctionDef | ast.AsyncFunctionDef

# Nothing in a page reads the annotations of these, but for those that `_is_described` finds.
_NEVER_INSPECTED = ("mobpack_", "_pyodide/_core_docs.py", "pyodide/webloop.py", "tomllib/")

# The table of locations is told in CPython's InternalDocs/code_objects.md.
_LINE_ONLY = 0b1_1101_000
_NO_LOCATION = 0b1_1111_000
_UNITS_IN_AN_ENTRY = 8


def compiled(path: str, source: bytes, optimize: int) -> CodeType:
    tree = ast.parse(source, path)
    if path.startswith(_NEVER_INSPECTED):
        _drop_typing(tree)
        _drop_descriptions(tree)
    # Only a server and the docs show what an RPC method's docstring says.
    level = 2 if path.startswith("mobpack_runtime/rpc/") else optimize
    return _with_lines_only(compile(tree, path, "exec", dont_inherit=True, optimize=level))


def _drop_typing(tree: ast.Module) -> None:
    """What only a type checker reads: its imports, and the empty methods of a protocol."""
    for part in ast.walk(tree):
        if isinstance(part, ast.If) and ast.unparse(part.test) == "TYPE_CHECKING":
            part.body = [ast.copy_location(ast.Pass(), part)]
        elif isinstance(part, ast.ClassDef) and "Protocol" in map(ast.unparse, part.bases):
            kept = [each for each in part.body if not _is_stub(each)]
            part.body = kept or [ast.copy_location(ast.Pass(), part)]


def _is_stub(part: ast.stmt) -> bool:
    return isinstance(part, Function) and all(
        isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant) for line in part.body
    )


def _drop_descriptions(tree: ast.Module) -> None:
    """Each annotated function costs a further code object in the download."""
    _drop_docstring(tree)
    for part in ast.walk(tree):
        if isinstance(part, Function) and not _is_described(part):
            _drop_docstring(part)
            part.returns = None
            for argument in ast.walk(part.args):
                if isinstance(argument, ast.arg):
                    argument.annotation = None


def _is_described(function: Function) -> bool:
    """Decorators like `@method(...)` read annotations, and a model reads a tool's docstring."""
    is_registered = any(isinstance(each, ast.Call) for each in function.decorator_list)
    return is_registered or "CallContext" in ast.unparse(function.args)


def _drop_docstring(part: ast.Module | Function) -> None:
    if ast.get_docstring(part):
        part.body[0] = ast.copy_location(ast.Pass(), part.body[0])


def _with_lines_only(code: CodeType) -> CodeType:
    """Python locates each instruction by itself, which compresses far worse than whole lines."""
    table = bytearray()
    last_line = code.co_firstlineno
    for line, positions in groupby(code.co_positions(), key=lambda position: position[0]):
        units = len(list(positions))
        for start in range(0, units, _UNITS_IN_AN_ENTRY):
            length = min(units - start, _UNITS_IN_AN_ENTRY) - 1
            if line is None:
                table.append(_NO_LOCATION | length)
            else:
                table.append(_LINE_ONLY | length)
                table += _signed_varint(line - last_line)
                last_line = line
    constants = tuple(
        _with_lines_only(each) if isinstance(each, CodeType) else each for each in code.co_consts
    )
    return code.replace(co_linetable=bytes(table), co_consts=constants)


def _signed_varint(number: int) -> bytearray:
    rest = (abs(number) << 1) | (number < 0)
    written = bytearray()
    while rest >= 64:
        written.append(64 | (rest & 63))
        rest >>= 6
    written.append(rest)
    return written


def _main() -> None:
    sources, optimize = marshal.loads(Path("input").read_bytes())
    output = {"magic": importlib.util.MAGIC_NUMBER}
    for path, source in sources.items():
        output[f"{path}c"] = marshal.dumps(compiled(path, source, optimize))
    Path("output").write_bytes(marshal.dumps(output, 2))


if __name__ == "__main__":
    _main()
