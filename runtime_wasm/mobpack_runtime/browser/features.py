"""What a team can and cannot have in a page."""

from functools import partial

from msgspec import structs

from mobpack_runtime.browser.site_file import ToolFiles
from mobpack_runtime.definition.types import McpServer
from mobpack_runtime.errors import InputError
from mobpack_runtime.flows.mob import Mob
from mobpack_runtime.mob.features import Feature
from mobpack_runtime.ports import Http
from mobpack_runtime.team import Team


def mcp_servers(team: Team) -> list[McpServer]:
    return [
        server for each in team.definition.profiles.values() for server in each.tools.mcp_servers
    ]


def as_in_a_page(team: Team) -> Team:
    """The team, with what needs an operating system added to `unsupported`."""
    lacking = [f"the power {p}" for p in team.powers if p == "shell" or p.startswith("secret:")]
    lacking += [f"the command of MCP server {s.name}" for s in mcp_servers(team) if s.url is None]
    found = (f"{what}, which a page cannot have" for what in dict.fromkeys(lacking))
    return structs.replace(team, unsupported=(*team.unsupported, *found))


def python_in_workers(files: ToolFiles | None, root: str, mob: Mob) -> Feature | None:
    if "python" not in mob.team.powers:
        return None
    if files is None:
        raise InputError(
            f"{mob.team.name} has Python tools, and this site was built for a pack without any",
            code="unsupported",
        )
    from mobpack_runtime.browser.tools import Workers
    from mobpack_runtime.pack_tools.feature import PackTools

    return PackTools(mob.team, Workers(mob.team, files, root))


def mcp_over(http: Http, mob: Mob) -> Feature | None:
    if not mcp_servers(mob.team):
        return None
    from mobpack_runtime.builtins.mcp.http import connect_over
    from mobpack_runtime.builtins.mcp.tools import McpTools

    return McpTools(mob, partial(connect_over, http), host_servers=(), environment={})
