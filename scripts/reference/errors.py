"""Every error code and diagnostic, found where the source raises it."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mobpack.cli.remedies import REMEDIES
from scripts.reference.markdown import one_line, page_of, table

_ROOT = Path(__file__).parents[2]
_PACKAGES = ("mobpack", "runtime_wasm/mobpack_runtime", "signing/mobpack_signing")
_CODE = re.compile(r"[A-Za-z]+(_[a-z]+)*")
_MESSAGES_SHOWN = 2
_EXIT_STATUSES = [
    ("0", "", "Done."),
    ("1", "`MobpackError`, `ModelError`, `StoreError`", "It failed, or the run was cancelled."),
    ("2", "`InputError`, `DefinitionError`, `MobError`", "The usage or the input is wrong."),
    ("3", "`RefusedError`", "Integrity, trust or a missing grant forbids it."),
    ("4", "", "The run is parked: it waits for an approval or an answer."),
    ("130", "", "It was interrupted. The command that resumes it is printed."),
]


class _Use(NamedTuple):
    code: str
    message: str
    is_diagnostic: bool


def page() -> str:
    uses = [use for tree in _sources() for use in _uses(tree)]
    errors = _messages([use for use in uses if not use.is_diagnostic])
    diagnostics = _messages([use for use in uses if use.is_diagnostic])
    parts = [
        "An error has a `code` that programs can rely on, and facts. `--json` prints them under "
        "`error`, Python has them as `error.code` and `error.facts`, and JSON-RPC as `error.data`. "
        "The wording of a message may change; `…` stands for its details.",
        "## Exit statuses",
        table(["Status", "Python raises", "Meaning"], _EXIT_STATUSES),
        "## Error codes",
        "Some of these go to a model, as the result of a tool call.",
        table(
            ["Code", "Says, for example", "Remedy"],
            ([f"`{code}`", said, _remedy(code)] for code, said in errors.items()),
        ),
        "## Diagnostics",
        "`validate` and `build` give these with the file, line, column and field.",
        table(
            ["Code", "Says, for example"],
            ([f"`{code}`", said] for code, said in diagnostics.items()),
        ),
    ]
    return page_of("Errors", parts)


def _sources() -> Iterator[ast.Module]:
    for package in _PACKAGES:
        for path in sorted((_ROOT / package).rglob("*.py")):
            yield ast.parse(path.read_text("utf-8"))


def _uses(tree: ast.Module) -> Iterator[_Use]:
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef) and node.name.endswith("Error"):
            yield from _default_of(node)
    constants = {
        ast.unparse(node.targets[0]): node.value
        for node in tree.body
        if isinstance(node, ast.Assign)
    }
    for scope in ast.walk(tree):
        if isinstance(scope, ast.FunctionDef | ast.AsyncFunctionDef):
            for node in ast.walk(scope):
                if isinstance(node, ast.Call):
                    yield from _raised_by(node, scope, constants)


def _default_of(error: ast.ClassDef) -> Iterator[_Use]:
    for statement in error.body:
        match statement:
            case ast.Assign([ast.Name("code")], ast.Constant(str(code))):
                about = (ast.get_docstring(error) or "").partition("\n")[0]
                yield _Use(code, about, is_diagnostic=False)


def _raised_by(call: ast.Call, scope: ast.AST, constants: dict[str, ast.expr]) -> Iterator[_Use]:
    name = ast.unparse(call.func)
    first_argument = call.args[0] if call.args else None
    given = next((keyword.value for keyword in call.keywords if keyword.arg == "code"), None)
    is_diagnostic = "report." in name or any(keyword.arg == "report" for keyword in call.keywords)
    if is_diagnostic and given is None:
        code, message = first_argument, call.args[-1] if call.args else None
    elif name == "check" and len(call.args) == 3:  # of a role's name: the name, a code, the place
        code, message, is_diagnostic = call.args[1], ast.Constant("there is no such profile"), True
    elif name == "failed" or name.endswith("._fail"):  # a tool's result: code, then message
        code, message = [None, None, *call.args][-2:]
    elif name.endswith(".refusal"):  # of a limit: message, then code
        message, code = [None, None, *call.args][-2:]
    else:
        code, message = given, None if is_diagnostic else first_argument
    choices = [code.body, code.orelse] if isinstance(code, ast.IfExp) else [code]
    for choice in choices:
        match constants.get(choice.id) if isinstance(choice, ast.Name) else choice:
            case ast.Constant(str(text)) if _CODE.fullmatch(text):
                yield _Use(text, _text_of(message, scope), is_diagnostic)


def _text_of(node: ast.expr | None, scope: ast.AST) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(values):
            return "".join(_text_of(value, scope) for value in values)
        case ast.BinOp(left, ast.Add(), right):
            return _text_of(left, scope) + _text_of(right, scope)
        case ast.Name(name):
            for earlier in ast.walk(scope):
                match earlier:
                    case ast.Assign([ast.Name(target)], ast.Constant() | ast.JoinedStr() as value):
                        if target == name:
                            return _text_of(value, scope)
    return "…"


def _messages(uses: list[_Use]) -> dict[str, str]:
    found = defaultdict[str, set[str]](set)
    for use in uses:
        found[use.code].add(one_line(use.message).replace("<", "&lt;"))
    shown = {}
    for code in sorted(found, key=str.lower):
        telling = [text for text in found[code] if len(re.findall(r"\w\w+", text)) > 1]
        telling.sort(key=lambda text: (text.count("…") / len(text), len(text), text))
        shown[code] = "<br>".join(telling[:_MESSAGES_SHOWN])
    return shown


def _remedy(code: str) -> str:
    remedy = REMEDIES.get(code, "")
    return remedy if isinstance(remedy, str) else ""
