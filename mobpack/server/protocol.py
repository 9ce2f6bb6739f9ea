"""uvicorn's HTTP, with the limits for which it has no setting.

By itself it takes a head of any size, and waits for ever for a first request, for the rest of a
head, and for a client to read. An application cannot add these limits, since it hears of a
connection only once a head is whole, and cannot close it.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from mobpack_runtime.limits import server as limits

ARRIVED = "mobpack.arrived"  # in a request's scope, once all of it is here


class _OneWrite:
    """Sends a head together with its body. A second send costs as much as a small call's work."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = b""  # None once anything has been sent

    def write(self, data: bytes) -> None:
        is_sized = self._head == b"" and b"\r\ncontent-length: " in data
        if is_sized and b"\r\ncontent-length: 0\r\n" not in data:
            self._head = data
        else:
            self._transport.write((self._head or b"") + data)
            self._head = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class BoundedHttp(HttpToolsProtocol):
    _head_bytes: int | None = 0  # None while a body is being read
    _request_ended = False  # in the data that has just come
    _head_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_timer = self.loop.call_later(limits.REQUEST_SECONDS, transport.abort)

    def data_received(self, data: bytes) -> None:
        self._request_ended = False
        super().data_received(data)
        if self._head_bytes is None or self._request_ended:
            return
        self._head_bytes += len(data)
        if self._head_bytes > limits.MAX_HEAD_BYTES:
            self.transport.abort()
        elif self._head_timer is None:
            self._head_timer = self.loop.call_later(limits.REQUEST_SECONDS, self.transport.abort)

    def on_headers_complete(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
        self._head_timer = None
        self._head_bytes = None
        super().on_headers_complete()
        if (
            self.cycle is not None
            and self.cycle.scope is self.scope
            and self.scope["method"] != "HEAD"
        ):
            self.cycle.transport = cast(asyncio.Transport, _OneWrite(self.transport))

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        self._request_ended = True
        cast(dict[str, object], self.scope)[ARRIVED] = True
        super().on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self.loop.call_later(limits.SEND_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer is not None:
            self._write_timer.cancel()
