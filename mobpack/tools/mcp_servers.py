"""The host's MCP servers, and which of them a mob may use."""

import logging
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from mobpack.platform.extras import missing_extra
from mobpack.platform.home import user_folder
from mobpack.tools.grants import HOST_MCP
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.open_mobs import NotGrantedError
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.tools import MAX_CONFIG_BYTES
from mobpack_runtime.team.definition.diagnostics import DefinitionError, Report
from mobpack_runtime.team.definition.documents import convert, read_document
from mobpack_runtime.team.definition.team_checks import mcp_fault
from mobpack_runtime.team.definition.types import McpServer, Part
from mobpack_runtime.tools.mcp.server import Request
from mobpack_runtime.tools.mcp.tools import McpTools

FORMAT_VERSION = 1


class _Config(Part, frozen=True, forbid_unknown_fields=True):
    format: int = FORMAT_VERSION
    servers: tuple[McpServer, ...] = ()


def mcp_tools(
    mob: MobContext, from_program: Sequence[McpServer], granted: Collection[str]
) -> McpTools:
    """`granted` names servers of the user's file. Raises InputError or RefusedError."""
    profiles = [profile.tools for profile in mob.team.definition.profiles.values()]
    servers = {server.name: server for server in from_program}
    named = {
        name
        for tools in profiles
        for name in {*tools.mcp} - {own.name for own in tools.mcp_servers} - servers.keys()
    }
    path = user_folder("config") / "mcp.toml"
    in_file = {server.name: server for server in _read_file(path)} if named or granted else {}
    if refused := sorted((named & in_file.keys()) - {*granted}):
        raise NotGrantedError(mob.team, [HOST_MCP + name for name in refused])
    if mob.setup.hooks.external_tools is None:  # which might supply it
        for name in sorted({*named, *granted} - in_file.keys() - servers.keys()):
            logging.getLogger("mobpack").warning("%s has no MCP server %a", path, name)
    servers = {name: server for name, server in in_file.items() if name in granted} | servers
    if all(server.url for tools in profiles for server in tools.mcp_servers):
        return McpTools(mob, _connect, list(servers.values()), os.environ)
    from mobpack.tools.packed_servers import WithPackedServers

    return WithPackedServers(mob, _client, list(servers.values()), os.environ)


def _connect(spec: McpServer) -> AbstractAsyncContextManager[Request]:
    return _client()(spec)


def _client() -> Callable[..., AbstractAsyncContextManager[Request]]:
    try:
        from mobpack.tools.mcp_client import connect
    except ImportError:
        raise missing_extra("mcp", "MCP servers") from None
    return connect


def read_servers(table: dict[str, Any], where: str) -> tuple[McpServer, ...]:
    """Raises InputError with every fault."""
    version = table.get("format")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{where} has format {version}, and this mobpack reads format {FORMAT_VERSION}. "
            "Upgrade mobpack.",
            code="newer_format",
        )
    report = Report()
    servers = convert(table, _Config, (where,), report).servers
    _raise_faults(report)
    seen = set()
    for number, server in enumerate(servers):
        repeated = "an earlier server has this name; rename one" if server.name in seen else None
        if fault := mcp_fault(server) or repeated:
            report.error("invalid_mcp_server", (where, "servers", number), fault)
        seen.add(server.name)
    _raise_faults(report)
    return servers


def _read_file(path: Path) -> tuple[McpServer, ...]:
    if not path.exists():
        return ()
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path} has more than {MAX_CONFIG_BYTES} bytes", code="too_large")
    report = Report()
    table = read_document(str(path), path.read_bytes(), report)
    _raise_faults(report)
    return read_servers(table or {}, str(path))


def _raise_faults(report: Report) -> None:
    try:
        report.raise_errors()
    except DefinitionError as error:
        raise InputError(
            "\n".join(map(str, error.diagnostics)), code="invalid_mcp_server"
        ) from None
