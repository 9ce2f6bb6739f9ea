"""Runners are the interpreters that hold a pack's code, apart from the keys and the journal.

Each takes one call at a time, so that ending one to stop a call harms no other call.
"""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Protocol

import msgspec
from msgspec import Struct

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.limits import pack_tools as limits


class _Answer(Struct, forbid_unknown_fields=True):
    text: str = ""
    error: str | None = None


_decode = msgspec.json.Decoder(_Answer).decode


class Runner(ABC):
    """A subclass carries lines to `tools.python.serving`, and calls `receive` and `end`."""

    def __init__(self) -> None:
        self.imported: set[str] = set()
        self.ended: str | None = None  # why
        self._answer: asyncio.Future[str] | None = None

    @abstractmethod
    def send(self, line: bytes) -> None: ...

    @abstractmethod
    def kill(self) -> None: ...

    def last_words(self) -> str:
        return ""

    async def ask(self, request: object, seconds: float) -> str:
        """Raises ToolError. A runner that is left without an answer is ended."""
        if self.ended is not None:
            raise ToolError(self.ended, code="tool_crashed")
        line, loop = msgspec.json.encode(request), asyncio.get_running_loop()
        answer: asyncio.Future[str] = loop.create_future()
        self._answer = answer
        timer = loop.call_later(
            seconds, self.end, f"it was stopped after {seconds:g} s", "timed_out"
        )
        try:
            self.send(line)
            return await answer
        finally:
            timer.cancel()
            if answer.cancelled() or not answer.done():
                self.end("it was canceled")

    def receive(self, line: bytes | str) -> None:
        try:
            answer = _decode(line) if len(line) <= limits.MAX_RESULT_BYTES else None
        except (ValueError, RecursionError):
            answer = None
        if answer is None or self._answer is None or self._answer.done():
            self.end("it wrote to the channel that carries its results")
        elif answer.error is None:
            self._answer.set_result(answer.text)
        else:
            self._answer.set_exception(ToolError(answer.error))

    def end(self, reason: str, code: str = "tool_crashed") -> None:
        if self.ended is not None:
            return
        self.ended = reason + self.last_words()
        self.kill()
        if self._answer is not None and not self._answer.done():
            self._answer.set_exception(ToolError(self.ended, code=code))


class Platform(Protocol):
    """Serves one pack. Methods raise MobpackError."""

    max_runners: int

    async def prepare(self) -> None:
        """Get the dependencies ready. This may come many times."""

    async def start(self) -> Runner: ...

    async def close(self) -> None:
        """Every runner has been ended. `start` may still follow."""


class Pool:
    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._runners: set[Runner] = set()
        self._idle: dict[Runner, asyncio.TimerHandle] = {}
        self._starting = 0
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()

    async def call(self, function: str, arguments: object, key: str, seconds: float) -> str:
        """Raises MobpackError."""
        runner = await self._take()
        try:
            if function not in runner.imported:  # which is not on the call's clock
                await runner.ask({"function": function}, limits.START_SECONDS)
                runner.imported.add(function)
            request = {"function": function, "arguments": arguments, "key": key}
            return await runner.ask(request, seconds)
        finally:
            loop = asyncio.get_running_loop()
            self._idle[runner] = loop.call_later(limits.IDLE_SECONDS, self._drop, runner)
            if runner.ended is not None:
                self._drop(runner)
            self._changed.set()

    async def close(self) -> None:
        for runner in list(self._runners):
            self._drop(runner)
        await self._platform.close()

    def _drop(self, runner: Runner) -> None:
        runner.end("the mob has stopped")
        self._runners.discard(runner)
        if timer := self._idle.pop(runner, None):
            timer.cancel()

    def _take_idle(self) -> Runner | None:
        while self._idle:
            runner, timer = self._idle.popitem()  # the newest, so that spare ones expire
            timer.cancel()
            if runner.ended is None:
                return runner
            self._drop(runner)
        return None

    async def _take(self) -> Runner:
        """Grows one runner at a time, and only while none comes free: most calls are quick."""
        async with self._queue:
            while (runner := self._take_idle()) is None and (self._runners or self._starting):
                may_grow = not self._starting and len(self._runners) < self._platform.max_runners
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(limits.PATIENCE_SECONDS if may_grow else None):
                        await self._changed.wait()
                if not self._changed.is_set():
                    break
        if runner is not None:
            return runner
        self._starting += 1
        try:
            self._runners.add(runner := await self._platform.start())
            return runner
        finally:
            self._starting -= 1
            self._changed.set()
