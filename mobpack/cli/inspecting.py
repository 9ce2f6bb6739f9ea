"""`inspect` and `diff`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import click
import msgspec

from mobpack.cli.options import PATH
from mobpack.cli.output import json_option, print_json, print_table, say
from mobpack.packs.inspection import PackDiff, diff, inspect, mermaid
from mobpack.packs.inspection.changes import Changes
from mobpack_runtime.team.definition.diagnostics import Diagnostic
from mobpack_signing.trust import Signature

T = TypeVar("T")

_FILES_SHOWN = 40
_VALUE_CHARS = 200


@click.command("inspect")
@click.argument("reference", metavar="PACK|DIR", type=PATH)
@click.option("--graph", is_flag=True, help="Draw the flows and wiring as Mermaid.")
@json_option
def inspect_command(reference: str, graph: bool, as_json: bool) -> None:
    """Show a pack's team, flows, signers and powers. The pack need not be trusted.

    \b
    Example:
      mobpack inspect team.mobpack
      mobpack inspect team --graph > team.mmd
    """
    about = inspect(reference)
    if as_json:
        print_json(about | {"graph": mermaid(about)} if graph else about)
    elif graph:
        say(mermaid(about))
    else:
        _show_pack(about)


@click.command("diff")
@click.argument("before", metavar="A", type=PATH)
@click.argument("after", metavar="B", type=PATH)
@json_option
def diff_command(before: str, after: str, as_json: bool) -> None:
    """Show what changed from pack or folder A to B, new powers first.

    \b
    Example:
      mobpack diff team-1.0.mobpack team-1.1.mobpack
    """
    changes = diff(before, after)
    if as_json:
        print_json(changes)
    else:
        _show_diff(changes)


def _line(text: str) -> None:
    """A pack's text stays on its line, so it cannot pass for a line of ours."""
    say(text.replace("\n", "\\n"))


def _section(title: str, lines: Iterable[str], otherwise: str = "") -> None:
    if shown := list(lines) or ([otherwise] if otherwise else []):
        say(f"\n{title}")
        for line in shown:
            _line(f"  {line}")


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    say()
    _line(title)
    # The empty first column indents the table.
    print_table(["", *header], [["", *row] for row in rows])


def _signer(signature: Signature) -> str:
    who = signature.name or f"a key that calls itself {signature.claimed_name!r}"
    until = f", expires {signature.expires:%Y-%m-%d}" if signature.expires else ""
    return f"{signature.status}: {who}, {signature.fingerprint}{until}"


def _power(power: str, uses: Sequence[str]) -> str:
    return f"{power}: {'; '.join(uses)}"


def _show_pack(about: Mapping[str, Any]) -> None:
    _line(f"{about['name']} {about['version']} ({about['format']} format)")
    if about["description"]:
        _line(f"About: {about['description']}")
    say(f"Digest: {about['digest']}")
    signatures = msgspec.convert(about["signers"], list[Signature])
    _section("Signers", map(_signer, signatures), "none: it is not signed")
    _section("Powers", (_power(*item) for item in about["power_uses"].items()), "none")
    _section("Cannot run here, because it has", about["unsupported"])
    diagnostics = msgspec.convert(about["diagnostics"], list[Diagnostic])
    _section("Problems", (f"{found.severity}: {found}" for found in diagnostics))
    _show_team(about)
    _show_python(about)
    files = about["files"]
    _table(
        f"Files ({len(files):,}, {sum(file['size'] for file in files):,} bytes)",
        ["PATH", "BYTES"],
        [[file["path"], f"{file['size']:,}"] for file in files[:_FILES_SHOWN]],
    )
    if len(files) > _FILES_SHOWN:
        say(f"  and {len(files) - _FILES_SHOWN:,} more, which --json lists")


def _show_team(about: Mapping[str, Any]) -> None:
    lead = about["orchestrator"]
    _table(
        f"Team (orchestrator: {lead})" if lead else "Team",
        ["PROFILE", "COUNT", "MODEL", "TOOLS"],
        [
            [name, p["count"], p["model"], ", ".join(p["tools"])]
            for name, p in about["profiles"].items()
        ],
    )
    _section("Wiring", (f"{a} <-> {b}" for a, b in about["wiring"]))
    if about["input_schema"] is not None:
        _section("Input", [_value(about["input_schema"])])
    for name, flow in about["flows"].items():
        rows = [
            [step, s["role"], ", ".join(s["depends_on"]), s["loop"] or "", _remarks(step, s, flow)]
            for step, s in flow["steps"].items()
        ] + [
            [
                loop,
                "(loop)",
                ", ".join(s["depends_on"]),
                s["loop"] or "",
                f"up to {s['max_iterations']} times",
            ]
            for loop, s in flow["loops"].items()
        ]
        title = f"Flow {name}" + (" (default)" if name == about["default_flow"] else "")
        title += f": {flow['description']}" if flow["description"] else ""
        _table(title, ["STEP", "ROLE", "AFTER", "IN LOOP", ""], rows)


def _show_python(about: Mapping[str, Any]) -> None:
    rows = [
        [
            name,
            tool["function"],
            ", ".join(flag for flag in ("read_only", "idempotent", "approval") if tool[flag]),
        ]
        for name, tool in about["tools"].items()
    ]
    if rows:
        _table("Python tools", ["TOOL", "FUNCTION", ""], rows)
    locked = [
        f"{package['name']} {package['version']}"
        + (f", where {package['marker']}" if "marker" in package else "")
        for package in about["locked"] or ()
    ]
    _section("Dependencies", locked or (f"{name}, not locked" for name in about["dependencies"]))


def _remarks(name: str, step: Mapping[str, Any], flow: Mapping[str, Any]) -> str:
    branch = [f"branch {step['branch']}"] if step["branch"] else []
    return ", ".join(branch + (["result"] if name == flow["result"] else []))


def _value(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= _VALUE_CHARS else f"{text[:_VALUE_CHARS]}... (see --json)"


def _marked(changes: Changes[T], describe: Callable[[T], str]) -> list[str]:
    groups = {"+": changes.added, "~": changes.changed, "-": changes.removed}
    return [f"{mark} {describe(item)}" for mark, items in groups.items() for item in items]


def _show_diff(changes: PackDiff) -> None:
    for label, side in (("A", changes.before), ("B", changes.after)):
        _line(f"{label}: {side.name} {side.version}, {side.digest}")
        for error in side.errors:
            _line(f"  error: {error}")
    if not (changes.signers or changes.files):
        say("\nNo differences.")
        return
    title = "NEW POWERS" if changes.powers.added else "Powers"
    _section(title, _marked(changes.powers, lambda p: _power(p.power, p.uses)), "no change")
    _section("Signers", _marked(changes.signers, _signer), "no change")
    _section("Dependencies", _marked(changes.packages, str))
    _section(
        "Prompts",
        (line for p in changes.prompts for line in (p.location, *(f"  {row}" for row in p.lines))),
    )
    _section(
        "Settings",
        (f"{s.location}: {_value(s.before)} -> {_value(s.after)}" for s in changes.settings),
    )
    _section("Files", _marked(changes.files, str))
