"""The tools that need an operating system, and the grants that allow them."""

from collections.abc import Mapping

from mobpack.tools.grants import (
    HOST_MCP,
    UNATTENDED_SHELL,
    granted_to,
    granted_to_programs,
    stored_powers,
)
from mobpack_runtime.engine.context import FeatureFactory, MobContext
from mobpack_runtime.engine.features import Feature

__all__ = ["FEATURES", "McpServers", "stored_powers"]


def _shell(mob: MobContext) -> Feature | None:
    if "shell" not in mob.team.powers:
        return None
    from mobpack.tools.shell import Shell

    approval = UNATTENDED_SHELL not in granted_to(mob)
    return Shell(mob.team, granted_to_programs(mob), approval=approval)


def _mcp(mob: MobContext) -> Feature | None:
    from_program = [
        server
        for factory in mob.feature_factories
        if isinstance(factory, McpServers)
        for server in factory.servers
    ]
    granted = {p.removeprefix(HOST_MCP) for p in granted_to(mob) if p.startswith(HOST_MCP)}
    tools = [profile.tools for profile in mob.team.definition.profiles.values()]
    if not (from_program or granted or any(each.mcp or each.mcp_servers for each in tools)):
        return None
    from mobpack.tools.mcp_servers import mcp_tools

    return mcp_tools(mob, from_program, granted)


class McpServers:
    """A host program's own MCP servers, for `features=[...]`. They need no grant.

    Each is a table as in `tools.mcp_servers`. Raises InputError.
    """

    def __init__(self, *servers: Mapping[str, object]) -> None:
        from mobpack.tools.mcp_servers import read_servers

        self.servers = read_servers({"servers": list(map(dict, servers))}, "McpServers")

    def __call__(self, mob: MobContext) -> None:
        """One feature serves all of a mob's servers, so that a name has one meaning."""


FEATURES: tuple[FeatureFactory, ...] = (_shell, _mcp)
