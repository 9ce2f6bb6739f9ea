"""Finds the files that the commands of a team's MCP servers name, so that they are packed."""

from itertools import pairwise

from mobpack.packs.source.folder import FolderFiles
from mobpack.packs.source.modules import Modules
from mobpack_runtime.limits.tools import MAX_MCP_FILE_BYTES
from mobpack_runtime.team.definition.diagnostics import Location, Report
from mobpack_runtime.team.definition.layout import DEFINITION, canonical_path
from mobpack_runtime.team.definition.powers import PYTHON_COMMANDS
from mobpack_runtime.team.definition.types import Definition, McpServer

_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".sh")


def find_server_files(definition: Definition, files: FolderFiles, report: Report) -> None:
    for role, profile in definition.profiles.items():
        for number, server in enumerate(profile.tools.mcp_servers):
            at = (DEFINITION, "profiles", role, "tools", "mcp_servers", number)
            if server.command is not None:
                _find(server, at, files, report)


def _find(server: McpServer, at: Location, files: FolderFiles, report: Report) -> None:
    modules = Modules(files, report)
    words: dict[Location, str] = {(*at, "args", n): word for n, word in enumerate(server.args)}
    if "/" in (command := server.command or ""):  # else it is looked for on PATH
        words[(*at, "command")] = command
    for where, word in words.items():
        if (path := canonical_path(word)) is None or word.startswith("-") or ":" in word:
            continue
        is_optional = not _is_script(path) or "${" in word or " " in word
        found = files.find(path, where, MAX_MCP_FILE_BYTES, optional=is_optional)
        if found and path.endswith(".py"):
            modules.add_script(path)
    if command in PYTHON_COMMANDS:
        for option, name in pairwise(server.args):
            if option == "-m":
                modules.add_main(name)
    modules.follow_imports()


def _is_script(path: str) -> bool:
    """Rather than the name of a package, such as `highlight.js` or `@scope/server.js`."""
    is_in_a_folder = "/" in path and not path.startswith("@")
    return path.endswith(".py") or (is_in_a_folder and path.endswith(_SCRIPTS))
