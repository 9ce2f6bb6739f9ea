"""Pyodide's event loop, made to run callbacks in batches.

By itself it makes a browser task, with a new proxy, for every callback, and never drops a
cancelled timer. Here it is given one callback for each slice of an `Agenda`.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from math import inf
from typing import Any, TypeVar

from pyodide.webloop import WebLoop

from mobpack_runtime.browser.agenda import Agenda, Handle, TimerHandle

T = TypeVar("T")

_LONGEST_SLEEP_SECONDS = 60.0  # so that a wake-up which is no longer needed is soon gone


class WorkerLoop(WebLoop):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.agenda = Agenda(
            clock=self.time, wake_at=self.wake_at, on_error=self.call_exception_handler
        )
        self._alarms: list[float] = []  # the timed wake-ups that are pending

    def wake_at(self, when: float) -> None:
        if when == -inf:
            super().call_later(0, self.agenda.run_slice)
            return
        now = self.time()
        when = min(when, now + _LONGEST_SLEEP_SECONDS)
        if when < min(self._alarms, default=inf):  # or else an earlier slice will ask again
            self._alarms.append(when)
            super().call_later(when - now, self._ring, when)

    def _ring(self, alarm: float) -> None:
        self._alarms.remove(alarm)
        self.agenda.run_slice()

    def call_soon(
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> Handle:
        return self.agenda.add(Handle(callback, args, context))

    def call_at(
        self,
        when: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> TimerHandle:
        return self.agenda.add_timer(TimerHandle(when, callback, args, context))

    def call_later(
        self,
        delay: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> TimerHandle:
        return self.call_at(self.time() + delay, callback, *args, context=context)

    # Pyodide's own futures and tasks cost a further callback each, and act as promises, which no
    # script here needs.

    def create_future(self) -> "asyncio.Future[Any]":
        return asyncio.Future(loop=self)

    def create_task(self, coro: Coroutine[Any, Any, T], **options: Any) -> "asyncio.Task[T]":
        return asyncio.Task(coro, loop=self, **options)
