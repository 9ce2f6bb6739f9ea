"""Runners are the interpreters that hold a pack's code, apart from the keys and the journal.

Each takes one call at a time, so that ending one to stop a call harms no other call.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Protocol

import msgspec
from msgspec import Raw, Struct

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.limits import pack_tools as limits


class _Answer(Struct, forbid_unknown_fields=True):
    text: str = ""
    is_json: bool = False  # the tool returned something other than a string
    error: str | None = None


_decode = msgspec.json.Decoder(_Answer).decode


class Scope(Struct, frozen=True, kw_only=True):
    """What a runner can reach. It is fixed at the start, so a runner serves calls of one scope."""

    network: frozenset[str] = frozenset()
    secrets: frozenset[str] = frozenset()


class Runner(ABC):
    """A subclass carries lines to `tools.python.serving`, and calls `receive` and `end`."""

    def __init__(self) -> None:
        self.imported: set[str] = set()
        self.ended: str | None = None  # why
        self._answer: asyncio.Future[str | Raw] | None = None

    @abstractmethod
    def send(self, line: bytes) -> None: ...

    @abstractmethod
    def kill(self) -> None: ...

    def last_words(self) -> str:
        return ""

    async def ask(self, request: object, seconds: float) -> str | Raw:
        """Raises ToolError. A runner that is left without an answer is ended."""
        if self.ended is not None:
            raise ToolError(self.ended, code="tool_crashed")
        line = msgspec.json.encode(request)
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[str | Raw] = loop.create_future()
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
            self._answer.set_result(Raw(answer.text) if answer.is_json else answer.text)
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

    max_runners: int  # for one mob
    max_runners_overall: int

    async def prepare(self, scopes: Collection[Scope]) -> None:
        """Get the dependencies ready, and check the scopes. This may come many times."""

    async def start(self, scope: Scope) -> Runner: ...

    async def close(self) -> None:
        """Every runner has been ended. `start` may still follow."""
