"""Lines of JSON-RPC in both directions. Threads carry them, as pipes differ between systems."""

import asyncio
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import count
from typing import BinaryIO, TypeVar

import msgspec

from mobpack_runtime.errors import MobpackError
from mobpack_runtime.jsonrpc import (
    FAILED,
    Fault,
    Frame,
    error_frame,
    notification_frame,
    read_frame,
    request_frame,
)
from mobpack_runtime.limits import server as limits
from mobpack_runtime.limits.runs import MAX_RPC_FRAME_BYTES
from mobpack_runtime.tasks import BackgroundTasks

T = TypeVar("T")
Answer = Callable[[bytes], Awaitable[bytes]]


class CallbackError(MobpackError):
    code = "callback_failed"


class Peer:
    """The client. Nothing else in the process, nor a child of it, can touch its two pipes."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._loop = asyncio.get_running_loop()
        self._gone = asyncio.Event()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._unsent = 0
        self._written = asyncio.Event()
        self._requests = BackgroundTasks()
        self._callbacks: dict[int | str | None, asyncio.Future[Frame | None]] = {}
        self._numbers = count(1)

    async def serve(self, answer: Answer) -> None:
        """Answer requests, side by side, until the client has gone."""
        threading.Thread(target=self._read, args=(answer,), daemon=True).start()
        threading.Thread(target=self._write, daemon=True).start()
        await self._gone.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(limits.LAST_ANSWERS_SECONDS):
                await self._requests.wait()
        await self._requests.cancel()

    def hang_up(self) -> None:
        self._gone.set()
        while self._callbacks:
            _, waiting = self._callbacks.popitem()
            if not waiting.done():
                waiting.set_result(None)

    async def flush(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(limits.LAST_ANSWERS_SECONDS):
                await self._unsent_at_most(0)

    async def notify(self, method: str, params: object) -> None:
        await self._send(notification_frame(method, params))

    async def ask(self, method: str, params: object, shape: type[T]) -> T:
        """Call the client. Raises CallbackError."""
        name = f"gateway-{next(self._numbers)}"
        reply = None
        request = request_frame(name, method, params)
        waiting = self._callbacks[name] = self._loop.create_future()
        try:
            if not self._gone.is_set():
                async with asyncio.timeout(limits.CALLBACK_SECONDS):
                    await self._send(request)
                    reply = await waiting
        except TimeoutError:
            raise CallbackError(f"the client did not answer {method}") from None
        finally:
            self._callbacks.pop(name, None)
        if reply is None:
            raise CallbackError(f"the client left before it answered {method}")
        if reply.error is not None:
            raise CallbackError(f"{method}: {reply.error.message}")
        try:
            return msgspec.json.decode(reply.result, type=shape)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise CallbackError(f"{method} gave a bad answer: {error}") from None

    async def _send(self, frame: bytes) -> None:
        await self._unsent_at_most(limits.MAX_UNSENT_BYTES)
        self._unsent += len(frame)
        self._outbox.put(frame)

    async def _unsent_at_most(self, size: int) -> None:
        while self._unsent > size:
            self._written.clear()
            await self._written.wait()

    async def _receive(self, line: bytes, answer: Answer) -> None:
        frame = read_frame(line)  # if it is unreadable, `answer` says why
        if frame.method is None and str(frame.id).startswith("gateway-"):
            if (waiting := self._callbacks.get(frame.id)) and not waiting.done():
                waiting.set_result(frame)
        elif len(self._requests) >= limits.MAX_OPEN_REQUESTS:
            busy = f"{limits.MAX_OPEN_REQUESTS} requests are under way; wait for some answers"
            fault = Fault(FAILED, busy, {"code": "too_many_requests"})
            await self._send(error_frame(frame.id, fault))
        elif not self._gone.is_set():
            self._requests.start(self._respond(line, answer))

    async def _respond(self, line: bytes, answer: Answer) -> None:
        if frame := await answer(line):
            await self._send(frame)

    def _read(self, answer: Answer) -> None:
        with suppress(RuntimeError, CancelledError):  # the loop has ended
            while line := _next_line(self._input):
                if not line.isspace():
                    receiving = self._receive(line, answer)
                    asyncio.run_coroutine_threadsafe(receiving, self._loop).result()
            self._loop.call_soon_threadsafe(self.hang_up)

    def _write(self) -> None:
        with suppress(RuntimeError):  # the loop has ended
            while frame := self._outbox.get():
                try:
                    self._output.write(frame + b"\n")
                    self._output.flush()
                except OSError:
                    self._loop.call_soon_threadsafe(self.hang_up)
                self._loop.call_soon_threadsafe(self._count_written, len(frame))

    def _count_written(self, size: int) -> None:
        self._unsent -= size
        self._written.set()


def _next_line(source: BinaryIO) -> bytes:
    """A line that is too long is cut just past the limit, and its rest is thrown away."""
    line = rest = source.readline(MAX_RPC_FRAME_BYTES + 1)
    while rest and not rest.endswith(b"\n"):
        rest = source.readline(1 << 16)
    return line
