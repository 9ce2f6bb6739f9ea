"""Which servers a role has, what their tools are called, and what their results say."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.tools import MAX_MCP_TOOLS
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.store.journal import encode
from mobpack_runtime.team.definition.types import McpServer
from mobpack_runtime.tools.mcp.binary import kept_as_file
from mobpack_runtime.tools.mcp.server import Connect, Server

T = TypeVar("T")

_LONGEST_NAME = 64  # that every model API takes


class _Listed(Struct, rename="camel"):
    name: str
    description: str | None = None
    input_schema: dict[str, Any] = field(default_factory=dict)


class _Listing(Struct, rename="camel"):
    tools: list[_Listed]
    next_cursor: str | None = None


class _Result(Struct, rename="camel"):
    content: list[dict[str, Any]] = []
    structured_content: Any = None
    is_error: bool = False


class McpTools(Feature):
    """The members of a mob share one connection to each server."""

    def __init__(
        self,
        mob: MobContext,
        connect: Connect,
        host_servers: Sequence[McpServer],
        environment: Mapping[str, str],
        start_packed: Connect | None = None,
    ) -> None:
        """The team gets only the secrets among its powers. `start_packed` runs its commands."""
        self._log = mob.log
        team = mob.team
        granted = {k: v for k, v in environment.items() if f"secret:{k}" in team.powers}
        made: dict[tuple[bytes, bool], Server] = {}

        def server_of(spec: McpServer, *, is_packed: bool) -> Server:
            if (key := (encode(spec), is_packed)) not in made:
                starter = start_packed if is_packed and spec.url is None else None
                made[key] = Server(spec, starter or connect, granted if is_packed else environment)
            return made[key]

        self._by_role: dict[str, list[Server]] = {}
        for role, profile in team.definition.profiles.items():
            wanted = profile.tools.mcp
            servers = {
                spec.name: server_of(spec, is_packed=True) for spec in profile.tools.mcp_servers
            }
            for spec in host_servers:
                if spec.name not in servers and (not wanted or spec.name in wanted):
                    servers[spec.name] = server_of(spec, is_packed=False)
            self._by_role[role] = list(servers.values())
        self._servers = list(made.values())

    async def start(self) -> None:
        for server in self._servers:
            server.is_stopped = False
        # Connect now, so that a server that is down stops a resume and does not fail its run.
        if (state := self._log.state).runs:
            spawns = (member.spawn for member in state.members.values())
            for role in self._by_role.keys() & {each.role for each in spawns if each.host is None}:
                await self.tools(role)

    async def tools(self, role: str) -> Sequence[Tool]:
        """Raises MobpackError."""
        try:
            async with asyncio.TaskGroup() as group:
                listings = [group.create_task(_tools_of(each)) for each in self._by_role[role]]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [tool for listing in listings for tool in listing.result()]

    async def stop(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._servers))


def tool_name(server: str, tool: str) -> str:
    """It depends on these two alone, and no other two give the same."""
    plain = f"mcp__{server}__{tool}"
    portable = re.sub(r"[^A-Za-z0-9_-]", "_", plain)
    is_unambiguous = all(server.split("_"))
    if plain == portable and is_unambiguous and len(plain) <= _LONGEST_NAME:
        return plain
    prefix = f"mcp_{sha256(encode((server, tool))).hexdigest()[:12]}_"
    return prefix + portable.removeprefix("mcp__")[len(prefix) - _LONGEST_NAME :]


async def _tools_of(server: Server) -> list[Tool]:
    listed: dict[str, _Listed] = {}  # by name
    cursors: set[str] = set()
    params: dict[str, Any] = {}
    for _ in range(MAX_MCP_TOOLS):
        page = await _ask(server, "tools/list", params, _Listing)
        has_news = any(each.name not in listed for each in page.tools)
        listed |= {each.name: each for each in page.tools}
        if len(listed) > MAX_MCP_TOOLS:
            break
        # Some servers give their last page again and again.
        if not page.next_cursor or (page.next_cursor in cursors and not has_news):
            return [_tool(server, each) for each in listed.values()]
        cursors.add(page.next_cursor)
        params = {"cursor": page.next_cursor}
    what = "tools" if len(listed) > MAX_MCP_TOOLS else "pages of tools"
    raise ToolError(
        f"the MCP server '{server.name}' lists more than {MAX_MCP_TOOLS} {what}", code="mcp_error"
    )


def _tool(server: Server, listed: _Listed) -> Tool:
    """A server's own hints, such as that a tool only reads, are not believed."""
    secrets = server.secrets
    schema = {"type": "object", **secrets.hide_within(listed.input_schema)}

    async def run(arguments: dict[str, Any], call: CallContext) -> str:
        _check_arguments(schema, arguments)
        params = {"name": listed.name, "arguments": arguments}
        result = await _ask(server, "tools/call", params, _Result)
        files = None if result.is_error else call.files
        parts = [
            await kept_as_file(block, listed.name, files, secrets) or _text_of(block)
            for block in result.content
        ]
        if result.structured_content is not None and not _says(parts, result.structured_content):
            parts.append(encode(result.structured_content).decode())
        text = secrets.hide("\n".join(parts))
        if result.is_error:
            raise ToolError(text)
        return text

    return Tool(
        name=tool_name(server.name, secrets.hide(listed.name)),
        description=secrets.hide(listed.description or ""),
        input_schema=schema,
        run=run,
        arguments_type=dict,  # since `run` checks them
        uses_files=True,
    )


def _check_arguments(schema: dict[str, Any], arguments: dict[str, Any]) -> None:
    """A schema that we cannot check is left to its server. Raises ToolError."""
    with suppress(InputError):
        if problems := schema_errors(schema, arguments):
            raise ToolError("; ".join(problems), code="invalid_arguments")


async def _ask(server: Server, method: str, params: dict[str, Any], shape: type[T]) -> T:
    try:
        return msgspec.convert(await server.request(method, params), shape)
    except msgspec.ValidationError as error:
        raise ToolError(
            f"the MCP server '{server.name}' gave a bad answer to {method}: {error}",
            code="mcp_error",
        ) from None


def _says(texts: list[str], data: Any) -> bool:
    """Whether the texts give the data already, as the protocol advises servers to."""
    values = [_json_in(text) for text in texts]
    # The official SDKs wrap a value that is no object, and give a list as one text for each item.
    if isinstance(data, dict) and data.keys() == {"result"}:
        inner = data["result"]
        if inner in (texts, values) or inner in texts or inner in values:
            return True
    return data in values


def _json_in(text: str) -> Any:
    """The text as JSON, or else the object within it, or else the text."""
    for candidate in text, text[text.find("{") : text.rfind("}") + 1]:
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(candidate)
    return text


def _text_of(block: dict[str, Any]) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"uri": str(uri)} | {"resource": {"uri": str(uri)}}:
            return f"[resource: {uri}]"
    return f"[{block.get('mimeType') or block.get('type')} content, which cannot be shown]"
