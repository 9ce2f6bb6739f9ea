"""Noticing a model that makes the same failing tool call again and again.

Any success that is new counts as progress, so a model may mend something and try again. A call
that succeeds is never a loop, however often it is made.
"""

from contextlib import suppress
from zlib import crc32

import msgspec
from msgspec import Struct

from mobpack_runtime.agent.notes import MAX_TOOL_NAME_CHARS
from mobpack_runtime.limits.runs import REPEATS_BEFORE_WARNING
from mobpack_runtime.messages import ToolCall, ToolResult

_SUCCESSES_REMEMBERED = 32


class Attempt(Struct, array_like=True, frozen=True, gc=False):
    """One tool call. Checksums stand for its text, which is stored elsewhere."""

    tool: str
    call: int
    success: int | None  # of the call with its result, or None if it failed

    @classmethod
    def of(cls, call: ToolCall, result: ToolResult) -> "Attempt":
        arguments = call.arguments.encode()
        with suppress(msgspec.DecodeError, RecursionError):
            arguments = msgspec.json.encode(msgspec.json.decode(arguments), order="sorted")
        checksum = crc32(arguments, crc32(call.name.encode()))
        # An error's words do not count, because they often hold a time or an id.
        success = None if result.is_error else crc32(result.content.encode(), checksum)
        return cls(call.name[:MAX_TOOL_NAME_CHARS], checksum, success)


class Repeats(Struct, gc=False):
    """A turn's tool calls from its first failure on."""

    failures: dict[int, int] = {}  # for each call, since the last progress
    warned_at: dict[int, int] = {}  # how often a call had failed when the model was told
    successes: list[int] = []
    suspect: Attempt | None = None  # a call of the last reply that has failed too often

    def add(self, attempt: Attempt) -> None:
        if attempt.success is None:
            count = self.failures.get(attempt.call, 0) + 1
            self.failures[attempt.call] = count
            worst = self.failures[self.suspect.call] if self.suspect else 0
            if count >= max(REPEATS_BEFORE_WARNING, worst):
                self.suspect = attempt
        elif attempt.call in self.failures or attempt.success not in self.successes:
            self.successes.append(attempt.success)
            del self.successes[:-_SUCCESSES_REMEMBERED]
            self.failures.clear()
            self.warned_at.clear()
            self.suspect = None
