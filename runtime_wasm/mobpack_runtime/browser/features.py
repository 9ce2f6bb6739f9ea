"""What a team can and cannot have in a page."""

from collections.abc import Collection
from functools import partial

from msgspec import structs

from mobpack_runtime.browser.site_file import ToolFiles, origins_of
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.errors import InputError
from mobpack_runtime.ports import Http
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.diagnostics import Report
from mobpack_runtime.team.definition.documents import read_as
from mobpack_runtime.team.definition.layout import MANIFEST
from mobpack_runtime.team.definition.manifest import Manifest
from mobpack_runtime.team.definition.types import McpServer

_NEED_PROCESSES = ("shell", "mcp_stdio", "process_spawn")


def mcp_servers(team: Team) -> list[McpServer]:
    return [
        server for each in team.definition.profiles.values() for server in each.tools.mcp_servers
    ]


async def as_in_a_page(team: Team) -> Team:
    """The team, with what needs an operating system added to `unsupported`."""
    lacking = [f"the power {p}" for p in team.powers if p == "shell" or p.startswith("secret:")]
    for server in mcp_servers(team):
        if server.url is None:
            lacking.append(f"the command of MCP server {server.name}")
        elif server.transport == "sse":
            lacking.append(f"the sse transport of MCP server {server.name}")
        elif server.url.partition("://")[2].startswith("["):  # no policy can name one
            lacking.append(f"the IPv6 address of MCP server {server.name}")
    lacking += [f"the IPv6 address {host}" for host in _tool_hosts(team) if host.startswith("[")]
    if team.pack is not None:
        manifest = read_as(MANIFEST, await team.pack.read(MANIFEST), Manifest, Report())
        required = manifest.requires.capabilities if manifest else ()
        lacking += [f"the capability {name}" for name in required if name in _NEED_PROCESSES]
    found = (f"{what}, which a page cannot have" for what in dict.fromkeys(lacking))
    return structs.replace(team, unsupported=(*team.unsupported, *found))


def python_in_workers(files: ToolFiles | None, root: str, mob: MobContext) -> Feature | None:
    if "python" not in mob.team.powers:
        return None
    if files is None:
        raise InputError(
            f"{mob.team.name} has Python tools, and this site was built for a pack without any",
            code="unsupported",
        )
    # Imported here, because only a site with Python tools holds these modules.
    from mobpack_runtime.browser.tools import Workers
    from mobpack_runtime.tools.python.feature import PackTools

    return PackTools(mob.team, Workers(mob.team, files, root))


def granted_urls(team: Team, grants: Collection[str]) -> list[str]:
    """For the page's policy: each `net:` host as the team's servers reach it, else by HTTPS."""
    spare = [power for power in grants if power.startswith("net:") and power not in team.powers]
    urls = [server.url for server in mcp_servers(team) if server.url]
    urls += [origin for host in _tool_hosts(team) for origin in origins_of(host)]
    return urls + [f"https://{power.removeprefix('net:')}" for power in spare]


def _tool_hosts(team: Team) -> list[str]:
    hosts = (host for tool in team.extension.tools.values() for host in tool.network)
    return [host for host in hosts if f"net:{host}" in team.powers]


def mcp_over(http: Http, mob: MobContext) -> Feature | None:
    if not mcp_servers(mob.team):
        return None
    # Imported here, so that they stay out of the first download.
    from mobpack_runtime.tools.mcp.http import connect_over
    from mobpack_runtime.tools.mcp.tools import McpTools

    return McpTools(mob, partial(connect_over, http), host_servers=(), environment={})
