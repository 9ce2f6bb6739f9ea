"""What this machine would do with a team's programs, for `inspect`."""

from typing import Any

from mobpack.confinement import sandbox
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.powers import UNCONFINED
from mobpack_runtime.team.definition.python_tools import program_powers


def enforcement(team: Team) -> dict[str, dict[str, Any]]:
    """For each power that runs a program: its `mechanism`, or null, and a `summary`."""
    return {power: _for(power) for power in program_powers(team.definition, team.powers)}


def _for(power: str) -> dict[str, Any]:
    reason = sandbox.obstacle()
    if reason is None:
        summary = "files, network, processes and memory, by namespaces, Landlock and seccomp"
        return {"mechanism": "linux", "summary": f"confined: {summary}"}
    if power == "python":
        summary = "files, network and programs, in Pyodide under Deno, which is fetched when needed"
        return {"mechanism": "deno", "summary": f"confined: {summary} ({reason})"}
    return {"mechanism": None, "summary": f"refused without {power}{UNCONFINED} ({reason})"}
