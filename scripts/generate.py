"""Rewrite what is derived from the code: the reference pages and the TypeScript types."""

from pathlib import Path

from mobpack_runtime.rpc.table import all_methods
from scripts.reference import commands, errors, limits, python_api, rpc_methods, team_file
from scripts.typescript import Declarations

ROOT = Path(__file__).parent.parent
_PAGES = {
    "commands.md": commands,
    "errors.md": errors,
    "limits.md": limits,
    "mobpack-toml.md": team_file,
    "python-api.md": python_api,
    "rpc-methods.md": rpc_methods,
}
# What lies outside these marks is written by hand.
_START = "// Start of what `make generate` writes."
_END = "// End of what `make generate` writes."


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
    """Each file as it should be."""
    files = {ROOT / "docs/reference" / name: module.page() for name, module in _PAGES.items()}
    types = ROOT / "runtime_wasm/mobpack_runtime/browser/js/mobpack.d.ts"
    before, rest = types.read_text("utf-8").split(_START)
    _, after = rest.split(_END)
    return files | {types: f"{before}{_START}\n\n{typescript_types()}\n{_END}{after}"}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
