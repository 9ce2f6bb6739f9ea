"""Connecting to an MCP server through the official package.

It gives a command only PATH, HOME and the like, and follows no redirect to another origin.
"""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from mobpack.confinement.variables import for_unconfined
from mobpack.platform.proxies import proxy_for
from mobpack_runtime.limits import tools as limits
from mobpack_runtime.ports import NetworkError
from mobpack_runtime.team.definition.types import McpServer
from mobpack_runtime.tools.mcp.server import Refusal, Request

# Or Python would print its warnings, which quote URLs and whatever a server wrote, secrets and all.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@asynccontextmanager
async def connect(
    spec: McpServer, folder: Path | None = None, explain: Callable[[str], str] = lambda _: ""
) -> AsyncIterator[Request]:
    """A command runs in `folder`. If it fails to start, `explain` adds to what it wrote."""
    async with AsyncExitStack() as stack:
        if spec.url is None:
            client = await _start(spec, folder, explain, stack)
        else:
            client = await stack.enter_async_context(await _reach(spec.url, spec, stack))
        yield partial(_request, client)


async def _start(
    spec: McpServer, folder: Path | None, explain: Callable[[str], str], stack: AsyncExitStack
) -> Client:
    command = StdioServerParameters(
        command=spec.command or "", args=[*spec.args], env=for_unconfined() | spec.env, cwd=folder
    )
    log = _Log()
    stack.enter_context(log.pipe)
    try:
        return await stack.enter_async_context(_client(stdio_client(command, log.pipe)))
    except FileNotFoundError:
        raise NetworkError(f"the command {spec.command} was not found") from None
    except Exception:
        last_words = await log.finish()
        if last_words := last_words + explain(last_words):
            raise NetworkError(f"it did not start, and wrote: {last_words}") from None
        raise


async def _reach(url: str, spec: McpServer, stack: AsyncExitStack) -> Client:
    proxy = proxy_for(url)

    def http_client(*_: object, **__: object) -> httpx2.AsyncClient:
        # The caller times each request, and an event stream may be quiet for any time.
        transport = httpx2.AsyncHTTPTransport(proxy=proxy)
        return httpx2.AsyncClient(headers=spec.headers, timeout=None, transport=transport)

    size = limits.MAX_MCP_REPLY_BYTES
    if spec.transport == "sse":
        return _client(sse_client(url, httpx_client_factory=http_client, max_sse_event_size=size))
    http = await stack.enter_async_context(http_client())
    return _client(
        streamable_http_client(
            url, http_client=http, max_sse_event_size=size, keep_open_on_network_error=True
        )
    )


def _client(transport: Any) -> Client:
    return Client(transport, cache=None, validate_tool_results=False)


async def _request(client: Client, method: str, params: dict[str, Any]) -> Any:
    asking: Any
    if method == "tools/call":
        asking = client.call_tool(**params)
    elif method == "tools/list":
        asking = client.list_tools(**params)
    else:
        asking = client.session.send_ping()
    try:
        return (await asking).model_dump(mode="json", by_alias=True, exclude_none=True)
    except ConnectionClosedError:
        raise
    except MCPError as error:
        raise Refusal(error.code, error.message) from None


class _Log:
    """The end of a server's stderr, which must not reach the terminal as it is."""

    def __init__(self) -> None:
        reading, writing = os.pipe()
        self.pipe = os.fdopen(writing, "w")
        self._end = b""
        self._reader = threading.Thread(target=self._read, args=(reading,), daemon=True)
        self._reader.start()

    def _read(self, reading: int) -> None:
        with os.fdopen(reading, "rb", buffering=0) as source:
            while data := source.read(limits.MCP_LOG_BYTES):
                self._end = (self._end + data)[-limits.MCP_LOG_BYTES :]

    async def finish(self) -> str:
        self.pipe.close()
        await asyncio.to_thread(self._reader.join, limits.MCP_CANCEL_SECONDS)
        return self._end.decode(errors="replace").strip()
