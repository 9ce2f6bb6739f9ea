"""Diagnostics for a pack's Python tools, and the power that they need."""

import re
from collections.abc import Collection

from mobpack_runtime.limits.pack_tools import MAX_PACKAGES, MAX_REQUIREMENT_CHARS, MAX_TOOLS
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.extension import Extension, LockedPackage, PythonTool
from mobpack_runtime.team.definition.layout import EXTENSION, canonical_path
from mobpack_runtime.team.definition.powers import SECRET, is_host, powers_of
from mobpack_runtime.team.definition.team_checks import check_known
from mobpack_runtime.team.definition.types import Definition

_TOOL_NAME = r"[A-Za-z_][A-Za-z0-9_-]{0,63}"  # what every model API takes
# These end up in an installer's input, so none may spell an option, a path or a URL.
_PACKAGE = r"[A-Za-z0-9][A-Za-z0-9._-]*+(?<!\.whl)(?<!\.zip)(?<!\.gz)"
_MARKER = r"(?!.*--)[\w .'\"()<>=!~*+,-]*"
_REQUIREMENT = rf"(?a){_PACKAGE} *(\[[\w ,.-]*\])? *([(<>=!~][\w .()<>=!~*+,]*)?(;{_MARKER})?"


def power_uses(definition: Definition, extension: Extension) -> dict[str, list[str]]:
    """Every power of a team, each with the uses made of it."""
    powers = powers_of(definition) | _python_power(extension)
    used = {name for extras in extension.profiles.values() for name in extras.python}
    used |= {step.tool for _, _, step in extension.code_steps()}
    for name, tool in extension.tools.items():
        for host in tool.network if name in used else ():
            powers.setdefault(f"net:{host}", []).append(f"the tool {name} reaches it")
        for secret in tool.secrets if name in used else ():
            powers.setdefault(f"secret:{secret}", []).append(f"the tool {name} is given it")
    for power in packed_commands(definition):
        powers[power] += [f"it installs {needed}" for needed in extension.dependencies]
    return dict(sorted(powers.items()))


def program_powers(definition: Definition, powers: Collection[str]) -> list[str]:
    """Those that run a program on the operator's machine."""
    return sorted({"python", "shell"}.intersection(powers) | packed_commands(definition))


def packed_commands(definition: Definition | None) -> set[str]:
    profiles = definition.profiles.values() if definition else ()
    servers = (server for profile in profiles for server in profile.tools.mcp_servers)
    return {f"mcp:{server.name}" for server in servers if server.url is None}


def _python_power(extension: Extension) -> dict[str, list[str]]:
    uses = [
        f"{role} runs {extension.tools[name].function}"
        for role, extras in extension.profiles.items()
        for name in extras.python
        if name in extension.tools
    ]
    uses += [
        f"step {step_id} runs {extension.tools[step.tool].function}"
        for _, step_id, step in extension.code_steps()
        if step.tool in extension.tools
    ]
    installs = [f"it installs {needed}" for needed in extension.dependencies]
    return {"python": [*dict.fromkeys(uses), *installs]} if uses else {}


def check_python_tools(extension: Extension, definition: Definition | None, report: Report) -> None:
    used = {step.tool for _, _, step in extension.code_steps()}
    for role, extras in extension.profiles.items():
        for number, name in enumerate(extras.python):
            at: Location = (EXTENSION, "profiles", role, "python", number)
            check_known("tool", name, extension.tools, code="unknown_tool", at=at, report=report)
            used.add(name)
    for name, tool in extension.tools.items():
        at = (EXTENSION, "tools", name)
        if not re.fullmatch(_TOOL_NAME, name):
            rule = "up to 64 ASCII letters, digits, _ and -, starting with a letter or _"
            report.error("invalid_tool", at, f"name a tool with {rule}")
        is_plain = canonical_path(tool.path) in (tool.path, None)  # None is reported with the files
        if not (is_plain and tool.path.endswith(".py") and tool.name.isidentifier()):
            remedy = "write FILE:NAME, such as tools/logs.py:search"
            report.error("invalid_tool", (*at, "function"), f"is {quote(tool.function)}; {remedy}")
        _check_reach(tool, at, report)
        if name not in used:
            remedy = "name it in a profile's tools.python or as a step's tool"
            report.warning("unused_tool", at, f"nothing uses it; {remedy}")
    limits = {"tools": MAX_TOOLS, "dependencies": MAX_PACKAGES, "locked": MAX_PACKAGES}
    for key, limit in limits.items():
        if len(getattr(extension, key) or ()) > limit:
            report.error("too_large", (EXTENSION, key), f"has more than {limit:,}; drop some")
    if extension.dependencies and not (extension.tools or packed_commands(definition)):
        problem = "there is no Python tool or MCP server to use these"
        report.warning("unused_dependencies", (EXTENSION, "dependencies"), problem)
    _check_dependencies(extension, report)


def _check_reach(tool: PythonTool, at: Location, report: Report) -> None:
    for number, host in enumerate(tool.network):
        if not is_host(host):
            remedy = "name one host in lower case, such as api.example.com; no scheme, port or *"
            report.error("invalid_tool", (*at, "network", number), f"is {quote(host)}; {remedy}")
    for number, name in enumerate(tool.secrets):
        if not re.fullmatch(SECRET, f"${{{name}}}"):
            remedy = "name an environment variable, such as EXAMPLE_TOKEN"
            report.error("invalid_tool", (*at, "secrets", number), f"is {quote(name)}; {remedy}")


def _check_dependencies(extension: Extension, report: Report) -> None:
    at = (EXTENSION, "dependencies")
    for number, needed in enumerate(extension.dependencies):
        if len(needed) > MAX_REQUIREMENT_CHARS or not re.fullmatch(_REQUIREMENT, needed):
            remedy = "name a package of the index, such as 'numpy>=2'; no URL, path or option"
            report.error("invalid_dependency", (*at, number), f"is {quote(needed)}; {remedy}")
    for number, package in enumerate(extension.locked or ()):
        if not _is_sound(package):
            remedy = "is damaged; delete mobpack.lock and build again"
            report.error("invalid_lock", (EXTENSION, "locked", number), remedy)


def _is_sound(package: LockedPackage) -> bool:
    return bool(
        re.fullmatch(_PACKAGE, package.name)
        and re.fullmatch(r"[0-9][a-z0-9.!+]*", package.version)
        and len(package.marker) <= MAX_REQUIREMENT_CHARS
        and re.fullmatch(_MARKER, package.marker, re.ASCII)
        and package.files
        and all(
            re.fullmatch(r"[A-Za-z0-9][\w.!+-]*:[0-9a-f]{64}", f"{name}:{digest}", re.ASCII)
            for name, digest in package.files.items()
        )
    )
