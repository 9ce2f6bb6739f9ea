"""An event loop's callbacks and timers, run in slices and in the same order as on CPython."""

import heapq
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from itertools import count
from math import inf
from typing import Any, NamedTuple

from mobpack_runtime.limits.web import LOOP_SLICE_SECONDS

_CLOCK_RESOLUTION_SECONDS = 0.001  # browsers blur their clocks
_FEW_TIMERS = 100  # too few to be worth a sweep


class Handle:
    """What `call_soon` returns. Only asyncio's own loops can run its `Handle`."""

    __slots__ = ("args", "callback", "context")

    def __init__(
        self, callback: Callable[..., object], args: tuple[Any, ...], context: Context | None
    ) -> None:
        self.callback: Callable[..., object] | None = callback
        self.args = args
        self.context = copy_context() if context is None else context

    def cancel(self) -> None:
        self.callback = None
        self.args = ()

    def cancelled(self) -> bool:
        return self.callback is None


class TimerHandle(Handle):
    __slots__ = ("_when",)

    def __init__(
        self,
        when: float,
        callback: Callable[..., object],
        args: tuple[Any, ...],
        context: Context | None,
    ) -> None:
        super().__init__(callback, args, context)
        self._when = when

    def when(self) -> float:
        return self._when


class _Timer(NamedTuple):
    when: float
    number: int  # keeps timers of one moment in order
    handle: Handle


class Agenda:
    """`wake_at(when)` asks the host to call `run_slice` at that time of `clock`."""

    def __init__(
        self,
        *,
        clock: Callable[[], float],
        wake_at: Callable[[float], None],
        on_error: Callable[[dict[str, Any]], None],
    ) -> None:
        self._clock = clock
        self._wake_at = wake_at
        self._on_error = on_error
        self._ready: deque[Handle] = deque()
        self._timers: list[_Timer] = []
        self._numbers = count()
        self._sweep_size = _FEW_TIMERS
        self._awake = False  # a slice is running, or is about to

    def add(self, handle: Handle) -> Handle:
        self._ready.append(handle)
        if not self._awake:
            self._wake_now()
        return handle

    def add_timer(self, handle: TimerHandle) -> TimerHandle:
        if len(self._timers) > self._sweep_size:
            self._sweep()
        heapq.heappush(self._timers, _Timer(handle.when(), next(self._numbers), handle))
        if not self._awake:
            self._wake_now()
        return handle

    def run_slice(self) -> None:
        self._awake = True
        now = self._clock()
        end = now + LOOP_SLICE_SECONDS
        try:
            self._run_round(now)
            while self._ready and (now := self._clock()) < end:
                self._run_round(now)
        finally:
            self._awake = False
            if self._ready:
                self._wake_now()
            elif (when := self._next_timer()) < inf:
                self._wake_at(when)

    def _wake_now(self) -> None:
        self._awake = True
        self._wake_at(-inf)

    def _run_round(self, now: float) -> None:
        """What these callbacks add waits for the next round, so that timers get their turn."""
        ready = self._ready
        while self._timers and self._timers[0].when < now + _CLOCK_RESOLUTION_SECONDS:
            ready.append(heapq.heappop(self._timers).handle)
        for _ in range(len(ready)):
            handle = ready.popleft()
            if (callback := handle.callback) is None:
                continue
            try:
                handle.context.run(callback, *handle.args)
            except (SystemExit, KeyboardInterrupt):
                raise
            except BaseException as error:
                self._on_error({"message": f"Exception in {callback!r}", "exception": error})

    def _next_timer(self) -> float:
        while self._timers and self._timers[0].handle.cancelled():
            heapq.heappop(self._timers)
        return self._timers[0].when if self._timers else inf

    def _sweep(self) -> None:
        """Most timers are timeouts, which are cancelled long before they are due."""
        self._timers = [timer for timer in self._timers if not timer.handle.cancelled()]
        heapq.heapify(self._timers)
        self._sweep_size = 2 * len(self._timers) + _FEW_TIMERS
