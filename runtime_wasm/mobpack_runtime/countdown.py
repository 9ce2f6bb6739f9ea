"""Time limits that stand still while the process is suspended.

A closed laptop or a Ctrl-Z shows only as a timer that fires late. So a limit is counted in short
slices, and a slice that ends far too late is not counted.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

_SLICE_SECONDS = 1.0
_TOO_LATE_SECONDS = 1.0
_SHORTEST_SLICE_SECONDS = 0.02  # so that a clock which stands is not watched in a tight loop
_TIMER_SLACK_SECONDS = 0.002  # a timer may fire this early


class Ticker:
    """One timer for any number of countdowns, so that starting one costs almost nothing."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._countdowns: dict[Countdown, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._due = math.inf
        self._was_late = False

    def add(self, countdown: "Countdown") -> None:
        self._countdowns[countdown] = None
        if self._timer is None or countdown.seconds_left < _SLICE_SECONDS:
            self._tick_within(min(countdown.seconds_left, _SLICE_SECONDS))

    def remove(self, countdown: "Countdown") -> None:
        self._countdowns.pop(countdown, None)

    def rest(self) -> None:
        """Drop the timer if nothing is counted. Otherwise it goes by itself after its slice."""
        if self._timer is not None and not self._countdowns:
            self._timer.cancel()
            self._timer = None

    def _tick_within(self, seconds: float) -> None:
        due = self.loop.time() + seconds
        if self._timer is None or due < self._due:
            if self._timer is not None:
                self._timer.cancel()
            self._due = due
            self._timer = self.loop.call_at(due, self._tick)

    def _tick(self) -> None:
        self._timer = None
        is_late = self.loop.time() - self._due > _TOO_LATE_SECONDS
        # A loop that is late every time is overloaded, and its limits must still end.
        is_counted = self._was_late or not is_late
        self._was_late = is_late
        for countdown in list(self._countdowns):
            if countdown in self._countdowns:  # the end of one may have cancelled another
                countdown.end_slice(is_counted=is_counted)
        if self._countdowns:
            soonest = min(countdown.seconds_left for countdown in self._countdowns)
            self._tick_within(min(max(soonest, _SHORTEST_SLICE_SECONDS), _SLICE_SECONDS))


class Countdown:
    """Calls `on_end` after `seconds` of `clock`, which by default is the loop's."""

    __slots__ = ("_clock", "_on_end", "_on_slice", "_shares", "_since", "_ticker", "seconds_left")

    def __init__(
        self,
        seconds: float,
        on_end: Callable[[], object],
        *,
        clock: Callable[[], float] | None = None,
        on_slice: Callable[[], object] | None = None,
        ticker: Ticker | None = None,
    ) -> None:
        self._shares = ticker is not None
        self._ticker = ticker or Ticker()
        self._clock = clock or self._ticker.loop.time
        self._since = self._clock()
        self._on_end = on_end
        self._on_slice = on_slice
        self.seconds_left = seconds  # as of the last slice
        self._ticker.add(self)

    def cancel(self) -> None:
        self._ticker.remove(self)
        if not self._shares:
            self._ticker.rest()

    def end_slice(self, *, is_counted: bool) -> None:
        now = self._clock()
        if is_counted:
            self.seconds_left -= now - self._since
        self._since = now
        if self._on_slice is not None:
            self._on_slice()
        if self.seconds_left <= _TIMER_SLACK_SECONDS:
            self.cancel()
            self._on_end()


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
