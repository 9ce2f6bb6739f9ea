"""The HTTP side of meerkat-mobkit: two event streams and the list of identities.

The client sends no credentials, so the secret is the first segment of every path.
"""

import asyncio
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from mobpack.compat.agent_events import AgentStream
from mobpack.compat.dialect import Dialect, Json
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.jsonrpc import answer_frame, no_such_method
from mobpack_runtime.limits.server import REQUEST_SECONDS, SEND_SECONDS
from mobpack_runtime.store.journal import encode

if TYPE_CHECKING:
    from aiohttp import web

_CLIENT_READ_BYTES = 4096  # it shows nothing until it has this many


class MobKitHttp:
    def __init__(self, dialect: Dialect, mob_id: str) -> None:
        self._dialect = dialect
        self._mob_id = mob_id
        self._secret = secrets.token_urlsafe(24)
        self._protocols: Callable[[], asyncio.Protocol] | None = None

    async def listen(self) -> str:
        """Return the base URL. It is served until the dialect closes."""
        listener = socket.create_server(("127.0.0.1", 0))
        server = await asyncio.get_running_loop().create_server(self._protocol, sock=listener)
        self._dialect.resources.callback(server.close)
        return f"http://127.0.0.1:{listener.getsockname()[1]}/{self._secret}"

    def _protocol(self) -> asyncio.Protocol:
        if self._protocols is None:
            from aiohttp import web  # slow to import, and most clients never connect

            self._protocols = web.Server(self._handle, handler_cancellation=True, access_log=None)
        return self._protocols()

    async def _handle(self, request: "web.BaseRequest") -> "web.StreamResponse":
        from aiohttp import web

        secret, *path = request.rel_url.parts[1:] or ("",)
        known = secrets.compare_digest(secret.encode(errors="replace"), self._secret.encode())
        if not known or "Origin" in request.headers:
            return web.Response(status=404)
        match request.method, path:
            case "POST", ["console", "rpc"]:
                async with asyncio.timeout(REQUEST_SECONDS):
                    frame = await request.read()
                answer = await answer_frame(frame, self._console, self._dialect.fault)
                return web.Response(body=answer, content_type="application/json")
            case "GET", ["mob", "events"]:
                return await self._stream(request, None)
            case "GET", ["agents", identity, "events"]:
                return await self._stream(request, identity)
        return web.Response(status=404)

    async def _console(self, name: str, params: Json) -> object:
        if name != "mobkit/console/list_identities":
            raise no_such_method(name)
        return await self._dialect.dispatch(name, params)

    async def _stream(self, request: "web.BaseRequest", only: str | None) -> "web.StreamResponse":
        from aiohttp import web

        stream = AgentStream(self._dialect, only)
        try:
            await stream.open(self._mob_id)
        except MobpackError as error:
            return web.Response(status=404, text=str(error))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await response.prepare(request)
            async for batch in stream.batches():
                text = b""
                for speaker, at, payload in batch:
                    whole = {"member_id": speaker.identity, "timestamp_ms": at, "payload": payload}
                    data = encode(payload if only else whole)
                    text += b"event: %s\ndata: %s\n\n" % (payload["type"].encode(), data)
                if text:
                    padding = b" " * (-(len(text) + 2) % _CLIENT_READ_BYTES)
                    async with asyncio.timeout(SEND_SECONDS):
                        await response.write(b"%s:%s\n" % (text, padding))
        except (MobpackError, ConnectionError, TimeoutError):
            response.force_close()
        finally:
            with suppress(MobpackError):  # the gateway may have shut down
                await stream.close()
        return response
