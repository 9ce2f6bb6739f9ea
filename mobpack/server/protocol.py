"""uvicorn's HTTP, which by itself takes a head of any size and waits for a client for ever."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from mobpack_runtime.limits import server as limits


class BoundedHttp(HttpToolsProtocol):
    _head_bytes: int | None = 0  # None while a body is being read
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
        self._head_bytes = self._head_timer = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes, self._request_ended = 0, True
        super().on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self.loop.call_later(limits.SEND_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer is not None:
            self._write_timer.cancel()
