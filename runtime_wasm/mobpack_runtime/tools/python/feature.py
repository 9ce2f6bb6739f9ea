"""Gives each role the Python tools that its profile lists."""

from collections.abc import Sequence
from functools import partial

from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.pack_tools import MAX_RESULT_BYTES
from mobpack_runtime.pack import VerifiedPack
from mobpack_runtime.team import Team
from mobpack_runtime.tools.python.calling import Calls, scope_of
from mobpack_runtime.tools.python.pool import Pool
from mobpack_runtime.tools.python.runners import Platform


def pack_of(team: Team) -> VerifiedPack:
    """Raises InputError."""
    if team.pack is None:
        raise InputError(
            f"the Python tools of {team.name} are in its pack; open the mob with that pack",
            code="pack_missing",
        )
    return team.pack


def server_arguments(team: Team) -> tuple[list[str], int]:
    """For `tools.python.serving.server.Server`."""
    return [tool.function for tool in team.extension.tools.values()], MAX_RESULT_BYTES


class PackTools(Feature):
    def __init__(self, team: Team, platform: Platform) -> None:
        self._extension = team.extension
        self._platform = platform
        self._pool = Pool(platform)
        self._calls = Calls(self._pool)

    async def tools(self, role: str) -> Sequence[Tool]:
        names = self._extension.profile(role).python
        if names:  # now, so that the operator hears of a failure, and not the model
            await self._platform.prepare({scope_of(self._extension.tools[name]) for name in names})
        return [self._tool(name) for name in names]

    async def tool_for_step(self, name: str) -> Tool | None:
        await self._platform.prepare([scope_of(self._extension.tools[name])])
        return self._tool(name)

    async def stop(self) -> None:
        await self._pool.close()

    def _tool(self, name: str) -> Tool:
        tool = self._extension.tools[name]
        return Tool(
            name,
            tool.description,
            tool.input_schema,
            partial(self._calls.make, tool),
            read_only=tool.read_only,
            idempotent=tool.idempotent,
            approval=tool.approval,
            uses_files=True,
        )
