"""How many calls one provider gets at once: halved when it pushes back, and regained slowly."""

import asyncio
from collections import deque


class Gate:
    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self._limit = float(ceiling)
        self._active = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._pause: asyncio.TimerHandle | None = None
        self._cuts = 0
        self._successes_at_cut = -1
        self._successes = 0

    async def enter(self, *, first: bool = False) -> int:
        """Wait for a place, ahead of the queue if `first`. Returns a ticket for `push_back`."""
        if self._waiting or self._pause or self._active >= int(self._limit):
            place = asyncio.get_running_loop().create_future()
            if first:
                self._waiting.appendleft(place)
            else:
                self._waiting.append(place)
            self._admit()
            try:
                await place
            except asyncio.CancelledError:
                if not place.cancelled():  # the place was given just before
                    self.leave()
                raise
        else:
            self._active += 1
        return self._cuts

    def leave(self) -> None:
        self._active -= 1
        self._admit()

    def succeed(self) -> None:
        self._successes += 1
        # A raise of one for each full round of calls.
        self._limit = min(self._limit + 1 / self._limit, self._ceiling)

    def push_back(self, ticket: int, seconds: float) -> None:
        """Calls that set out before the last cut say nothing about the present limit."""
        if ticket != self._cuts:
            return
        self._cuts += 1
        self._limit = max(min(self._limit, self._active) / 2, 1.0)
        # If the last cut let nothing through, the limit is on time, and everyone must wait.
        if self._successes == self._successes_at_cut and self._active == 1 and not self._pause:
            self._pause = asyncio.get_running_loop().call_later(seconds, self._resume)
        self._successes_at_cut = self._successes

    def _resume(self) -> None:
        self._pause = None
        self._admit()

    def _admit(self) -> None:
        while self._waiting and not self._pause and self._active < int(self._limit):
            place = self._waiting.popleft()
            if not place.done():
                self._active += 1
                place.set_result(None)
