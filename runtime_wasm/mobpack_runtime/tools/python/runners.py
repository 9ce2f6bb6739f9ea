"""Runners are the interpreters that hold a pack's code, apart from the keys and the journal.

Each takes one call at a time, so that ending one to stop a call harms no other call.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Annotated, Literal, Protocol

import msgspec
from msgspec import Meta, Raw, Struct

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.files import FileTable
from mobpack_runtime.files.calls import CallFiles
from mobpack_runtime.limits import pack_tools as limits


class Change(Struct, frozen=True, array_like=True):
    size: Annotated[int, Meta(ge=0)]
    kind: Literal["replaced", "appended", "edited"]


class Effects(Struct, frozen=True, forbid_unknown_fields=True):
    """What a call did to files. The pack's code could have written this."""

    changes: dict[str, Change | None] = {}  # by path; None for a file that is gone
    returned: list[str] = []  # the files that its result stands for
    wrote: bool = False  # to any file, so to a temporary one too


class _Answer(Struct, forbid_unknown_fields=True):
    text: str = ""
    is_json: bool = False  # the tool returned something other than a string
    error: str | None = None
    has_bad_arguments: bool = False
    effects: Effects = Effects()


_decode = msgspec.json.Decoder(_Answer).decode


class Scope(Struct, frozen=True, kw_only=True):
    """What a runner can reach. It is fixed at the start, so a runner serves calls of one scope."""

    network: frozenset[str] = frozenset()
    secrets: frozenset[str] = frozenset()


class Need(Struct, frozen=True):
    """What a call asks of its runner."""

    scope: Scope
    run: str = ""
    with_inputs: CallFiles | None = None  # the run's files, if some are in `in/`


class Inputs(Struct, frozen=True):
    """What a runner shows in `in/`. That too is fixed at the start."""

    table: FileTable
    files: CallFiles


class Runner(ABC):
    """A subclass carries lines to `tools.python.serving`, and calls `receive` and `end`."""

    def __init__(self) -> None:
        self.imported: set[str] = set()
        self.ended: str | None = None  # why
        self.run: str | None = None  # once it has held a run's files, it serves no other
        self.shown: FileTable = {}  # in its `in/` and `out/`
        self.effects = Effects()  # of the last call
        self.secret_marks: Mapping[str, str] = {}  # what stands for each spelling of a secret
        self._answer: asyncio.Future[_Answer] | None = None

    @abstractmethod
    def send(self, line: bytes) -> None: ...

    @abstractmethod
    def kill(self) -> None: ...

    def last_words(self) -> str:
        return ""

    def without_secrets(self, text: str) -> str:
        return text

    async def ask(self, request: object, seconds: float) -> str | Raw:
        """Raises ToolError."""
        self.effects = Effects()
        answer = await self._exchange(request, seconds)
        self.effects = answer.effects
        if answer.error is not None:
            code = "invalid_arguments" if answer.has_bad_arguments else "tool_error"
            raise ToolError(answer.error, code=code)
        return Raw(answer.text) if answer.is_json else answer.text

    async def ask_about_files(self, request: object) -> str:
        """Raises ToolError."""
        answer = await self._exchange(request, limits.START_SECONDS)
        if answer.error is not None:
            raise ToolError(self.without_secrets(answer.error))
        return answer.text

    async def _exchange(self, request: object, seconds: float) -> _Answer:
        """A runner that is left without an answer is ended."""
        if self.ended is not None:
            raise ToolError(self.ended, code="tool_crashed")
        line = msgspec.json.encode(request)
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[_Answer] = loop.create_future()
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
        else:
            self._answer.set_result(answer)

    def end(self, reason: str, code: str = "tool_crashed") -> None:
        if self.ended is not None:
            return
        self.ended = self.without_secrets(reason + self.last_words())
        self.kill()
        if self._answer is not None and not self._answer.done():
            self._answer.set_exception(ToolError(self.ended, code=code))


class Platform(Protocol):
    """Serves one pack. Methods raise MobpackError."""

    max_runners: int  # for one mob
    max_runners_overall: int

    async def prepare(self, scopes: Collection[Scope]) -> None:
        """Get the dependencies ready, and check the scopes. This may come many times."""

    async def start(self, scope: Scope, inputs: Inputs | None) -> Runner: ...

    async def close(self) -> None:
        """Every runner has been ended. `start` may still follow."""
