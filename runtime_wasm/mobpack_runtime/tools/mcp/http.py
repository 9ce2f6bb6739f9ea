"""MCP's streamable HTTP on the `Http` port, for a page, where the `mcp` package is too heavy.

It offers the server nothing (no sampling, roots or questions), so it needs only POST.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from itertools import count
from typing import Any

import msgspec

from mobpack_runtime.countdown import time_limit
from mobpack_runtime.jsonrpc import (
    Frame,
    notification_frame,
    read_frame,
    request_frame,
    result_frame,
)
from mobpack_runtime.limits.tools import MAX_MCP_REPLY_BYTES, MCP_CANCEL_SECONDS
from mobpack_runtime.ports import Http, HttpResponse, NetworkError
from mobpack_runtime.providers.sse import SseDecoder
from mobpack_runtime.team.definition.types import McpServer
from mobpack_runtime.tools.mcp.server import Refusal, Request

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}


@asynccontextmanager
async def connect_over(http: Http, spec: McpServer) -> AsyncIterator[Request]:
    """Raises NetworkError or Refusal."""
    client = _Client(http, spec.url or "", spec.headers)
    await client.initialize()
    yield client.request


class _Client:
    def __init__(self, http: Http, url: str, headers: Mapping[str, str]) -> None:
        self._http = http
        self._url = url
        self._headers = {name.lower(): value for name, value in headers.items()} | _HEADERS
        self._numbers = count(1)

    async def initialize(self) -> None:
        about = {"name": "mobpack", "version": "1"}
        hello = {"protocolVersion": _VERSIONS[0], "capabilities": {}, "clientInfo": about}
        match await self._exchange(next(self._numbers), "initialize", hello):
            case {"protocolVersion": version} if version in _VERSIONS:
                self._headers["mcp-protocol-version"] = version
            case _:
                raise NetworkError(f"it speaks none of the versions {', '.join(_VERSIONS)}")
        await self._tell(notification_frame("notifications/initialized", {}))

    async def request(self, method: str, params: dict[str, Any]) -> Any:
        number = next(self._numbers)
        try:
            return await self._exchange(number, method, params)
        except asyncio.CancelledError:  # a server takes a dropped connection for an accident
            with suppress(NetworkError, TimeoutError):
                async with time_limit(MCP_CANCEL_SECONDS):
                    cancelled = notification_frame("notifications/cancelled", {"requestId": number})
                    await self._tell(cancelled)
            raise

    async def _tell(self, frame: bytes) -> None:
        async with self._http.post(self._url, self._headers, frame):
            pass

    async def _exchange(self, number: int, method: str, params: dict[str, Any]) -> Any:
        body = request_frame(number, method, params)
        async with (
            self._http.post(self._url, self._headers, body) as response,
            aclosing(_messages(response)) as messages,
        ):
            if method == "initialize" and (session := response.header("mcp-session-id")):
                self._headers["mcp-session-id"] = session
            async for message in messages:
                if message.method == "ping":
                    await self._tell(result_frame(message.id, {}))
                elif message.error is not None and message.id in (number, None):
                    raise Refusal(message.error.number, str(message.error.message))
                elif message.method is None and message.id == number:
                    return _result_of(message)
            raise NetworkError(f"HTTP {response.status} came without an MCP answer")


async def _messages(response: HttpResponse) -> AsyncGenerator[Frame, None]:
    is_stream = (response.header("content-type") or "").lower().startswith("text/event-stream")
    events = SseDecoder()
    body = bytearray()
    size = 0
    async for chunk in response.chunks():
        size += len(chunk)
        if size > MAX_MCP_REPLY_BYTES:
            raise NetworkError(f"its answer is over {MAX_MCP_REPLY_BYTES >> 20} MiB")
        if is_stream:
            for _, data in events.feed(chunk):
                yield read_frame(data)
        else:
            body += chunk
    yield read_frame(bytes(body))


def _result_of(answer: Frame) -> Any:
    try:
        return msgspec.json.decode(answer.result)
    except (ValueError, RecursionError) as error:
        raise NetworkError(f"its answer cannot be read: {error}") from None
