"""Time limits that stand still while the process is suspended.

A closed laptop or a Ctrl-Z shows only as a timer that fires late. So a limit is counted in short
slices, and a slice that ends far too late is not counted.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

_SLICE_SECONDS = 1.0
_TOO_LATE_SECONDS = 1.0
_SHORTEST_SLICE_SECONDS = 0.02  # so that a clock which stands is not watched in a tight loop
_TIMER_SLACK_SECONDS = 0.002  # a timer may fire this early


class Countdown:
    """Calls `on_end` after `seconds` of `clock`, which by default is the loop's."""

    __slots__ = ("_clock", "_loop", "_on_end", "_on_slice", "_timer", "seconds_left")

    def __init__(
        self,
        seconds: float,
        on_end: Callable[[], object],
        *,
        clock: Callable[[], float] | None = None,
        on_slice: Callable[[], object] | None = None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._clock = clock or self._loop.time
        self._on_end = on_end
        self._on_slice = on_slice
        self.seconds_left = seconds  # as of the last slice
        self._begin_slice(min(seconds, _SLICE_SECONDS), after_a_late_one=False)

    def cancel(self) -> None:
        self._timer.cancel()

    def _begin_slice(self, length: float, *, after_a_late_one: bool) -> None:
        due = self._loop.time() + length
        self._timer = self._loop.call_at(due, self._end_slice, self._clock(), due, after_a_late_one)

    def _end_slice(self, began: float, due: float, after_a_late_one: bool) -> None:
        is_late = self._loop.time() - due > _TOO_LATE_SECONDS
        # A loop that is late every time is overloaded, and its limits must still end.
        if after_a_late_one or not is_late:
            self.seconds_left -= self._clock() - began
        if self._on_slice is not None:
            self._on_slice()
        if self.seconds_left <= _TIMER_SLACK_SECONDS:
            self._on_end()
            return
        length = min(max(self.seconds_left, _SHORTEST_SLICE_SECONDS), _SLICE_SECONDS)
        self._begin_slice(length, after_a_late_one=is_late)


@asynccontextmanager
async def time_limit(seconds: float | None) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but time spent suspended does not count. Raises TimeoutError."""
    if seconds is None:
        yield
        return
    async with asyncio.timeout(None) as scope:
        countdown = Countdown(seconds, lambda: scope.reschedule(0))
        try:
            yield
        finally:
            countdown.cancel()
