"""MCP in a page, and the tools that a page cannot have. `web build` imports this too."""

from collections.abc import Collection
from functools import partial

from mobpack_runtime.definition.diagnostics import Report
from mobpack_runtime.definition.documents import read_as
from mobpack_runtime.definition.layout import MANIFEST
from mobpack_runtime.definition.manifest import Manifest
from mobpack_runtime.definition.types import McpServer
from mobpack_runtime.errors import InputError
from mobpack_runtime.flows.mob import Mob
from mobpack_runtime.mob.features import Feature
from mobpack_runtime.ports import Http
from mobpack_runtime.team import Team

_NEED_PROCESSES = ("shell", "mcp_stdio", "process_spawn")


def mcp_over(http: Http, mob: Mob) -> Feature | None:
    if not _servers(mob.team):
        return None
    from mobpack_runtime.builtins.mcp.http import connect_over
    from mobpack_runtime.builtins.mcp.tools import McpTools

    return McpTools(mob, partial(connect_over, http), host_servers=(), environment={})


def granted_urls(team: Team, grants: Collection[str]) -> list[str]:
    """For the page's policy: each `net:` host as the team's servers reach it, else by HTTPS."""
    spare = [power for power in grants if power.startswith("net:") and power not in team.powers]
    urls = [server.url for server in _servers(team) if server.url]
    return urls + [f"https://{power.removeprefix('net:')}" for power in spare]


async def check_fits_page(team: Team) -> None:
    """Raises InputError, which names all that the team needs and a page lacks."""
    profiles = team.definition.profiles
    lacks = [f"the shell (profiles.{name})" for name, p in profiles.items() if p.tools.shell]
    for server in _servers(team):
        if server.url is None:
            lacks.append(f"the stdio MCP server '{server.name}'; give it a url instead")
        elif server.transport == "sse":
            lacks.append(f"the sse MCP server '{server.name}'; use streamable-http")
        elif server.url.partition("://")[2].startswith("["):  # no policy can name one
            lacks.append(f"the IPv6 address of the MCP server '{server.name}'; use a host name")
    secrets = (power for power in team.powers if power.startswith("secret:"))
    lacks += [f"{power}, which every visitor could read" for power in secrets]
    if team.pack is not None:
        manifest = read_as(MANIFEST, await team.pack.read(MANIFEST), Manifest, Report())
        required = manifest.requires.capabilities if manifest else ()
        lacks += [f"the capability {name}" for name in required if name in _NEED_PROCESSES]
    if lacks:
        listed = "".join(f"\n  {each}" for each in dict.fromkeys(lacks))
        raise InputError(f"{team.name} needs what a page cannot have:{listed}", code="unsupported")


def _servers(team: Team) -> list[McpServer]:
    return [s for profile in team.definition.profiles.values() for s in profile.tools.mcp_servers]
