"""`mobpack inspect`."""

from collections.abc import Mapping, Sequence
from typing import Any

import click
import msgspec

from mobpack.cli.options import PATH
from mobpack.cli.output import json_option, print_json, print_table, say
from mobpack.cli.pack_display import (
    describe_power,
    describe_signer,
    describe_value,
    index_line,
    print_line,
    print_section,
)
from mobpack.packs.inspection import inspect, mermaid
from mobpack_runtime.pack.paths import SEARCH_FOLDER
from mobpack_runtime.team.definition.diagnostics import Diagnostic
from mobpack_signing.trust import Signature

_FILES_SHOWN = 40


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


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    say()
    print_line(title)
    # The empty first column indents the table.
    print_table(["", *header], [["", *row] for row in rows])


def _show_pack(about: Mapping[str, Any]) -> None:
    print_line(f"{about['name']} {about['version']} ({about['format']} format)")
    if about["description"]:
        print_line(f"About: {about['description']}")
    say(f"Digest: {about['digest']}")
    signatures = msgspec.convert(about["signers"], list[Signature])
    print_section("Signers", map(describe_signer, signatures), "none: it is not signed")
    print_section("Powers", (describe_power(*item) for item in about["power_uses"].items()), "none")
    enforced = (f"{power}: {how['summary']}" for power, how in about["confinement"].items())
    print_section("On this machine", enforced)
    print_section("Cannot run here, because it has", about["unsupported"])
    diagnostics = msgspec.convert(about["diagnostics"], list[Diagnostic])
    print_section("Problems", (f"{found.severity}: {found}" for found in diagnostics))
    _show_team(about)
    _show_skills(about)
    _show_python(about)
    _show_files(about["files"])


def _show_files(files: Sequence[Mapping[str, Any]]) -> None:
    own = [file for file in files if not file["path"].startswith(SEARCH_FOLDER)]
    size = sum(file["size"] for file in files)
    rows = [[file["path"], f"{file['size']:,}"] for file in own[:_FILES_SHOWN]]
    if in_index := len(files) - len(own):
        rows.append([index_line(in_index), f"{size - sum(file['size'] for file in own):,}"])
    _table(f"Files ({len(files):,}, {size:,} bytes)", ["PATH", "BYTES"], rows)
    if len(own) > _FILES_SHOWN:
        say(f"  and {len(own) - _FILES_SHOWN:,} more, which --json lists")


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
    print_section("Wiring", (f"{a} <-> {b}" for a, b in about["wiring"]))
    if about["input_schema"] is not None:
        print_section("Input", [describe_value(about["input_schema"])])
    for name, flow in about["flows"].items():
        _show_flow(name, flow, is_default=name == about["default_flow"])


def _show_flow(name: str, flow: Mapping[str, Any], *, is_default: bool) -> None:
    rows = []
    for step_name, step in flow["steps"].items():
        after = ", ".join(step["depends_on"])
        remarks = _remarks(step_name, step, flow)
        rows.append([step_name, _done_by(step), after, step["loop"] or "", remarks])
    for loop_name, loop in flow["loops"].items():
        after = ", ".join(loop["depends_on"])
        remarks = f"up to {loop['max_iterations']} times"
        rows.append([loop_name, "(loop)", after, loop["loop"] or "", remarks])
    title = f"Flow {name}"
    if is_default:
        title += " (default)"
    if flow["description"]:
        title += f": {flow['description']}"
    _table(title, ["STEP", "ROLE", "AFTER", "IN LOOP", ""], rows)


def _show_skills(about: Mapping[str, Any]) -> None:
    rows = [[each["name"], each["path"], ", ".join(each["profiles"])] for each in about["skills"]]
    if rows:
        _table("Skills", ["SKILL", "FOLDER", "PROFILES"], rows)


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
    print_section(
        "Dependencies", locked or (f"{name}, not locked" for name in about["dependencies"])
    )


def _remarks(name: str, step: Mapping[str, Any], flow: Mapping[str, Any]) -> str:
    remarks = []
    if step["for_each"]:
        remarks.append(f"for each of {step['for_each']}")
    if step["branch"]:
        remarks.append(f"branch {step['branch']}")
    if name == flow["result"]:
        remarks.append("result")
    return ", ".join(remarks)


def _done_by(step: Mapping[str, Any]) -> str:
    if step["kind"] == "code":
        return f"(tool {step['tool']})"
    return "(a person)" if step["kind"] == "ask" else str(step["role"])
