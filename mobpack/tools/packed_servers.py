"""The MCP servers that a pack starts. They run confined, in a copy of the verified pack."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any

from msgspec import structs

from mobpack.confinement.denials import Denials
from mobpack.confinement.mcp_servers import Place, check_grants, command_of, server_policy
from mobpack.confinement.policy import Policy
from mobpack.confinement.sandbox import Sandbox
from mobpack.platform.folder_use import FolderUse
from mobpack.tools.grants import granted_to_programs
from mobpack.tools.python.environments import environment_for
from mobpack.tools.python.unpacked import Workspace
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.ports import NetworkError
from mobpack_runtime.team.definition.types import McpServer
from mobpack_runtime.tools.mcp.server import Request
from mobpack_runtime.tools.mcp.tools import McpTools

Connect = Callable[..., AbstractAsyncContextManager[Request]]  # as `mcp_client.connect`


class WithPackedServers(McpTools):
    def __init__(
        self,
        mob: MobContext,
        client: Callable[[], Connect],
        host_servers: Sequence[McpServer],
        environment: Mapping[str, str],
    ) -> None:
        """`client` is called at each connection, since the package for it may be missing."""
        super().__init__(
            mob,
            lambda spec: client()(spec),
            host_servers,
            environment,
            start_packed=lambda spec: self._start_packed(client(), spec),
        )
        self._team = mob.team
        self._granted = granted_to_programs(mob)
        self._preparing = asyncio.Lock()
        self._checked: set[str] = set()  # roles
        self._workspace: Workspace | None = None
        self._packages: FolderUse | None = None
        self._told: set[str] = set()

    async def tools(self, role: str) -> Sequence[Tool]:
        """Installing comes first, so that it is not on the clock of the connection."""
        servers = self._team.definition.profiles[role].tools.mcp_servers
        for spec in servers if role not in self._checked else ():
            if spec.url is None:
                check_grants(spec, self._team, await self._policy(spec))
        self._checked.add(role)
        return await super().tools(role)

    async def stop(self) -> None:
        await super().stop()
        self._checked.clear()
        if self._packages is not None:
            self._packages.close()
            self._packages = None
        if (workspace := self._workspace) is not None:
            self._workspace = None
            await asyncio.to_thread(workspace.remove)

    async def _policy(self, spec: McpServer) -> Policy:
        team = self._team
        async with self._preparing:
            if self._packages is None and team.extension.dependencies:
                stop = threading.Event()  # a thread cannot be cancelled
                try:
                    self._packages = await asyncio.to_thread(
                        environment_for, team, self._granted, stop
                    )
                finally:
                    stop.set()
            # The system may clean its temporary folder while a server runs.
            if self._workspace is not None and not self._workspace.path.is_dir():
                self._workspace.remove()
                self._workspace = None
            if self._workspace is None and team.pack is not None:
                self._workspace = await Workspace.open(team.pack)
        place = Place(
            workspace=self._workspace.path if self._workspace else None,
            packages=self._packages.folder if self._packages else None,
        )
        return server_policy(spec, team, self._granted, place)

    @asynccontextmanager
    async def _start_packed(self, connect: Connect, spec: McpServer) -> AsyncIterator[Request]:
        policy = await self._policy(spec)
        try:
            command = command_of(spec, policy)
        except FileNotFoundError:
            raise NetworkError(f"the command {spec.command} was not found") from None
        sandbox = Sandbox(policy, self._told)
        launch = sandbox.launch(command, self._workspace.root if self._workspace else None)
        program, *arguments = launch.command
        launcher = structs.replace(spec, command=program, args=arguments, env=launch.variables)
        denials = sandbox.denials
        async with connect(launcher, policy.folder, denials.explain) as request:
            yield partial(_explained, request, denials)


async def _explained(
    request: Request, denials: Denials, method: str, params: dict[str, Any]
) -> Any:
    denials.forget()
    result = await request(method, params)
    if method == "tools/call" and result.get("isError"):
        said = "\n".join(block.get("text", "") for block in result["content"])
        if notes := denials.explain(said):
            result["content"].append({"type": "text", "text": notes.strip()})
    return result
