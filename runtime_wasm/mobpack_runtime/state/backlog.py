"""A mob's latest events, held once for all of its readers and bounded in bytes."""

from collections import deque
from itertools import islice
from typing import Any

from msgspec import Struct

from mobpack_runtime.limits import runs as limits
from mobpack_runtime.state.events import MobEvent
from mobpack_runtime.store.journal import encode

_OVERHEAD_BYTES = 256  # of the objects around an event


class Recent(Struct):
    cursor: int | None  # live activity has none
    follows: int  # the cursor of the last stored event before it
    at: int
    event: MobEvent | dict[str, Any]
    passage: "Passage | None" = None  # that starts with it
    size: int = 0


class Passage(Struct):
    """Events in a row, as one stream has sent them and others may."""

    text: bytes
    count: int
    cursor: int  # of the last stored event up to its end


class Backlog:
    """An event keeps its position. Those from `start` to just before `end` are here."""

    def __init__(self, start: int = 0) -> None:
        self.start = start
        self.end = start
        self.size = 0
        self._events: deque[Recent] = deque()

    def add(self, recent: Recent) -> None:
        recent.size = len(encode(recent.event)) + _OVERHEAD_BYTES
        self._events.append(recent)
        self.end += 1
        self._grow(recent.size)

    def since(self, position: int, count: int) -> list[Recent]:
        skipped = max(position - self.start, 0)
        return list(islice(self._events, skipped, skipped + count))

    def at(self, position: int) -> Recent | None:
        return self._events[position - self.start] if self.start <= position < self.end else None

    def keep(self, position: int, passage: Passage) -> None:
        if (first := self.at(position)) and first.passage is None:
            first.passage = passage
            first.size += len(passage.text)
            self._grow(len(passage.text))

    def drop_before(self, position: int) -> None:
        while self.start < position:
            self.size -= self._events.popleft().size
            self.start += 1

    def copy_since(self, position: int) -> "Backlog":
        copy = Backlog(max(position, self.start))
        for recent in self.since(position, len(self._events)):
            copy.add(Recent(recent.cursor, recent.follows, recent.at, recent.event))
        return copy

    def _grow(self, size: int) -> None:
        self.size += size
        # The oldest is not counted, so that a prompt reader gets even an event above the limit.
        while self.size - self._events[0].size > limits.MAX_BACKLOG_BYTES:
            self.drop_before(self.start + 1)
