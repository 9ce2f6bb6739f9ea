import ast
import inspect
import subprocess
import sys
import typing
from pathlib import Path

import mobpack
import mobpack.testing
import mobpack.types
from mobpack import types
from mobpack_runtime.engine.grants.budget import GrantBudget
from mobpack_runtime.engine.mob_files import MobFiles
from mobpack_runtime.files import sources

EXPORTS = [
    getattr(module, name)
    for module in (mobpack, mobpack.types, mobpack.testing)
    for name in module.__all__
]
IMPORTED_LATE = {
    "MobContext": mobpack.MobContext,
    "MobFiles": MobFiles,
    "GrantBudget": GrantBudget,
    "IdentityStatus": types.IdentityStatus,
    **{name: getattr(sources, name) for name in ("FileInputs", "FileSource")},
    **{name: getattr(types, name) for name in ("Removal", "CallFiles", "RunOutputs", "Uploads")},
}
# A program passes these on. What is inside them belongs to the engine.
OPAQUE = (types.Team, types.Definition, types.TurnRequest)
FOR_THE_ENGINE = {"Runtime.journal", "Runtime.setup", "Subscription.read_from"}
FOR_THE_ENGINE |= {
    "MobContext.files",
    "Runtime.grant_budget",
    "RunRequest.payer",
    "Uploads.stage",
    "Uploads.take",
    "Uploads.offer",
    "Uploads.discard",
    "RunOutputs.of_run",
    "RunOutputs.of_mob",
}
STAND_INS = {"HasContext"}  # which is a Mob


def classes_in(hint):
    if isinstance(hint, list | tuple):
        for part in hint:
            yield from classes_in(part)
    elif origin := typing.get_origin(hint):
        yield from classes_in([origin, typing.get_args(hint)])
    elif isinstance(hint, type) and hint.__module__.startswith("mobpack"):
        yield hint


def hints_of(thing):
    return typing.get_type_hints(thing, localns=IMPORTED_LATE)


def signatures(export):
    """Each public function, method, property and field, with its hints."""
    if inspect.isfunction(export):
        yield export.__name__, list(hints_of(export).values())
    elif inspect.isclass(export) and export not in OPAQUE:
        members = hints_of(export)
        for name, member in inspect.getmembers(export):
            function = getattr(member, "fget", getattr(member, "__func__", member))
            if inspect.isfunction(function) and not name.startswith("_"):
                members[name] = list(hints_of(function).values())
        for name, hints in members.items():
            if not name.startswith("_"):
                yield f"{export.__name__}.{name}", hints


def test_every_type_in_an_exported_signature_is_exported():
    used = {
        kind: place
        for export in EXPORTS
        for place, hints in signatures(export)
        if place not in FOR_THE_ENGINE
        for kind in classes_in(hints)
        if kind.__name__ not in STAND_INS
    }
    assert {mobpack.Runtime, mobpack.WorkResult, types.Usage} <= used.keys()
    # The kinds of event are plain dicts, which a program names by their union.
    named = [*EXPORTS, *typing.get_args(types.EventKind)]
    assert {kind: place for kind, place in used.items() if kind not in named} == {}


def test_type_checkers_see_the_names_that_python_does():
    tree = ast.parse(Path(mobpack.__file__).read_text())
    (checked,) = [node for node in tree.body if isinstance(node, ast.If)]
    imported = {name.asname: line.module for line in checked.body for name in line.names}
    assert imported == mobpack._MODULE_OF


def test_importing_the_package_imports_none_of_its_parts():
    code = "import mobpack, sys\n"
    code += (
        "print([name for name in sys.modules if name.startswith(('mobpack.', 'mobpack_runtime'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_function_has_both_forms_unless_it_only_touches_a_few_small_files():
    quick = {"init", "keygen", "mermaid", "eval_html", "eval_junit", "trust_policy"}
    quick |= {"add_key", "list_keys", "remove_key", "revoke_key"}
    blocks = {"open_mob", "open_runtime", "member_host", "serve_site"}  # for `async with`
    functions = {name for name in mobpack.__all__ if inspect.isfunction(getattr(mobpack, name))}
    for name in {name.removesuffix("_async") for name in functions - quick - blocks}:
        plain = getattr(mobpack, name)
        awaitable = getattr(mobpack, f"{name}_async")
        assert (plain.__name__, awaitable.__name__) == (name, f"{name}_async")
        assert not inspect.iscoroutinefunction(plain)
        assert inspect.iscoroutinefunction(awaitable)
        assert inspect.signature(plain) == inspect.signature(awaitable)
